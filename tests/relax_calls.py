"""Calls of every operator in the table of Relax, as one program that is written by hand."""

import numpy as np
from support import ROOT

import relayidx

STORED = ROOT / "tests/data/relax/operators.json"

_SHAPES = {
    "a": (2, 3), "b": (3,), "c": (3, 4), "t": (2, 1, 3), "u": (2, 3, 2), "p": (2, 3),
    "x1": (1, 2, 5), "x2": (1, 2, 5, 4), "x3": (1, 2, 3, 3, 3), "g": (2,), "v": (2,), "g4": (4,),
    "w1": (2, 2, 2), "w2": (2, 2, 3, 2), "w3": (2, 2, 2, 1, 2), "d2": (2, 1, 2, 2),
    "nhwc": (1, 4, 3, 2), "hwio": (2, 1, 2, 3),
    "q": (1, 2, 2, 3), "k": (1, 3, 2, 3), "val": (1, 3, 2, 2), "bias": (1, 2, 2, 3),
}  # fmt: skip
_random = np.random.default_rng(0)
INPUTS = {name: _random.normal(0, 2, shape).astype("float32") for name, shape in _SHAPES.items()}
INPUTS |= {name: np.abs(INPUTS[name]) + 1 for name in ("p", "v")}
INPUTS |= {
    "unit": np.float32([-0.9, 0, 0.4]),
    "odd": np.float32([np.nan, np.inf, -np.inf, 1]),
    "i": np.int32([[7, -7, 0], [-8, 5, 6]]),
    "j": np.int32([2, 3, -4]),
    "at": np.int64([[1, 0, 1]]),
    "n": np.int32([1, 0, 3]),
    "yes": np.array([[True, False, True], [False, False, True]]),
    "no": np.array([True, False, False]),
    "bytes": np.int8([[100, -90], [127, 3]]),
    "zeros": np.int8([3, 100]),
    "places": np.int64([[2, 1], [0, 2]]),
    "begin": np.int64([0, -3]),
    "end": np.int64([2, 9]),
    "step": np.int64([1, 2]),
    "d4": _random.uniform(-1.2, 1.2, (1, 2, 3, 2)).astype("float32"),
}


def _each(names, *operands):
    return [f"{name}({each})" for name in names.split() for each in operands]


