"""The user's own operators, for ``--plugin``."""

from __future__ import annotations

import runpy
import traceback

from relayidx.errors import UserCodeError
from relayidx.files import open_binary


def run_plugin(path: str) -> None:
    open_binary(path).close()
    try:
        runpy.run_path(path)
    except Exception as error:
        while error.__traceback__ and error.__traceback__.tb_frame.f_code.co_filename != path:
            error.__traceback__ = error.__traceback__.tb_next
        raise UserCodeError(f"your plugin {path} raised {error!r}") from error


def explained(error: UserCodeError) -> str:
    """The fault is in the user's code, so its traceback is of use to them."""
    return f"{error}\n{''.join(traceback.format_exception(error.__cause__)).rstrip()}"
