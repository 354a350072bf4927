"""Adding a pass instrument to the current PassContext, without disturbing those that it has.

TVM's own way, ``override_instruments``, tells each of them that the context has ended and begun
again, and that is when instruments clear their data.
"""

from __future__ import annotations

import gc
import os
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from typing import Any
from unittest.mock import patch

import tvm
from tvm.ir.instrument import PassInstrument

from relayidx.live.objects import TvmError


class HasAttributes:
    """A first base for an instrument. The newest TVM gives its subclasses no ``__dict__``."""


@contextmanager
def attached(instrument: Any, is_wanted: Callable[[], bool]) -> Iterator[None]:
    """Add an instrument to the current context, and to each that opens while it ``is_wanted``."""
    context_class = tvm.transform.PassContext
    enter, leave, copies = context_class.__enter__, context_class.__exit__, list[ExitStack]()

    def enter_with_it(context: Any) -> Any:
        entered = enter(context)
        if not isinstance(context, _Copy):
            copies.append(ExitStack())
            if is_wanted():
                copies[-1].enter_context(_in_a_copy(instrument))
        return entered

    def leave_with_it(context: Any, *error: Any) -> Any:
        if not isinstance(context, _Copy):
            copies.pop().close()
        return leave(context, *error)

    with (
        _in_a_copy(instrument),
        patch.multiple(context_class, __enter__=enter_with_it, __exit__=leave_with_it),
    ):
        yield


@contextmanager
def _in_a_copy(instrument: Any) -> Iterator[None]:
    """Run the block in a copy of the current context that has one more instrument."""
    outer = tvm.transform.PassContext.current()
    others = _without_their_ends(list(outer.instruments))
    inner = _Copy(
        outer.opt_level,
        list(outer.required_pass),
        list(outer.disabled_pass),
        [instrument, *others],
        dict(outer.config),
    )
    inner.__enter__()
    try:
        yield
    finally:
        with _without_stderr(), suppress(_StoppedError, TvmError):
            inner.__exit__(None, None, None)


class _Copy(tvm.transform.PassContext):  # type: ignore[misc]
    """A context that ``attached`` made, and so must not copy again."""


def _without_their_ends(instruments: list[Any]) -> list[Any]:
    """Instruments that show these every pass, but neither the start nor the end of a context."""
    if not instruments:
        return []
    # A context gives only handles, which lack the methods of the user's own objects.
    objects = [each for each in gc.get_objects() if issubclass(type(each), PassInstrument)]
    objects = [each for each in objects if type(each) is not PassInstrument]
    own = (next(filter(handle.same_as, objects), None) for handle in instruments)
    # Those in C++, such as the timer, cannot be called. They clear their data only at the end.
    pairs = zip(own, instruments, strict=True)
    return [_Stopper(), *(handle if each is None else _Proxy(each) for each, handle in pairs)]


class _Proxy(HasAttributes, PassInstrument):  # type: ignore[misc]
    """An instrument that hands only the passes on to another."""

    def __init__(self, instrument: Any) -> None:
        super().__init__()
        self._instrument = instrument

    def _call(self, name: str, mod: Any, info: Any) -> Any:
        method = getattr(self._instrument, name, None)
        return method(mod, info) if method else None

    def should_run(self, mod: Any, info: Any) -> bool:
        answer = self._call("should_run", mod, info)
        return answer is None or bool(answer)

    def run_before_pass(self, mod: Any, info: Any) -> None:
        self._call("run_before_pass", mod, info)

    def run_after_pass(self, mod: Any, info: Any) -> None:
        self._call("run_after_pass", mod, info)


class _StoppedError(Exception):
    pass


class _Stopper(PassInstrument):  # type: ignore[misc]
    """An instrument that raises at the context's end, so that TVM tells none after it of that."""

    def exit_pass_ctx(self) -> None:
        raise _StoppedError


@contextmanager
def _without_stderr() -> Iterator[None]:
    """Silence the standard error of the process, where TVM logs an instrument's exception."""
    kept = os.dup(2)
    with open(os.devnull, "wb") as nowhere:
        os.dup2(nowhere.fileno(), 2)
    try:
        yield
    finally:
        os.dup2(kept, 2)
        os.close(kept)
