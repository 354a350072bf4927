"""Indices and names of TVM's live objects. This package alone needs TVM, in any version or fork."""

from relayidx import RelayIdxError

__all__ = [
    "Miss",
    "Misses",
    "Numbers",
    "Verification",
    "capture",
    "exact_text",
    "fused_text",
    "number",
    "record",
    "register",
    "run",
    "stamp",
    "to_tvm",
    "verify",
    "why_not",
]


class _NeedsTvmError(RelayIdxError, ImportError):
    pass


try:
    import tvm  # noqa: F401
except ImportError as error:
    raise _NeedsTvmError(
        f"relayidx.live needs TVM ({error}). Install your vendor's, or apache-tvm for Relax. "
        "For Relay, build Apache TVM's tag v0.19.0, the last that has it. "
        "The rest of relayidx works from printed text."
    ) from error
else:
    from relayidx.live.numbers import Numbers, number, register, stamp
    from relayidx.live.reading import to_tvm
    from relayidx.live.record import record
    from relayidx.live.run import capture, run
    from relayidx.live.text import exact_text, fused_text
    from relayidx.live.verify import Verification, verify
    from relayidx.live.why_not import Miss, Misses, why_not
