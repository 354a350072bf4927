"""Work for TVM in a process of its own, so that a crash or a hang there is a result here."""

from __future__ import annotations

import errno
import faulthandler
import multiprocessing
import os
import re
import signal
import sys
import sysconfig
import threading
import time
import traceback
from collections.abc import Callable, Iterator
from contextlib import suppress
from multiprocessing.connection import Connection
from pathlib import Path
from tempfile import TemporaryFile
from typing import Any, NamedTuple, NoReturn, TypeVar

import psutil
import tvm

from relayidx.errors import RelayIdxError
from relayidx.ops import OPERATORS
from relayidx.words import Progress, shortened

T = TypeVar("T")
TIMEOUT = 3600  # Seconds. The slowest build that we know of, a speech model's, takes five minutes.
_STACK_BYTES, _PYTHON_DEPTH = 512 << 20, 100_000  # TVM recurses along a model's longest path.
_TICK = 1  # Seconds.
_NO_ROOM = [os.strerror(number) for number in (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)]
_TVM = str(Path(tvm.__file__).parent)
_LIBRARIES = (
    *(sysconfig.get_path(name) for name in ("stdlib", "purelib", "platlib")),
    str(Path(__file__).parents[2]),
)
_NOISE = re.compile(
    r"""^(?:Traceback\ \(most.*|Stack\ trace.*|-{20,})$
    | ^\ +(?:\d+:\ |at\ |\[bt\]|File\ ").*$  # The frames of the C++ stack.
    | ^.*(?:An\ error\ occurred\ during\ the\ execution\ of\ TVM|For\ more\ information,\ please).*$
    | The\ source\ maps\ are\ not\ populated.*?error\ reporting\.
    | \[\d\d:\d\d:\d\d\]\ \S+:\d+:""",
    re.MULTILINE | re.VERBOSE,
)


class Crash(NamedTuple):
    """How a job failed: its exception, the ``signal`` that ended it, or a hang.

    ``users_line`` is the place in the user's own code, if that raised the exception.
    """

    message: str
    signal: str | None = None
    is_hang: bool = False
    users_line: str | None = None

    @property
    def kind(self) -> str:
        """What stays of it as a model is reduced: its first words, and the operators it blames."""
        words = re.findall(r"[\w.]*\w(?![\w(])", self.message)
        return " ".join(
            [re.sub(r"0x\w+|\d+", "", self.message)[:80], *filter(OPERATORS.get, words)]
        )


def ended_by(status: int) -> Crash:
    """The crash of a process that left no result. A negative status is a signal."""
    if status >= 0:
        return Crash(f"the process was ended with status {status}")
    if -status == signal.SIGKILL:
        raise RelayIdxError("TVM's process was killed from outside, perhaps for lack of memory")
    name = signal.Signals(-status).name
    return Crash(f"the process was ended by {name}", signal=name)


def crash_of(error: BaseException, diagnosed: list[str]) -> Crash | RelayIdxError:
    """What an exception says of TVM, or the error if it is the user's or the machine's."""
    if isinstance(error, RelayIdxError):
        return RelayIdxError(str(error))
    if isinstance(error, SystemExit):
        return RelayIdxError(f"your build exited: {error.code or 0}")
    if isinstance(error, MemoryError):
        return RelayIdxError("TVM ran out of memory")
    if why := next((each for each in _NO_ROOM if each in str(error)), None):
        return RelayIdxError(
            f"TVM could not write its files: {why}; set TMPDIR to a roomier folder"
        )
    diagnosis = shortened(" ".join(diagnosed), 400) if "diagnostic" in str(error) else None
    return Crash(diagnosis or cause_of(error), users_line=_users_line(error))


def cause_of(error: BaseException) -> str:
    """An exception's message on one line, without TVM's trace of the stack and its boilerplate."""
    said = re.sub(r"^(?:\w*Error: *)+(?=\w+Error: )|^Error: ", "", _one_line(str(error)))
    return shortened(
        said if re.match(r"\w+Error: ", said) else f"{type(error).__name__}: {said}", 400
    )


def _one_line(message: str) -> str:
    return " ".join(_NOISE.sub("", message).split())


def collect_diagnostics() -> list[str]:
    """A list that from now on has the last errors of syntax or types that TVM found.

    TVM would print them in one of several forms, and its exception only refers to them.
    """
    diagnosed: list[str] = []
    if not (diagnostics := getattr(tvm.ir, "diagnostics", None)):  # The exceptions say it now.
        return diagnosed

    def render(context: Any) -> None:
        errors = (e for e in context.diagnostics if e.level <= diagnostics.DiagnosticLevel.ERROR)
        if messages := dict.fromkeys(_one_line(str(each.message)) for each in errors):
            diagnosed[:] = (f"{each.rstrip('.')}." for each in messages)

    diagnostics.override_renderer(render)
    return diagnosed


