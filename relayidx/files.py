"""Opening and writing the user's files, with errors that say what is wrong."""

from __future__ import annotations

import io
import os
from collections.abc import Iterable
from typing import BinaryIO

from relayidx.errors import RelayIdxError

PathLike = str | os.PathLike[str]


def open_binary(path: PathLike) -> BinaryIO:
    name = os.fspath(path)
    if "\n" in name or "\0" in name:
        raise RelayIdxError("expected a path but got text; relayidx.parse() takes text")
    if os.path.isdir(name):
        raise RelayIdxError(f"{name} is a folder, not a file")
    try:
        return open(name, "rb")
    except OSError as error:
        raise RelayIdxError(f"cannot read {name}: {error.strerror}") from None


def seekable(stream: BinaryIO) -> BinaryIO:
    return stream if stream.seekable() else io.BytesIO(stream.read())


def write_atomically(path: PathLike, text: str, *, inputs: Iterable[PathLike] = ()) -> None:
    """Replace ``path`` whole or not at all, and never when it is one of ``inputs``."""
    name = os.fspath(path)
    exists = os.path.exists(name)
    if exists and any(os.path.exists(each) and os.path.samefile(each, name) for each in inputs):
        raise RelayIdxError(f"{name} is an input; choose another output file")
    try:
        if exists and not os.path.isfile(name):  # A device or a pipe must not be replaced.
            with open(name, "wb") as stream:
                stream.write(text.encode())
        else:
            _replace(os.path.realpath(name), text.encode())
    except OSError as error:
        raise RelayIdxError(f"cannot write {name}: {error.strerror}") from None


def _replace(target: str, data: bytes) -> None:
    draft = f"{target}.{os.urandom(4).hex()}.tmp"
    try:
        with open(draft, "xb") as stream:
            stream.write(data)
        if os.path.exists(target):
            os.chmod(draft, os.stat(target).st_mode)
        os.replace(draft, target)
    finally:
        if os.path.exists(draft):
            os.unlink(draft)
