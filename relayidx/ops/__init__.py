"""What relayidx knows of TVM's operators: one record for each, filed by family.

Nothing here knows of a graph. An operator's attributes default to None unless its record says
otherwise, and its arguments have the names that TVM registers; ``a|b`` is one with two names.
"""

from relayidx.ops import (  # noqa: F401
    convolution,
    detection,
    dynamic,
    elementwise,
    fast_math,
    indexing,
    layers,
    pooling,
    prepacked,
    quantized,
    reductions,
    resampling,
    reshaping,
)

from relayidx.ops import converters  # noqa: F401  # isort: skip  # They need the records.
from relayidx.ops.calls import OpCall, UnknownError
from relayidx.ops.custom import register_op
from relayidx.ops.facts import Fact
from relayidx.ops.registry import (
    OPERATORS,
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

BUILT_IN = frozenset(OPERATORS)  # Those of TVM, before a user registers any.