_POOLS = (
    "x2, pool_size=[2, 3], strides=[2, 1], padding=[1, 0, 0, 1]",
    "x2, pool_size=2, strides=2, ceil_mode=True",
    "x2, [2, 1], [3, 3], ceil_mode=True",
    "x2, pool_size=[3, 3], strides=[2, 2], padding=[1, 1], count_include_pad=True",
    "x2, pool_size=[2, 2], dilation=[2, 1]",
    "x2, [2, 3], [2, 2], [0, 1, 0, 0], ceil_mode=True, count_include_pad=True",
    'nhwc, (2, 2), layout="NHWC"',
)
_ASYMMETRIC = 'method="nearest_neighbor", coordinate_transformation_mode="asymmetric"'
# These depend on the version, which a text with metadata shows.
BY_VERSION = [
    'quantize(R.const([0.5, 1.5, 2.5]), R.const(1.0), R.const(0, "int8"), 0, "int16")',
    f"image.resize2d(x2, (10, 8), {_ASYMMETRIC})",
    f'image.resize2d(x2, (10, 8), {_ASYMMETRIC}, rounding_method="ceil")',
    'image.resize2d(x2, (2, 2), method="nearest_neighbor")',
]
BOTH = [
    *_each("abs asinh atan ceil cos cosh erf exp floor negative sigmoid sign sin sinh", "a"),
    *_each("tan tanh nn.relu nn.leakyrelu flatten permute_dims zeros_like ones_like", "a"),
    *_each("acos asin atanh", "unit"),
    *_each("acosh log rsqrt sqrt", "p"),
    *_each("abs sign negative bitwise_not ceil", "i"),
    *_each("add subtract multiply divide floor_divide maximum minimum", "a, b", "i, j"),
    *_each("equal not_equal greater greater_equal less less_equal", "i, R.const(5)"),
    *_each("bitwise_and bitwise_or bitwise_xor", "i, j"),
    *_each("left_shift right_shift", "i, n"),
    *_each("logical_and logical_or logical_xor bitwise_and", "yes, no"),
    "logical_not(yes)",
    "power(p, b)",
    "subtract(x2=a, x1=p)",
    "where(no, a, b)",
    *_each("astype", 'a, "int32"', 'i, dtype="float32"', 'i, "bool"'),
    'match_cast(a, R.Tensor((2, 3), "float32"))',
    *_each("clip", "a, -0.5, 1.5", "i, -2, 5", "a, min=0, max=1"),
    "nn.leakyrelu(a, alpha=0.3)",
    *_each("nn.conv1d", "x1, w1", "x1, w1, strides=2, padding=[1, 0], dilation=2"),
    *_each(
        "nn.conv2d",
        "x2, w2",
        "x2, w2, strides=[2, 1], padding=[0, 1, 2, 0], dilation=[1, 2]",
        "x2, d2, (2, 2), 1, groups=2",
        'nhwc, hwio, data_layout="NHWC", kernel_layout="HWIO"',
    ),
    *_each("nn.conv3d", "x3, w3", "x3, w3, strides=[2, 1, 2], padding=[1, 0, 0, 0, 1, 0]"),
    *_each("nn.conv1d_transpose", "x1, w1", "x1, w1, strides=2, padding=[1, 0], output_padding=1"),
    *_each("nn.conv2d_transpose", "x2, w2, [2, 1], [1, 0, 2, 1], output_padding=[1, 0]"),
    "nn.conv2d_transpose(x2, d2, groups=2)",
    *_each("nn.max_pool2d nn.avg_pool2d", *_POOLS),
    *_each("nn.max_pool1d nn.avg_pool1d", "x1, [3], [2], [1, 1], count_include_pad=False"),
    *_each("nn.max_pool3d nn.avg_pool3d", "x3, 2, 2, 1, count_include_pad=True"),
    "nn.adaptive_avg_pool1d(x1, [2])",
    *_each("nn.adaptive_avg_pool2d", "x2, [2, 3]", 'nhwc, 1, layout="NHWC"', "nhwc"),
    *_each("nn.adaptive_avg_pool3d", "x3, 2", "x3, [1, 3, 1]"),
    *_each("matmul", "a, c", "b, c", "a, b", "b, b", "t, c", "u, w1", "a, u", "b, u"),
    'matmul(bytes, bytes, out_dtype="int32")',
    *_each("linear", "t, a", "t, a, g", "a, b", "a, a, bias=g", "a, a, None"),
    *_each("einsum", '(a, c), "ij,jk->ki"', '[u], subscripts="iji->j"'),
    *_each(
        "nn.attention",
        "q, k, val",
        'q, k, val, causal_mask="TopLeft"',
        'q, k, val, scale=T.float32(0.25), causal_mask="BottomRight"',
        "q, k, val, bias",
    ),
    *_each(
        "image.resize2d",
        "x2, (3, 6)",
        'x2, (7, 3), method="nearest_neighbor", rounding_method="floor"',
        'x2, (10, 4), method="nearest_neighbor"',
        "x2, 3",
        'nhwc, R.shape([3, 5]), layout="NHWC", coordinate_transformation_mode="align_corners"',
        'x2, (3, 6), method="cubic", cubic_alpha=-0.6',
    ),
    *_each("nn.layer_norm", "a, b, b, axes=-1", "t, b, b, [2], 0.5", "x1, g, v, axes=[1]"),
    *_each("nn.group_norm", "x2, g, v, 2, 1, [2, 3]", "x1, g, v, 1, 1, axes=[2], epsilon=0.5"),
    *_each("nn.softmax nn.log_softmax", "a", "u, axis=1"),
    *_each("sum prod mean max min", "a", "u, [0, -1], True", "a, axis=1"),
    *_each("sum prod max min", "i, 1", "bytes"),
    *_each("argmax argmin", "a", "u, axis=1", "u, -1, keepdims=True", "a, keepdims=True"),
    *_each("cumsum cumprod", "a", "a, axis=1, exclusive=True", 'i, 0, "float32"'),
    *_each("reshape", "u, (3, 4)", "u, R.shape([4, 1, 3])", "u, [-1, 2]"),
    "permute_dims(u, [1, -1, 0])",
    *_each("expand_dims", "a, 1", "b, axis=[0, 2, 3]", "a, [-1, 0]"),
    *_each("squeeze", "t", "x1, 0", "t, axis=[-2]"),
    *_each("broadcast_to", "b, (2, 3)", "t, R.shape([2, 2, 3])"),
    *_each("concat", "(a, p)", "[a, p, a], axis=-1"),
    *_each("split", "c, 2, 1", "c, [1, 3], axis=-1"),
    *_each(
        "strided_slice",
        "c, [1], [1], [3]",
        "c, axes=[1, 0], begin=[-3, 0], end=[100, 3], strides=[2, 2]",
        "c, [1], [3], [-100], [-1]",
        "c, [1], [100], [0], [-2]",
        "c, [0], [0], [2], assume_inbound=True",
    ),
    *_each("flip", "a, 0", "a, axis=-1"),
    *_each("tile", "a, [2]", "b, [2, 2]"),
    *_each("repeat", "a, 2, 0", "a, 2, axis=-1"),
    *_each("take", "c, at, axis=1", "g4, n", "c, R.const(2), 0"),
    *_each("gather_elements", "a, at", "R.reshape(b, (1, 3)), at, axis=1"),
    *_each("scatter_elements", "a, at, R.reshape(b, (1, 3))"),
    *_each("scatter_elements", 'a, at, R.reshape(b, (1, 3)), axis=1, reduction="add"'),
    *_each("tril triu", "c, 0", "u, -1", "c, 1"),
    *_each("nn.pad", "a, [1, 0, 0, 2]", "b, pad_width=[1, 2], pad_value=1.5"),
    *_each("zeros ones", '(2, 1), "int32"', 'R.shape([3]), dtype="float32"'),
    *_each("full", "(2, 2), R.const(1.5)", '(2,), R.const(1.5), "int32"'),
    *_each("full_like", "a, R.const(1.5)", "i, R.const(2)"),
    *_each("arange", '1, 8, 3, "int64"', '-2, 3, 2, dtype="float32"'),
    *_each("mod floor_mod", "i, j", "a, b"),
    *_each("nn.gelu nn.gelu_tanh nn.silu", "x2"),
    *_each("nn.rms_norm", "a, b", "t, b, 2, 0.5", "x1, R.reshape(x1, (2, 5)), [1, 2]"),
    *_each("round square", "a", "i"),
    *_each("variance std", "a", "u, [0, -1], True", "a, axis=1"),
    *_each("nn.layer_norm", "u, p, a, [0, 1]", "x1, R.squeeze(x1), R.squeeze(x1), [-2, -1], 0.5"),
    *_each("quantize", 'a, R.const(0.02), R.const(3, "int8")', 'u, v, zeros, -1, "uint8"'),
    *_each("dequantize", 'bytes, R.const(0.5), R.const(3, "int8")', "bytes, v, zeros, axis=0"),
    *_each("sort argsort", "c", "c, 0, True"),
    *_each("topk", "c, 2", 'c, 2, 0, "indices", False, "int64"', 'c, ret_type="values"'),
    *_each("gather_nd", "c, places", "x2, R.reshape(R.zeros_like(at), (3, 1))"),
    "gather_nd(u, R.reshape(places, (2, 2, 1)), batch_dims=1)",
    *_each("scatter_nd", "c, places, g", 'c, places, g, "add"', 'c, places, g, reduction="max"'),
    *_each("one_hot", "n, R.prim_value(T.float32(2)), R.prim_value(T.float32(0.5)), 4"),
    "one_hot(j, R.prim_value(5), R.prim_value(0), 3, axis=0)",
    *_each("shape_to_tensor", "R.shape_of(u)", "R.tensor_to_shape(step)"),
    *_each("dynamic_strided_slice", "c, step, end, step", "c, end, begin, R.negative(step)"),
]
NEWEST = [
    "trunc(a)",
    "nn.adaptive_avg_pool3d(x3, [1, 2, 2])",  # The kernel of TVM 0.19 gets this wrong.
    *_each("isfinite isinf isnan", "odd"),
    "split(x1, 2, axis=2)",
    "nn.conv2d_transpose(x2, w2, dilation=2)",
    "nn.prelu(x1, g)",
    "nn.prelu(a, b, axis=1)",
    "nn.batch_flatten(u)",
    "nn.conv3d_transpose(x3, w3, padding=1)",
    "nn.attention_bias(q, k, val, bias)",
    "nn.batch_norm(x1, g, v, g, v, axis=1, epsilon=0.5, training=False)[0]",
    "nn.batch_norm(a, b, b, b, R.abs(b), 1, center=False, scale=False, training=False)[0]",
    "squeeze(t, [0, 1])",
    *_each("stack", "(a, p)", "(a, p), axis=-1"),
    *_each("take", 'c, j, 0, mode="clip"', 'c, j, 0, mode="wrap"'),
    *_each("nn.selu nn.softplus", "x2"),
    "nn.softplus(x2, beta=2.0, threshold=1.5)",
    "nn.softplus(R.const(1.5), threshold=1.5)",
    *_each("index_tensor", "c, [at]", "u, (at, R.reshape(at, (3, 1)))", "x2, (R.const(0), at)"),
    "nn.relu6(R.multiply(a, R.const(9.0)))",
    "nn.dropout(a, 0.3)",
    *_each("nn.pad", *(f'c, [2, 1, 0, 3], "{e}"' for e in ("reflect", "replicate", "circular"))),
    *_each("nn.instance_norm", "x2, g, v, 1, [2, 3]", "nhwc, g, v, 3, [1, 2], 0.5"),
    "nn.instance_norm(u, b, b, channel_axis=1, axes=[0, 2])",
    *_each("nn.batch_norm", "u, b, b, b, b, 1, training=True"),
    "nn.batch_norm(nhwc, g, v, g, v, 3, 0.5, False, False, momentum=0.3, training=True)",
    "nn.batch_norm(x1, g, v, g, v, 1, training=False)",
    "nn.layer_norm(a, a, p, [-2, -1], 0.5)",
    "dynamic_strided_slice(c, begin, end, step)",  # With a negative begin, 0.19 reads out of bounds.
    *_each("meshgrid", "(b, g)", "[b, g, g4]"),
    *_each("image.grid_sample", "x2, d4", 'x2, d4, padding_mode="border", align_corners=True'),
    'image.grid_sample(x2, d4, "bicubic", padding_mode="reflection")',
]
# We give these no value, and at most a type.
WITHOUT_VALUES = [
    "round(R.const(2.5))",  # Versions differ, and nothing shows which one it is.
    "nn.max_pool2d(x2, [2, 2], [2, 2], [1, 1], ceil_mode=True)",
    "nn.layer_norm(a, b, b, [1], center=False)",
    "nn.group_norm(nhwc, g, v, 2, 3, [1, 2])",
    *_each("sum squeeze", "t, axis=[]"),
    "concat((b, b), axis=None)",
    *_each("split", "c, 1", "c, [2, 9], 1"),
    "repeat(a, 2)",
    "gather_elements(c, at, axis=1)",
    "arange(5, 0, -2)",
    'nn.max_pool2d(x2, 2, out_layout="NHWC")',
    'image.resize2d(x2, (2, 2), method="nearest_neighbor")',
    f"image.resize2d(x2, (10, 8), {_ASYMMETRIC})",
    f'image.resize2d(x2, (10, 8), {_ASYMMETRIC}, rounding_method="ceil")',
    'arange(0.5, 4, 1.5, "int32")',
    *_each("variance std", "bytes, 1"),
    'dequantize(bytes, R.const(0.5), R.const(1.5, "float16"))',
    "nn.attention(q, k, val, window_size=1)",
    'zeros_like(a, "int32")',
]


