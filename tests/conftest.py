import io
import os
import sys
import tempfile
from dataclasses import dataclass

import pytest
from hypothesis import HealthCheck, settings
from support import ROOT

from relayidx.cli import main
from relayidx.ops import OPERATORS

pytest_plugins = ["pytester"]

settings.register_profile(
    "quick",
    derandomize=True,
    deadline=None,
    database=None,
    max_examples=int(os.environ.get("RELAYIDX_EXAMPLES", "100")),
    suppress_health_check=list(HealthCheck),
)
settings.load_profile("quick")

_CACHE = tempfile.TemporaryDirectory()
os.environ["XDG_CACHE_HOME"] = _CACHE.name
os.environ["TOPHUB_LOCATION"] = "NONE"  # Else relay.build tries a download.


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport():
    return _without_skips((yield))


@pytest.hookimpl(wrapper=True)
def pytest_make_collect_report():
    return _without_skips((yield))


def pytest_collection_modifyitems(items):
    """A test for the other version of TVM is no skip, since CI runs it beside that one."""
    items[:] = [e for e in items if all(mark.args[0] for mark in e.iter_markers("for_tvm"))]


def _without_skips(report):
    if report.skipped and os.environ.get("RELAYIDX_NO_SKIPS"):
        report.outcome, report.longrepr = (
            "failed",
            f"skipped where nothing may be: {report.longrepr}",
        )
    return report


@pytest.fixture(autouse=True)
def _built_in_operators():
    """What a test registers ends with it."""
    built_in = dict(OPERATORS)
    yield
    OPERATORS.clear()
    OPERATORS.update(built_in)


@dataclass
class Outcome:
    status: int
    out: str
    err: str

    def __str__(self):
        return f"{self.out}{self.err}[exit {self.status}]"


@pytest.fixture
def cli(capsys, monkeypatch):
    """Runs a command from the project's root, and checks its exit status."""
    monkeypatch.chdir(ROOT)

    def run(*words, stdin="", status=0):
        pipe = io.BytesIO(stdin.encode())
        pipe.name = "<stdin>"
        monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(pipe))
        try:
            code = main([str(word) for word in words])
        except SystemExit as stop:
            code = stop.code
        outcome = Outcome(code, *capsys.readouterr())
        assert outcome.status == status, outcome
        return outcome

    return run
