"""The ``relay_snapshot`` fixture. Every pytest run loads this file, so it imports little."""

from __future__ import annotations

import sys
from typing import Any

import pytest

# In the newest TVM, Object is not written in Python, so only its subclasses can be changed.
_COMPARED = {
    "tvm.runtime.object": "Object",
    "tvm.ir.module": "IRModule",
    "tvm.ir.function": "BaseFunc",
}


def pytest_configure(config: pytest.Config) -> None:
    config.addinivalue_line(
        "markers",
        "relay_snapshot(types, digests, spans, names, hashes, addresses, unused): what is kept",
    )


@pytest.fixture
def relay_snapshot(request: pytest.FixtureRequest) -> Any:
    """``assert ir == relay_snapshot``, for text, a Module, or a TVM module or function."""
    try:
        from relayidx.snapshot import extension

        snapshot = request.getfixturevalue("snapshot")
    except (ImportError, pytest.FixtureLookupError):
        message = 'relay_snapshot needs syrupy; in a clone of relayidx: pip install ".[snapshot]"'
        raise pytest.fail.Exception(message, pytrace=False) from None
    marks = reversed(list(request.node.iter_markers("relay_snapshot")))
    options = {key: value for mark in marks for key, value in mark.kwargs.items()}
    request.addfinalizer(_TvmEquality(type(snapshot)).undo)
    return snapshot.use_extension(extension(**options))


class _TvmEquality:
    """TVM's ``==`` answers False to any foreign object, so Python would never ask the snapshot.

    For one test this makes it defer. It stands in ``sys.meta_path`` only to notice a TVM that the
    test imports later, and finds no module itself.
    """

    def __init__(self, assertion: type) -> None:
        self._assertion = assertion
        self._patches = pytest.MonkeyPatch()
        self._patched: set[str] = set()
        self.find_spec()
        sys.meta_path.insert(0, self)

    def find_spec(self, *_: Any, **__: Any) -> None:
        for module, name in _COMPARED.items():
            if name not in self._patched and (base := getattr(sys.modules.get(module), name, None)):
                self._patched.add(name)
                self._patches.setattr(base, "__eq__", self._deferring(base.__eq__))

    def _deferring(self, equals: Any) -> Any:
        return lambda a, b: NotImplemented if isinstance(b, self._assertion) else equals(a, b)

    def undo(self) -> None:
        if self in sys.meta_path:
            sys.meta_path.remove(self)
        self._patches.undo()
