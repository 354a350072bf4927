"""The revisions of a program in a log: the dumps that show it, and the pass that made each."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from itertools import pairwise, takewhile
from typing import NamedTuple

from relayidx.errors import RelayIdxError
from relayidx.graph.module import Module, graph_of, main_of
from relayidx.interpret.inference import type_conflicts, typed
from relayidx.text.headings import Heading, pass_heading
from relayidx.text.store import missing_from
from relayidx.words import comma_list

# Nearly every pass ends by running this one, whose dump is therefore the first to show its work.
INFER_TYPE = "InferType"
OUTSIDE = "outside"  # The title of a change that was made while no pass ran.


class Revision(NamedTuple):
    """One state of the program that a log follows, as the dump at ``nth`` shows it.

    ``title`` is the pass that made it from the revision before.
    """

    nth: int
    title: str | None


def all_revisions(dumps: Sequence[Module], start: int) -> list[Revision]:
    """The revisions of the program that the dump at ``start`` shows, with its detours.

    Other programs are left out, such as those that FoldConstant compiles for each constant.
    """
    by_text = {_text(dump): dump for dump in dumps}
    alike = {text for text, dump in by_text.items() if _is_alike(dump, dumps[start])}
    own = [at for at, dump in enumerate(dumps) if at == start or _text(dump) in alike]
    # A dump of InferType repeats the work of its caller, so it only counts at the ends.
    ends = {own[0], start} if is_helper(dumps[own[-1]]) else {own[0], start, own[-1]}
    kept = [at for at in own if at in ends or dumps[at].title != INFER_TYPE]
    found, running = [], list[str | None]()
    for at in kept:
        dump, heading = dumps[at], heading_of(dumps[at])
        if heading.is_before and heading.is_recorded:
            found.append(Revision(at, heading.within[-1] if heading.within else None))
        elif heading.is_before or (running and not dump.title):
            # It shows what the pass that was started last has done.
            started = (title for title in reversed(running) if title != INFER_TYPE)
            found.append(Revision(at, next(started, running[-1] if running else None)))
            running.append(dump.title)
        else:
            found.append(Revision(at, _maker(dumps, at, own)))
            running = running[:-1] if running[-1:] == [dump.title] else running
    return found


def main_revisions(dumps: Sequence[Module], start: int) -> list[Revision]:
    """The revisions of the program at ``start``, without detours, as types alone show those."""

    def agree(a: Revision, b: Revision) -> bool:
        ours, theirs = (typed(dumps[revision.nth]).main.result for revision in (a, b))
        return not (ours and ours.type and theirs and theirs.type) or ours.type == theirs.type

    revisions = all_revisions(dumps, start)
    way = without_detours(dumps, revisions, agree)
    return way if any(revision.nth == start for revision in way) else revisions


def without_detours(
    dumps: Sequence[Module], revisions: list[Revision], agree: Callable[[Revision, Revision], bool]
) -> list[Revision]:
    """The revisions on the way from the model to its build.

    Code that hands a pass a program with other outputs may have broken the model, or may only want
    a piece of it folded. The revisions from there on are a detour if the model comes back, or if
    the pass around them ends, whose own dump then tells.
    """

    def depth(revision: Revision) -> int:
        return len(heading_of(dumps[revision.nth]).within)

    way = revisions[:1]
    forks: list[int] = []  # The positions in `way` at which such a program was handed over.
    for revision in revisions[1:]:
        dump = dumps[revision.nth]
        is_new = is_handed_over(dump) and not is_repeat(dumps[way[-1].nth], dump)
        for count, fork in enumerate(forks):
            if depth(revision) < depth(way[fork]) or (is_new and agree(way[fork - 1], revision)):
                del way[fork:], forks[count:]
                break
        if is_new and not agree(way[-1], revision):
            forks.append(len(way))
        way.append(revision)
    return way


def is_helper(dump: Module) -> bool:
    """Whether a dump is what a pass gave InferType, which may be any piece of the model."""
    return dump.title == INFER_TYPE and bool(heading_of(dump).within)


def is_handed_over(dump: Module) -> bool:
    """Whether a dump shows what a pass was given, and so the work of the code that called it."""
    heading = heading_of(dump)
    is_only_typed = heading.title == INFER_TYPE and not heading.within
    return heading.is_recorded and (heading.is_before or is_only_typed)


def _maker(dumps: Sequence[Module], at: int, own: list[int]) -> str | None:
    """The pass whose work a dump shows. For one of InferType, that is the pass around it."""
    if dumps[at].title != INFER_TYPE:
        return dumps[at].title
    later = (dumps[each].title for each in own if each > at)
    makers = [*reversed(heading_of(dumps[at]).within), *later]
    return next((title for title in makers if title != INFER_TYPE), INFER_TYPE)


def _is_alike(one: Module, other: Module) -> bool:
    """Whether two dumps share an input. Passes may bind or drop inputs, but some remain."""
    if other.language == "Relax":  # Its passes compile nothing but TIR, and it may have no main.
        share_a_name = not one.functions.keys().isdisjoint(other.functions)
        return share_a_name or bool(main_of(one) and main_of(other))
    ours, theirs = ({p.name for p in m.main.params} if main_of(m) else None for m in (one, other))
    return ours is not None and theirs is not None and (ours == theirs or bool(ours & theirs))


def heading_of(dump: Module) -> Heading:
    return graph_of(dump).listing.heading


def unfinished_pass(dumps: Sequence[Module]) -> str | None:
    """The pass that answers for the breaking off of a recorded log.

    InferType only finds what is wrong, so for that it is the pass that made its input. This is its
    caller, unless the caller only handed on what another had left, as a Sequential does.
    """
    last = heading_of(dumps[-1])
    if not (last.is_recorded and last.is_before):
        return None
    if last.title != INFER_TYPE:
        return last.title

    def is_spoilt(dump: Module) -> bool:
        return is_repeat(dump, dumps[-1]) or (dump.title != INFER_TYPE and bool(type_error(dump)))

    *_, first = map(heading_of, takewhile(is_spoilt, reversed(dumps)))
    if first.is_before:
        return first.within[-1] if first.within else OUTSIDE
    # If InferType has accepted this very module before, no pass has spoilt it.
    return first.title if first.title != INFER_TYPE or not last.within else last.within[-1]


def ends_in_inference(dumps: Sequence[Module]) -> bool:
    """Whether a recorded log broke off inside InferType."""
    return dumps[-1].title == INFER_TYPE and unfinished_pass(dumps) is not None


def type_error(dump: Module) -> str:
    """The first type conflict in a dump, as the end of a sentence; empty if we see none."""
    conflicts = type_conflicts(typed(dump, "operands"))
    return f": {conflicts[0]}" if conflicts else ""


def pass_at_the_cut(dumps: Sequence[Module]) -> str | None:
    """The pass inside which a log of any kind ends, so that its result is not shown."""
    last, main = heading_of(dumps[-1]), main_of(dumps[-1])
    if title := unfinished_pass(dumps):
        return title
    if not is_helper(dumps[-1]) and (last.is_before or main is None or main.result is None):
        return last.title or "a pass"
    if last.within:
        return last.within[-1]
    source = graph_of(dumps[-1]).listing.source
    rest = source.original.text[source.origin(len(source.text)) :]
    headings = () if "def @" in rest else map(pass_heading, rest.split("\n"))  # Whose dump is gone.
    return next((heading.title for heading in headings if heading), None)


def lack_of_weights(dump: Module) -> str | None:
    """Why the text of a dump does not hold what it refers to; None if it does."""
    listing = graph_of(dump).listing
    if listing.stored_as and listing.metadata is None:
        return missing_from(dump.name)
    mention = 'metadata["' if dump.language == "Relax" else "meta[relay."
    if listing.metadata is None and mention in _text(dump):
        return "it has no weights; record the log with relayidx.live.record"
    return None


def unseen_in_relax(dumps: Sequence[Module], start: int, last: int) -> Iterator[str]:
    """What the outputs of main in the dumps from ``start`` to ``last`` cannot show."""
    first = heading_of(dumps[start])
    if not (start or first.is_before) and f"class {first.title}" not in _text(dumps[0]):
        yield f"{first.title} could not be judged, as the log does not show what it was given"
    ends = dumps[start], dumps[last]
    reached = {str(f) for e in ends for f in e.functions.values() if f.callers or f is main_of(e)}
    # No user can call these, though AttachGlobalSymbol makes them public.
    private = {name for e in ends for name, f in e.functions.items() if f.attrs.get("private")}
    if others := {name for each in ends for name in each.functions} - reached - private:
        yield f"only main was judged, and not {comma_list(sorted(others), 200)}"


def require_passes(dumps: Sequence[Module]) -> None:
    """Refuse a text that is no log. One dump is a log only if a pass broke it off."""
    if len(dumps) < 2 and not (dumps and unfinished_pass(dumps)):
        advice = "relayidx.live.record writes a log of every pass"
        raise RelayIdxError(f"there is no pass between fewer than two dumps; {advice}")


def notes_on(dumps: Sequence[Module], compared: Sequence[Revision]) -> list[str]:
    """What a log does not show: the end of its last pass, or the weights of the ``compared``."""
    notes = []
    if ends_in_inference(dumps):
        work = f"the work of {named([unfinished_pass(dumps)])}, which is `--nth -1`"
        notes.append(f"the log ends as InferType fails on {work}{type_error(dumps[-1])}")
    elif title := unfinished_pass(dumps):
        notes.append(f"the log ends inside {title}, which did not finish; `--nth -1` is its input")
    if lack := next(filter(None, (lack_of_weights(dumps[each.nth]) for each in compared)), None):
        notes.append(f"did not compare the log's constants, as {lack}")
    return notes


def named(titles: list[str | None]) -> str:
    """One pass or a range of them, as the subject of a sentence."""
    words = {None: "a pass without a name", OUTSIDE: "code outside the passes"}
    names = comma_list(dict.fromkeys(words.get(title, str(title)) for title in titles), 600)
    return f"one of {names}" if titles[1:] else names


def is_repeat(one: Module, other: Module) -> bool:
    """Whether two dumps have the same text, and nothing shows that their weights differ."""
    if _text(one) != _text(other) or hide_a_change(one, other):
        return False
    ours, theirs = (graph_of(each).listing.metadata for each in (one, other))
    return not (ours and theirs) or ours.is_same(theirs)


def is_sure_repeat(one: Module, other: Module) -> bool:
    """Whether two dumps are known to have the same text and the same weights."""
    ours, theirs = (graph_of(each).listing.stored_as for each in (one, other))
    is_known = (ours and theirs) or not (lack_of_weights(one) or lack_of_weights(other))
    return bool(is_known) and is_repeat(one, other)


def hide_a_change(one: Module, other: Module) -> bool:
    """Whether two dumps with one text had other constants, in a file of weights that is gone."""
    ours, theirs = (graph_of(each).listing for each in (one, other))
    digests, is_gone = {ours.stored_as, theirs.stored_as}, not (ours.metadata and theirs.metadata)
    return is_gone and len(digests - {None}) == 2 and _text(one) == _text(other)


def distinct(
    dumps: Sequence[Module],
    revisions: list[Revision],
    same: Callable[[Module, Module], bool] = is_repeat,
) -> list[Revision]:
    """The first revision, and each that is not the ``same`` as the one before."""
    changed = (b for a, b in pairwise(revisions) if not same(dumps[a.nth], dumps[b.nth]))
    return [revisions[0], *changed]


def _text(dump: Module) -> str:
    return graph_of(dump).listing.source.text
