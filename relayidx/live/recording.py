"""A log of the passes of the user's own build."""

from __future__ import annotations

import os
from typing import Any

import tvm

from relayidx import RelayIdxError
from relayidx.files import PathLike, write_atomically
from relayidx.live.objects import functions_of
from relayidx.text.headings import Heading


def record(path: PathLike) -> Any:
    """Write the module after every Relay pass to a log, without its weights.

    Use it in a ``with`` inside your ``PassContext``, or as one of that context's ``instruments``.
    """
    return _Recorder(os.fspath(path))


class _Recorder(tvm.ir.instrument.PassInstrument):  # type: ignore[misc]
    """A pass instrument that writes each module to a log.

    The log grows with each pass, so that it is there when a pass brings the process down.
    """

    def __init__(self, path: str) -> None:
        super().__init__()
        write_atomically(path, "")
        self._path = path
        self._running: list[str] = []
        self._others: list[Any] = []

    def __enter__(self) -> _Recorder:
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

    def enter_pass_ctx(self) -> None:
        self._running.clear()  # A pass that raised an exception never ended.

    def run_before_pass(self, mod: Any, info: Any) -> None:
        if not self._running:
            self._write(Heading(str(info.name), is_before=True), mod)
        self._running.append(str(info.name))

    def run_after_pass(self, mod: Any, info: Any) -> None:
        while self._running and self._running.pop() != info.name:
            pass  # TVM tries some passes, and goes on if they fail.
        self._write(Heading(str(info.name), within=tuple(self._running)), mod)

    def _write(self, heading: Heading, mod: Any) -> None:
        if functions := functions_of(mod):  # The rest is TIR.
            by_var = {mod.get_global_var(name): each for name, each in functions.items()}
            text = tvm.IRModule(by_var, mod.type_definitions).astext(show_meta_data=False)
            with open(self._path, "a", encoding="utf-8") as log:
                log.write(f"{heading}\n{text}\n")
