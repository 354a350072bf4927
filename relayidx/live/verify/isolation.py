"""Work for TVM in a process of its own, so that a crash there is a result here."""

from __future__ import annotations

import faulthandler
import multiprocessing
import os
import re
import signal
import sys
import threading
from collections.abc import Callable, Iterator
from contextlib import suppress
from multiprocessing.connection import Connection
from tempfile import TemporaryFile
from typing import IO, NamedTuple

from relayidx.errors import RelayIdxError
from relayidx.words import shortened

Job = Callable[[], Iterator[str]]  # It yields notes, and leaves its results in files.
_STACK_BYTES, _PYTHON_DEPTH = 512 << 20, 100_000  # TVM recurses along a model's longest path.


class Crash(NamedTuple):
    """How TVM failed: the last line of its exception, or the signal that ended it."""

    message: str

    @property
    def kind(self) -> str:
        """Without numbers, which change as a model is reduced."""
        return re.sub(r"0x\w+|\d+", "", self.message)[:80]


def isolated(job: Job, notes: list[str]) -> Crash | None:
    """Do a job in a fork, and add to the ``notes``. A RelayIdxError there is raised here."""
    context = multiprocessing.get_context("fork")
    ours, theirs = context.Pipe(duplex=False)
    process = context.Process(target=_in_the_fork, args=(job, theirs))
    process.start()
    theirs.close()
    try:
        with ours, suppress(EOFError):
            while isinstance(message := ours.recv(), str):
                notes.append(message)
            if isinstance(message, RelayIdxError):
                raise message
            return message if isinstance(message, Crash) else None
        process.join()
        status = process.exitcode or 0
        how = f"by {signal.Signals(-status).name}" if status < 0 else f"with status {status}"
        return Crash(f"the process was ended {how}")
    finally:
        process.kill()
        process.join()


def _in_the_fork(job: Job, parent: Connection) -> None:
    def work() -> None:
        try:
            for note in job():
                parent.send(note)
            parent.send(None)
        except RelayIdxError as error:
            parent.send(RelayIdxError(str(error)))
        except Exception as error:
            parent.send(
                Crash(("diagnostic" in str(error) and _diagnosis(output)) or last_line(error))
            )

    faulthandler.disable()
    for number in (signal.SIGTERM, signal.SIGHUP):
        if callable(signal.getsignal(number)):  # It is the parent's.
            signal.signal(number, signal.SIG_DFL)
    output = sys.stdout = sys.stderr = TemporaryFile("w+", errors="replace")  # noqa: SIM115
    for descriptor in (1, 2):  # TVM prints tables and warnings, which are no part of the answer.
        os.dup2(output.fileno(), descriptor)
    sys.setrecursionlimit(_PYTHON_DEPTH)
    threading.stack_size(_STACK_BYTES)
    # TVM keeps a pool of workers for each thread, and those of the first did not survive the fork.
    thread = threading.Thread(target=work)
    thread.start()
    thread.join()


def _diagnosis(output: IO[str]) -> str | None:
    """For a fault of syntax or types, TVM's exception only refers to what it has printed."""
    output.seek(0)
    found = re.search(r"(?m)^(?:\x1b\[[\d;]*m)*error: (.*)", output.read())
    return found and shortened(re.sub(r"\x1b\[[\d;]*m", "", found[1]), 400)


def last_line(error: Exception) -> str:
    """TVM's messages start with a trace of the C++ stack."""
    name, lines = type(error).__name__, str(error).strip().splitlines() or [""]
    frames = [at for at, line in enumerate(lines) if line.startswith('  File "')]
    said = " ".join(" ".join(lines[frames[-1] + 1 :] if frames else lines).split())
    return shortened(said if re.match(r"\w*Error: ", said) else f"{name}: {said}", 400)
