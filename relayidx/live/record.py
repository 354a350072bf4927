"""A log of the passes of the user's own build."""

from __future__ import annotations

import inspect
import os
import traceback
from collections.abc import Iterator
from contextlib import ExitStack
from dataclasses import dataclass
from itertools import chain
from types import FrameType
from typing import Any

import tvm

from relayidx import RelayIdxError
from relayidx.files import PathLike, write_atomically, writing_to
from relayidx.live.instruments import HasAttributes, attached
from relayidx.live.objects import functions_of, is_relax, relax
from relayidx.live.text import exact_text
from relayidx.live.weights import Storer
from relayidx.passes.log import INFER_TYPE
from relayidx.text.comments import EVERY_DIGIT
from relayidx.text.headings import Heading


def record(path: PathLike, *, weights: bool = True) -> Any:
    """Write the module after every pass of Relay or Relax to a log.

    Args:
        path: The log. Each distinct constant is stored once in ``path + ".weights"``.
        weights: Without them the log is smaller, but no pass that has constants can be judged.

    Returns:
        An object for a ``with`` around your build, or for a ``PassContext``'s ``instruments``.

    >>> with live.record("passes.log"):
    ...     fused = relay.transform.FuseOps(2)(mod)
    >>> relayidx.load_all("passes.log")[-1].title
    'FuseOps'
    """
    if not isinstance(path, str | os.PathLike):
        raise RelayIdxError(f"expected the path of the log, not {type(path).__name__}")
    return Recorder(os.path.abspath(path), weights)  # A build may change its directory.


@dataclass
class _Pass:
    """A pass that is running, with the dump that it was ``given``.

    It ``holds`` the text of that dump, or of what the last pass that it ran has left. TVM does not
    tell when a pass raises, but the Python frame of its ``caller`` is gone then.
    """

    title: str
    given: bytes
    holds: str
    is_helper: bool
    caller: FrameType | None


class Recorder(HasAttributes, tvm.ir.instrument.PassInstrument):  # type: ignore[misc]
    """A pass instrument that writes each module to a log.

    The log grows with each pass, so that it is there when a pass brings the process down. While a
    pass runs, the log ends with the module that it was given. For a nested pass, that dump stays
    only if it shows the work of the pass around it.
    """

    def __init__(self, path: str, weights: bool) -> None:
        super().__init__()
        write_atomically(path, "")
        self._path = path
        self._storer = Storer(path) if weights else None
        self._printed: list[Any] = []  # The definitions of which ``_text`` is the text.
        self._text = ""
        self._running: list[_Pass] = []
        self._end = 0  # That of the dumps which stay.
        self._attached = ExitStack()

    def __enter__(self) -> Recorder:
        self._attached.enter_context(attached(self, lambda: not self._is_inside_a_pass()))
        return self

    def __exit__(self, error: type | None, *_: object) -> None:
        self._attached.close()
        if error is None and not os.path.getsize(self._path):
            raise RelayIdxError("no pass of Relay or Relax ran inside `with record(...)`")

    def enter_pass_ctx(self) -> None:
        self._forget_passes_from(0)

    def _forget_passes_from(self, depth: int) -> None:
        """Drop the running passes from a depth on, which raised an exception. Their dump stays."""
        self._running, self._end = self._running[:depth], os.path.getsize(self._path)

    def _is_inside_a_pass(self) -> bool:
        callers = set(_callers())
        raised = (at for at, each in enumerate(self._running) if each.caller not in callers)
        if (depth := next(raised, None)) is not None:
            self._forget_passes_from(depth)
        return bool(self._running)

    def run_before_pass(self, mod: Any, info: Any) -> None:
        is_nested = self._is_inside_a_pass()
        heading = Heading(str(info.name), True, self._within())
        text = self._text_of(mod, heading)
        is_new = not is_nested or text != self._running[-1].holds
        # InferType changes no value, and passes give it any piece of their work.
        is_helper = is_nested and is_new and heading.title == INFER_TYPE
        given = _dump(heading, text)
        self._running.append(_Pass(heading.title, given, text, is_helper, next(_callers(), None)))
        if text:
            self._write(self._running[-1].given if is_new and not is_helper else b"")

    def run_after_pass(self, mod: Any, info: Any) -> None:
        ended = []
        while self._running:  # TVM tries some passes, and goes on if they fail.
            ended.append(self._running.pop())
            if ended[-1].title == info.name:
                break
        heading = Heading(str(info.name), within=self._within())
        text = self._text_of(mod, heading)
        if text and self._running and not ended[-1].is_helper:
            self._running[-1].holds = text
        if text or any(each.given for each in ended):
            self._write(_dump(heading, text))

    def _within(self) -> tuple[str, ...]:
        return tuple(each.title for each in self._running)

    def _write(self, staying: bytes) -> None:
        """Add a dump that stays, and end the log with what the running pass was given."""
        ending = next((each.given for each in reversed(self._running) if each.given), b"")
        with writing_to(self._path), open(self._path, "r+b") as log:
            log.seek(self._end)
            self._end += log.write(staying)
            if ending != staying:
                log.write(ending)
            log.truncate()

    def _text_of(self, mod: Any, heading: Heading) -> str:
        """The text of a module's Relay functions, or of all of Relax; empty if it has only TIR."""
        by_var = {mod.get_global_var(name): each for name, each in functions_of(mod).items()}
        if functions_of(mod, relax):
            parts = [*mod.functions.items()]
        elif by_var:
            parts = [*by_var.items(), *mod.type_definitions.items()]
        else:
            return ""
        # Most passes hand on what they were given. InferType makes new functions.
        if not _are_same(parts, self._printed) or (self._storer and self._storer.is_outdated()):
            try:
                self._text, self._printed = self._new_text(mod, by_var), parts
            except Exception as error:  # It must not pass for an exception of the pass.
                raise RelayIdxError(f"cannot record the module at `{heading}`: {error}") from error
        return self._text

    def _new_text(self, mod: Any, by_var: dict[Any, Any]) -> str:
        if is_relax(mod):
            return self._storer.relax_text(mod) if self._storer else _without_weights(mod)
        text_of = self._storer.text if self._storer else _without_weights
        text = text_of(tvm.IRModule(by_var, mod.type_definitions))
        return text.replace("\n", f" {EVERY_DIGIT}\n", 1)


def _callers() -> Iterator[FrameType]:
    """The Python frames, from the inside out, without those by which TVM calls an instrument."""
    frames = (frame for frame, _ in traceback.walk_stack(inspect.currentframe()))
    plumbing = (__name__, "relayidx.live.instruments", "tvm._ffi", "tvm.ir.instrument")
    return (each for each in frames if not each.f_globals.get("__name__", "").startswith(plumbing))


def _dump(heading: Heading, text: str) -> bytes:
    return f"{heading}\n{text}\n".encode() if text else b""


def _are_same(ours: list[Any], theirs: list[Any]) -> bool:
    """Whether names and definitions are the same objects. A type's own ``same_as`` hangs."""
    pairs = zip(chain(*ours), chain(*theirs), strict=False)
    return len(ours) == len(theirs) and all(tvm.runtime.Object.same_as(a, b) for a, b in pairs)


def _without_weights(mod: Any) -> str:
    return exact_text(mod, show_meta_data=False)
