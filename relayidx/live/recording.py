"""A log of the passes of the user's own build."""

from __future__ import annotations

import os
from itertools import chain
from typing import Any

import tvm

from relayidx import RelayIdxError
from relayidx.files import PathLike, write_atomically
from relayidx.live.objects import functions_of
from relayidx.live.storing import Storer
from relayidx.text.headings import Heading


def record(path: PathLike, *, weights: bool = False) -> Any:
    """Write the module after every Relay pass to a log.

    Use it in a ``with`` inside your ``PassContext``, or as one of that context's ``instruments``.
    With ``weights``, the dumps can be evaluated: scalars are exact, and each distinct constant is
    stored once in ``path + ".weights"``.
    """
    return Recorder(os.fspath(path), weights)


class Recorder(tvm.ir.instrument.PassInstrument):  # type: ignore[misc]
    """A pass instrument that writes each module to a log.

    The log grows with each pass, so that it is there when a pass brings the process down. While a
    nested pass runs, the log ends with the module that it was given; the next dump replaces that.
    """

    def __init__(self, path: str, weights: bool) -> None:
        super().__init__()
        write_atomically(path, "")
        self._path = path
        self._storer = Storer(path) if weights else None
        self._printed: list[Any] = []  # The definitions of which ``_text`` is the text.
        self._text = ""
        self._running: list[str] = []
        self._given: list[bytes] = []  # For each of those, the dump with which the log then ends.
        self._end = 0  # That of the dumps which stay.
        self._others: list[Any] = []

    def __enter__(self) -> Recorder:
        context = tvm.transform.PassContext.current()
        self._others = list(context.instruments)
        context.override_instruments([*self._others, self])
        return self

    def __exit__(self, error: type | None, *_: object) -> None:
        tvm.transform.PassContext.current().override_instruments(self._others)
        if error is None and not os.path.getsize(self._path):
            raise RelayIdxError(
                "no pass was recorded; a PassContext that is opened inside `with record(...)` "
                "hides its passes, so open it first, or give it record(...) as an instrument"
            )

    @property
    def is_inside_a_pass(self) -> bool:
        return bool(self._running)

    def enter_pass_ctx(self) -> None:
        # A pass that raised an exception never ended, and its dump stays.
        self._running, self._given, self._end = [], [], os.path.getsize(self._path)

    def run_before_pass(self, mod: Any, info: Any) -> None:
        dump = self._dump(Heading(str(info.name), True, tuple(self._running)), mod)
        self._given.append(dump if self._running else b"")
        self._running.append(str(info.name))
        if dump:
            self._write(b"" if self._given[-1] else dump)

    def run_after_pass(self, mod: Any, info: Any) -> None:
        while self._running and self._running.pop() != info.name:
            pass  # TVM tries some passes, and goes on if they fail.
        dump = self._dump(Heading(str(info.name), within=tuple(self._running)), mod)
        is_outdated = any(self._given[len(self._running) :])
        del self._given[len(self._running) :]
        if dump or is_outdated:
            self._write(dump)

    def _write(self, staying: bytes) -> None:
        with open(self._path, "r+b") as log:
            log.seek(self._end)
            self._end += log.write(staying)
            log.write(next(filter(None, reversed(self._given)), b""))
            log.truncate()

    def _dump(self, heading: Heading, mod: Any) -> bytes:
        """Nothing for a module that has only TIR."""
        by_var = {mod.get_global_var(name): each for name, each in functions_of(mod).items()}
        if not by_var:
            return b""
        # Most passes hand on what they were given. InferType makes new functions.
        parts = [*by_var.items(), *mod.type_definitions.items()]
        if not _are_same(parts, self._printed) or (self._storer and self._storer.is_outdated()):
            text_of = self._storer.text if self._storer else _without_weights
            try:
                self._text = text_of(tvm.IRModule(by_var, mod.type_definitions))
            except Exception as error:  # It must not pass for an exception of the pass.
                raise RelayIdxError(f"cannot record the module at `{heading}`: {error}") from error
            self._printed = parts
        return f"{heading}\n{self._text}\n".encode()


def _are_same(ours: list[Any], theirs: list[Any]) -> bool:
    """For pairs of a name and its definition. A type's own ``same_as`` never returns."""
    pairs = zip(chain(*ours), chain(*theirs), strict=False)
    return len(ours) == len(theirs) and all(tvm.runtime.Object.same_as(a, b) for a, b in pairs)


def _without_weights(mod: Any) -> str:
    return str(mod.astext(show_meta_data=False))
