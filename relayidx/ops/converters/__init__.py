"""The ONNX for each operator's call. Each converter becomes a field of that operator's record.

A converter gets the Builder, the call, and the call's operands as ONNX values. Its result is cast
to the call's type. It raises ValueError for what it cannot express, and an attribute that it does
not read must have its default.
"""

from relayidx.ops.converters import (  # noqa: F401
    convolution,
    detection,
    elementwise,
    indexing,
    layers,
    pooling,
    quantized,
    reductions,
    resampling,
    reshaping,
)
