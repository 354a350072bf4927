"""The fenced examples in the docs."""

import doctest
import re
import shlex
import subprocess

from support import ROOT, read

from relayidx.cli import main

PAGES = [*sorted(ROOT.glob("*.md")), *sorted(ROOT.glob("docs/*.md"))]


def blocks(page, language):
    return re.findall(rf"(?ms)^```{language}\n(.*?)^```", read(page))


def portable(text):
    """Which of ONNX Runtime's and TVM's values are exact depends on the processor."""
    return re.sub(r"(?m)^(the \w+: .*values: )(\d+ (exact|within rounding), )+", r"\1", text)


def run_commands(transcripts, capsys):
    """`...` stands for anything, and on a line of its own also for no line."""
    commands = re.findall(r"(?m)^\$ relayidx (.*)\n((?:(?!\$ ).*\n)*)", "".join(transcripts))
    assert commands
    for command, shown in commands:
        ours, _, piped = command.partition(" | ")
        main(shlex.split(ours))
        out, err = capsys.readouterr()
        if piped:
            out = subprocess.check_output(shlex.split(piped), input=out, text=True)
        expected, printed = re.sub(r"(?m)^\.\.\.\n", "...", shown.rstrip()), (err + out).rstrip()
        is_shown = doctest.OutputChecker().check_output(
            portable(expected), portable(printed), doctest.ELLIPSIS
        )
        assert is_shown, f"{command}\n{printed}"
