"""What relayidx knows of TVM's operators: one record for each, filed by family.

Nothing here knows of a graph. A family's file declares each operator with ``@operator`` on its
NumPy function, and has its converter to ONNX beside that. ``Operator`` says what a record may hold.
The name of a record that only Relax has starts with ``R.``.
"""

from relayidx.ops import (  # noqa: F401
    casts,
    convolution,
    creation,
    detection,
    dynamic,
    elementwise,
    fast_math,
    fixed_point,
    indexing,
    layers,
    matrices,
    padding,
    pooling,
    prepacked,
    quantized,
    reductions,
    relax,
    resampling,
    reshaping,
    slicing,
    suppression,
    warping,
)
from relayidx.ops.calls import OpCall, UnknownError
from relayidx.ops.custom import register_op
from relayidx.ops.registry import (
    OPERATORS,
    Fact,
    Operator,
    facts_of,
    family_of,
    op_call,
    record_of,
    run_op,
)

__all__ = [
    "OPERATORS",
    "Fact",
    "OpCall",
    "Operator",
    "UnknownError",
    "facts_of",
    "family_of",
    "op_call",
    "record_of",
    "register_op",
    "run_op",
]

# Those of Relay, before a user registers any.
BUILT_IN = frozenset(op for op in OPERATORS if not op.startswith("R."))