def program(calls):
    params = ", ".join(f'{name}: R.Tensor({x.shape}, "{x.dtype}")' for name, x in INPUTS.items())
    lines = [f"y{at} = R.{call}" for at, call in enumerate(calls)]
    lines.append(f"return ({''.join(f'y{at}, ' for at in range(len(calls)))})")
    return f"@R.function\ndef main({params}):\n" + "".join(f"    {line}\n" for line in lines)


def flat(value):
    """The tensors of a value, of NumPy or of TVM."""
    if hasattr(value, "dtype"):
        return [value.numpy() if hasattr(value, "numpy") else value]
    return [each for field in value for each in flat(field)]


def values_of(text, count):
    """The value of each call, or None."""
    run = relayidx.evaluate(relayidx.parse(text), INPUTS)
    return [run[name] if name in run else None for name in map("y{}".format, range(count))]  # noqa: SIM401


def differences(calls, found, wanted):
    """The calls whose values are not those that are wanted."""

    def agree(ours, theirs):
        is_alike = (ours.shape, ours.dtype) == (theirs.shape, theirs.dtype)
        return is_alike and np.allclose(ours, theirs, 1e-4, 1e-5, equal_nan=True)

    return [
        call
        for call, ours, theirs in zip(calls, found, wanted, strict=True)
        if ours is None or not all(map(agree, flat(ours), flat(theirs)))
    ]
