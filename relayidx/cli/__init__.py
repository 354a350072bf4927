"""The ``relayidx`` command."""

from __future__ import annotations

import atexit
import gc
import io
import os
import sys
from collections.abc import Sequence

from relayidx.cli.arguments import build_parser
from relayidx.errors import RelayIdxError

_BAD_INPUT = 2
_INTERRUPTED = 130
_PIPE_CLOSED = 141


def main(argv: Sequence[str] | None = None) -> int:
    if argv is None:  # The process is ours, and nearly all that it makes stays alive to the end.
        gc.set_threshold(100_000)
        atexit.register(gc.freeze)
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(encoding="utf-8", errors="backslashreplace", newline="\n")
    try:
        words = sys.argv[1:] if argv is None else argv
        options = build_parser(words[0] if words else None).parse_args(words)
        status: int | None = options.handler(options)
        sys.stdout.flush()
    except RelayIdxError as error:
        return _failed(str(error))
    except KeyboardInterrupt:
        return _INTERRUPTED
    except BrokenPipeError:
        _abandon_output()
        return _PIPE_CLOSED
    except OSError as error:
        _abandon_output()
        return _failed(f"{error.filename or 'input or output failed'}: {error.strerror}")
    except MemoryError:
        return _failed("out of memory")
    return status or 0


def _failed(message: str) -> int:
    print(f"error: {message}", file=sys.stderr)
    return _BAD_INPUT


def _abandon_output() -> None:
    """Python would try to flush it again on the way out, and complain."""
    if sys.__stdout__ and sys.stdout is sys.__stdout__:
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.__stdout__.fileno())
