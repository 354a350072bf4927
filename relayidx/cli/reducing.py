"""reduce."""

from __future__ import annotations

import os
import re
import shlex
import signal
import subprocess
import tempfile
from argparse import Namespace
from contextlib import suppress
from itertools import count
from pathlib import Path

from relayidx import RelayIdxError
from relayidx.cli import console, debugging
from relayidx.cli.arguments import Option, command
from relayidx.debug.reduce import Candidate, Reduction
from relayidx.files import Content, require_ending, require_no_input, write_together
from relayidx.runs.storage.convention import Convention
from relayidx.runs.storage.files import as_npz
from relayidx.words import counted, shortened

_PLACEHOLDER = re.compile(r"""(['"]?)\{(inputs)?\}\1""")


@command(
    "the smallest model for which a test still succeeds",
    "model.relay --test 'python crashes.py {}' -o small.relay",
    Option("--test", required=True, metavar="COMMAND", help="exits with 0 if {} shows the fault"),
    Option("-o", "--output", metavar="OUT", required=True, help="the file to write"),
    Option("--inputs", metavar="X", help="an .npz; the test gets each candidate's as {inputs}"),
    debugging.PARAMS,
    Option("--timeout", type=float, default=300, metavar="S", help="for each try; default: 300"),
)
def reduce(options: Namespace) -> None:
    named = {found[2] for found in _PLACEHOLDER.finditer(options.test)}
    if None not in named:
        raise RelayIdxError("--test needs {} where the path of the model goes")
    if ("inputs" in named) != bool(options.inputs):
        raise RelayIdxError("--inputs goes together with {inputs} in --test")
    if not options.timeout > 0:
        raise RelayIdxError("--timeout must be more than 0")
    require_ending(options.output, "Relay")
    given = [path for path in (options.file, options.inputs, options.params) if path]
    for path in (options.output, *([_inputs_beside(options.output)] if options.inputs else [])):
        require_no_input(path, given)
    module = console.load(options)
    given_inputs = debugging.inputs(module, options.inputs, Convention())
    inputs = {**debugging.arrays(options.params), **given_inputs}
    with tempfile.TemporaryDirectory(prefix="relayidx-") as folder:
        test, is_saved = _Test(options.test, options.timeout, folder), False
        try:
            for best in Reduction(module, inputs if options.inputs else None, test):
                _save(best, options.output)
                is_saved = True
                calls = sum(node.kind == "call" for node in best.module.find())
                console.tell(f"try {test.tries}: {counted(calls, 'call')}")
        finally:
            if is_saved:
                late = f", {test.timeouts} of them out of time" if test.timeouts else ""
                tries = f"{test.tries} {'try' if test.tries == 1 else 'tries'}"
                console.tell(f"the smallest after {tries}{late} is in {options.output}")


def _inputs_beside(path: str) -> str:
    return f"{path}.npz"


def _save(candidate: Candidate, path: str) -> None:
    contents: dict[str, Content] = {path: candidate.module.astext()}
    if candidate.inputs is not None:
        contents[_inputs_beside(path)] = as_npz(candidate.inputs.items())
    write_together(contents)


class _Test:
    def __init__(self, template: str, seconds: float, folder: str) -> None:
        self.tries = self.timeouts = 0
        self.has_held = False
        self._seconds, self._log = seconds, Path(folder, "output")
        self._path = path = os.path.join(folder, "candidate.relay")

        def filled(found: re.Match[str]) -> str:
            """The user's quotes stay, since they may belong to a script inside the shell's."""
            name = _inputs_beside(path) if found[2] else path
            is_plain = shlex.quote(name) == name
            return f"{found[1]}{name}{found[1]}" if is_plain else shlex.quote(name)

        self._command = _PLACEHOLDER.sub(filled, template)
        self._ticks = iter(console.progress(count(), "try"))

    def __call__(self, candidate: Candidate) -> bool:
        self.tries = next(self._ticks) + 1
        _save(candidate, self._path)
        status = self._status()
        self.timeouts += status is None
        if status != 0 and not self.has_held:
            ending = "ran out of time" if status is None else f"exited with {status}"
            said = self._log.read_text(errors="replace").splitlines()[-5:]
            why = f"the test must exit with 0 for the original, but it {ending}"
            raise RelayIdxError("\n    ".join([why, *(shortened(line, 200) for line in said)]))
        self.has_held = True
        return status == 0

    def _status(self) -> int | None:
        """The test has a process group of its own, so that nothing of it outlives its try."""
        with self._log.open("wb") as log:
            process = subprocess.Popen(
                self._command,
                shell=True,
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
                start_new_session=True,
            )
        try:
            return process.wait(self._seconds)
        except subprocess.TimeoutExpired:
            return None
        finally:
            with suppress(ProcessLookupError):
                os.killpg(process.pid, signal.SIGKILL) if os.name == "posix" else process.kill()
            process.wait()
