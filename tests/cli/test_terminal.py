"""What the command shows on a terminal, and without TVM."""

import sys

import pytest

from relayidx import RelayIdxError
from relayidx.cli import console


def test_progress_shows_on_a_terminal(capsys, monkeypatch):
    monkeypatch.setattr(console, "_QUIET_SECONDS", 0)
    assert (list(console.progress("tensor")([1, 2])), capsys.readouterr().err) == ([1, 2], "")
    monkeypatch.setattr(sys.stderr, "isatty", lambda: True)
    list(console.progress("tensor")([1, 2]))
    assert "0/2" in capsys.readouterr().err


def test_live_says_what_it_needs(monkeypatch):
    monkeypatch.setitem(sys.modules, "tvm", None)
    monkeypatch.delitem(sys.modules, "relayidx.live", raising=False)
    with pytest.raises(ImportError, match="needs TVM") as caught:
        __import__("relayidx.live")
    assert isinstance(caught.value, RelayIdxError)
