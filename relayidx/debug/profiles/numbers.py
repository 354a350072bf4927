"""The durations of a profile, in whatever locale TVM or a spreadsheet wrote them."""

from __future__ import annotations

import re
from decimal import Decimal

# What parts thousands, besides a comma or a point: French spaces and Swiss apostrophes.
GROUP_MARKS = " '\u2019"
# The times and the percentages may be averages that were rounded apart.
_SLACK = 0.01


def durations(times: list[str], percents: list[str]) -> list[float]:
    """The numbers that ``times`` spell. It raises ValueError unless one reading stands out.

    ``1,229`` can be read in two ways, but the times must be in proportion to their ``percents``.
    """
    readings = {mark: read for mark in ".," if (read := _read(times, mark))}
    if not readings:
        raise ValueError("its durations are not numbers with one decimal mark")
    percents = [percent.rstrip("% ") for percent in percents]
    own = "," if any("," in percent for percent in percents) else "."  # They have no thousands.
    if shares := _read(percents, own):
        readings = {m: each for m, each in readings.items() if _are_in_proportion(each, shares)}
        if not readings:
            raise ValueError("its durations do not fit its percentages, however they are read")
        return [*map(float, readings.get(own) or next(iter(readings.values())))]
    if len({*map(tuple, readings.values())}) > 1 and any("," in time for time in times):
        example = next(time for time in times if "," in time)
        raise ValueError(f"the comma of {example} may be decimal or not; keep the Percent column")
    return [*map(float, next(iter(readings.values())))]


def _read(texts: list[str], decimal: str) -> list[Decimal] | None:
    """None unless all are numbers with this decimal mark."""
    group = f"[{GROUP_MARKS}{'.' if decimal == ',' else ','}]"
    number = rf"(?i)([1-9]\d{{0,2}}(?:{group}\d{{3}})+|\d+)(?:[{decimal}](\d*))?(e[-+]?\d{{1,3}})?"
    numbers = []
    for text in texts:
        if not (found := re.fullmatch(number, text.strip())):
            return None
        whole, fraction, exponent = found.groups("")
        numbers.append(Decimal(f"{re.sub(group, '', whole)}.{fraction}{exponent}"))
    return numbers


def _are_in_proportion(times: list[Decimal], percentages: list[Decimal]) -> bool:
    """Whether one total gives every percentage, for some numbers that round to these."""
    least, most = 0.0, float("inf")
    for time, percentage in zip(times, percentages, strict=True):
        (t_low, t_high), (p_low, p_high) = _interval(time), _interval(percentage)
        least = max(least, t_low / p_high)
        most = min(most, t_high / p_low) if p_low > 0 else most
    return least <= most * (1 + _SLACK)


def _interval(number: Decimal) -> tuple[float, float]:
    half = 0.5 * 10.0 ** int(number.as_tuple().exponent)
    return float(number) - half, float(number) + half