def _users_line(error: BaseException) -> str | None:
    """The user's innermost line, unless TVM's code lies between that and the exception."""
    is_tvms = isinstance(error, getattr(tvm, "TVMError", ()))
    frames = [] if is_tvms else traceback.extract_tb(error.__traceback__)
    for frame in reversed(frames):
        if frame.filename.startswith(_TVM) or frame.filename.endswith((".cc", ".h", ".pxi")):
            return None
        if not frame.filename.startswith(_LIBRARIES):
            return f"{frame.filename}, line {frame.lineno}"
    return None


class Isolation:
    """A runner of jobs, each in a fork that ends within the ``timeout`` with all that it started.

    ``progress`` is given an endless series of what is being done, with an item for each second.
    """

    def __init__(self, timeout: float = TIMEOUT, progress: Progress = iter) -> None:
        if not timeout > 0:
            raise RelayIdxError("the timeout must be more than 0 seconds")
        self._timeout, self._doing = timeout, ""
        self._ticks = iter(progress(self._doings()))

    def _doings(self) -> Iterator[str]:
        while True:
            yield self._doing

    def announce(self, doing: str) -> None:
        self._doing = doing
        next(self._ticks, None)

    def quiet(self) -> Isolation:
        """An Isolation without progress, so that this one can go, and its display with it."""
        return Isolation(self._timeout)

    def __call__(self, doing: str, job: Callable[[], T]) -> T | Crash:
        """The job's result, which must be picklable. A RelayIdxError there is raised here."""
        ours, theirs = multiprocessing.Pipe(duplex=False)
        # A worker of a multiprocessing.Pool may not start a Process, but it may fork.
        if not (pid := os.fork()):
            _in_the_fork(job, theirs)
        process = psutil.Process(pid)
        try:
            theirs.close()
            result = self._awaited(doing, process, ours)
        finally:
            ours.close()
            status = _ended(process)
        if isinstance(result, RelayIdxError):
            raise result
        return ended_by(status) if result is EOFError else result

    def _awaited(self, doing: str, process: psutil.Process, pipe: Connection) -> Any:
        deadline = time.monotonic() + self._timeout
        while not pipe.poll(min(_TICK, self._timeout)):
            self.announce(doing)
            # What it started may hold the pipe open.
            if process.status() == psutil.STATUS_ZOMBIE and not pipe.poll():
                return EOFError
            if time.monotonic() > deadline:
                return Crash(f"it was stopped after {self._timeout:g} seconds", is_hang=True)
        try:
            return pipe.recv()
        except EOFError:
            return EOFError


def _ended(process: psutil.Process) -> int:
    """Kill a fork with its group and its descendants, and give its exit code."""
    descendants = []
    with suppress(psutil.Error):
        descendants = process.children(recursive=True)
    with suppress(OSError):
        os.killpg(process.pid, signal.SIGKILL)
    for each in (process, *descendants):
        with suppress(psutil.Error):
            each.kill()
    return os.waitstatus_to_exitcode(os.waitpid(process.pid, 0)[1])


def _in_the_fork(job: Callable[[], Any], parent: Connection) -> NoReturn:
    """Do a job in a thread with a deep stack, send its result, and wait to be killed."""

    def work() -> None:
        try:
            parent.send(job())
        except BaseException as error:
            parent.send(crash_of(error, diagnosed))

    try:
        caller = os.getppid()
        os.setsid()
        faulthandler.disable()
        for number in (signal.SIGTERM, signal.SIGHUP):
            if callable(signal.getsignal(number)):  # It is the parent's.
                signal.signal(number, signal.SIG_DFL)
        output = sys.stdout = sys.stderr = TemporaryFile("w+", errors="replace")  # noqa: SIM115
        for descriptor in (1, 2):  # TVM's tables and warnings are no part of the answer.
            os.dup2(output.fileno(), descriptor)
        diagnosed = collect_diagnostics()
        sys.setrecursionlimit(_PYTHON_DEPTH)
        threading.stack_size(_STACK_BYTES)
        # TVM keeps a pool of workers for each thread, and the first one's did not survive the fork.
        threading.Thread(target=work).start()
        while os.getppid() == caller:  # The caller kills it, unless it was killed itself.
            time.sleep(_TICK)
        os.killpg(0, signal.SIGKILL)
    except OSError as error:
        parent.send(RelayIdxError(f"cannot start a process for TVM: {error}"))
    finally:
        os._exit(1)
