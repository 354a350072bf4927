"""Opening and writing the user's files, with errors that say what is wrong."""

from __future__ import annotations

import io
import os
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from typing import BinaryIO

from relayidx.errors import RelayIdxError

PathLike = str | os.PathLike[str]
_FORMATS = {
    **{f".{each.lower()}": each for each in ("ONNX", "TFLite", "JSON", "HTML", "SVG", "DOT")},
    **{f".{each.lower()}": each for each in ("PNG", "PDF", "CSV", "NPY", "NPZ", "Relay")},
    **dict.fromkeys((".pt", ".pth", ".pt2"), "a PyTorch model"),
    **dict.fromkeys((".tar", ".zip", ".gz"), "an archive"),
    ".so": "a library",
}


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


def require_regular(path: str, why: str) -> None:
    if os.path.exists(path) and not (os.path.isfile(path) or os.path.isdir(path)):
        raise RelayIdxError(f"{path} is a pipe or a device, but {why}; save it to a file first")


def require_no_input(output: str, inputs: Iterable[PathLike]) -> None:
    existing = filter(os.path.exists, inputs)
    if os.path.isfile(output) and any(os.path.samefile(each, output) for each in existing):
        raise RelayIdxError(f"{output} is an input; choose another output file")


def require_ending(output: str, written: str) -> None:
    """Refuse a name that promises another format than the one that is ``written``."""
    promised = _FORMATS.get(os.path.splitext(output)[1].lower(), written)
    if promised != written:
        raise RelayIdxError(f"{output} would hold {written}, not {promised}; choose another name")


def write_atomically(path: PathLike, text: str, *, inputs: Iterable[PathLike] = ()) -> None:
    with replacing(path, inputs) as stream:
        stream.write(text.encode())


@contextmanager
def replacing(path: PathLike, inputs: Iterable[PathLike] = ()) -> Iterator[BinaryIO]:
    """Replace ``path`` whole or not at all, and never when it is one of ``inputs``."""
    name = os.fspath(path)
    is_file = os.path.isfile(name)
    require_no_input(name, inputs)
    try:
        descriptor = _open_as(name)
        if descriptor is None and (is_file or not os.path.exists(name)):
            yield from _draft_of(os.path.realpath(name))
        else:  # A device, a pipe, or a file that the shell is appending to must not be replaced.
            with open(name if descriptor is None else os.dup(descriptor), "wb") as stream:
                yield stream
    except OSError as error:
        raise RelayIdxError(f"cannot write {name}: {error.strerror}") from None


def _open_as(name: str) -> int | None:
    """The descriptor that a name such as /dev/stdout or /dev/fd/3 stands for."""
    folder, last = os.path.split(name)
    if last.isdecimal() and os.path.realpath(folder) == os.path.realpath("/dev/fd"):
        return int(last)
    for descriptor in (1, 2):
        with suppress(OSError):
            if os.path.samestat(os.stat(name), os.fstat(descriptor)):
                return descriptor
    return None


def _draft_of(target: str) -> Iterator[BinaryIO]:
    draft = f"{target}.{os.urandom(4).hex()}.tmp"
    try:
        with open(draft, "xb") as stream:
            yield stream
        if os.path.exists(target):
            os.chmod(draft, os.stat(target).st_mode)
        os.replace(draft, target)
    finally:
        if os.path.exists(draft):
            os.unlink(draft)


def require_new_folder(path: str) -> None:
    if os.path.exists(path) and (not os.path.isdir(path) or os.listdir(path)):
        raise RelayIdxError(f"{path} exists and is not an empty folder; choose another")


@contextmanager
def creating_folder(path: PathLike) -> Iterator[str]:
    """A draft that becomes the folder ``path``, whole or not at all, and never over other files."""
    from shutil import rmtree

    name, target = os.fspath(path), os.path.realpath(path)
    draft = f"{target}.{os.urandom(4).hex()}.tmp"
    try:
        require_new_folder(name)
        os.mkdir(draft)
        yield draft
        os.replace(draft, target)
    except OSError as error:
        raise RelayIdxError(f"cannot write {name}: {error.strerror}") from None
    finally:
        rmtree(draft, ignore_errors=True)
