"""The fenced examples in the docs."""

import doctest
import inspect
import math
import os
import re
import shlex
import subprocess
from functools import partial

import numpy as np
from support import ROOT, read

import relayidx
from relayidx.cli import main

PAGES = [*sorted(ROOT.glob("*.md")), *sorted(ROOT.glob("docs/*.md"))]
DECIMAL = re.compile(r"\d+\.\d{5,}")


def blocks(page, language):
    return re.findall(rf"(?ms)^```{language}\n(.*?)^```", read(page))


def portable(text):
    """Which of ONNX Runtime's and TVM's values are exact depends on the processor."""
    return re.sub(r"(?m)^(the \w+: .*values: )(\d+ (exact|within rounding), )+", r"\1", text)


def with_digits_of(shown, printed):
    """A float32's sixth digit depends on the order in which the processor sums."""

    def as_shown(number):
        is_close = partial(math.isclose, float(number[0]), rel_tol=2e-5)
        close = [other for other in DECIMAL.findall(shown) if is_close(float(other))]
        return close[0] if close and number[0] not in close else number[0]

    return DECIMAL.sub(as_shown, printed)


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
            portable(expected), portable(with_digits_of(expected, printed)), doctest.ELLIPSIS
        )
        assert is_shown, f"{command}\n{printed}"


def public_functions(*modules):
    named = (getattr(module, name) for module in modules for name in module.__all__)
    return [each for each in named if inspect.isfunction(each)]


def run_docstring(function, **names):
    """It must explain each argument and the result, and have an example that holds."""
    text, signature = inspect.getdoc(function), inspect.signature(function)
    explained = " ".join(re.findall(r"(?m)^    (\w[\w, ]*):", text))
    assert set(signature.parameters) == set(re.findall(r"\w+", explained))
    assert ("Returns:" in text) == (signature.return_annotation != "None")
    names = {"relayidx": relayidx, "debug": relayidx.debug, "np": np, "os": os, **names}
    test = doctest.DocTestParser().get_doctest(text, names, function.__name__, None, 0)
    results = doctest.DocTestRunner(optionflags=doctest.ELLIPSIS).run(test)
    assert (bool(results.attempted), results.failed) == (True, 0)
