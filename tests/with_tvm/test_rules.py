"""Every type rule against TVM's own inference, with random shapes, layouts and attributes."""

import random
import re

import pytest

import relayidx
from relayidx.ops import RULES, argument_names, default_attrs

tvm = pytest.importorskip("tvm")
relay = pytest.importorskip("tvm.relay")

BUILT_IN = sorted(RULES)
MAKERS = {}


def makes(ops):
    def register(function):
        MAKERS.update(dict.fromkeys(ops.split(), function))
        return function

    return register


class Maker(random.Random):
    """``open_dims`` turns one dim of the first tensor into ``?``."""

    open_dims = False

    def var(self, shape, dtype="float32"):
        shape = list(shape)
        if self.open_dims and shape:
            shape[self.randrange(len(shape))], self.open_dims = relay.Any(), False
        return relay.var("x", shape=shape, dtype=dtype)

    def ints(self, count, low=1, high=5):
        return [self.randint(low, high) for _ in range(count)]

    def shape(self, least=1):
        return self.ints(self.randint(least, 4))

    def axis(self, shape):
        return self.randrange(-len(shape), len(shape))

    def flag(self):
        return self.random() < 0.5

    def thinned(self, shape):
        return [self.choice([1, dim]) for dim in shape][self.randint(0, len(shape)) :]

    def laid_out(self, sizes, layout, dtype="float32"):
        return self.var([sizes[letter] for letter in layout], dtype)


def builder(op):
    found = relay.op if op.startswith(("annotation", "dyn")) else relay
    for part in op.replace("qnn.", "qnn.op.").split("."):
        found = getattr(found, part)
    return found


def quantization(count):
    return [relay.const(value) for _ in range(count) for value in (0.5, 1)]


def spatial(op):
    return "DHW"[-next((n for n in (1, 3) if f"{n}d" in op), 2) :]


@makes(
    """abs acos acosh asin asinh atan atanh ceil copy cos cosh erf exp floor log log10 log2 negative
    ones_like round rsqrt sigmoid sign sin sinh sort sqrt tan tanh trunc zeros_like isfinite isinf
    isnan nn.fast_softmax nn.leaky_relu nn.log_softmax nn.relu nn.softmax nn.batch_flatten argwhere
    annotation.stop_fusion shape_of ndarray_size argsort"""
)
def unary(op, m):
    return builder(op)(m.var(m.shape()))


@makes("fast_erf fast_exp fast_tanh bitwise_not logical_not")
def unary_without_builder(op, m):
    dtype = {"bitwise_not": "int8", "logical_not": "bool"}.get(op, "float32")
    return relay.Call(relay.op.get(op), [m.var(m.shape(), dtype)])


@makes(
    """add bitwise_and bitwise_or bitwise_xor divide floor_divide floor_mod left_shift logical_and
    logical_or logical_xor maximum minimum mod multiply power right_shift subtract trunc_divide
    trunc_mod equal greater greater_equal less less_equal not_equal qnn.add qnn.mul qnn.subtract"""
)
def binary(op, m):
    shape, extra = m.shape(), quantization(3) if "qnn" in op else []
    return builder(op)(m.var(m.thinned(shape), "int8"), m.var(m.thinned(shape), "int8"), *extra)


@makes(
    "qnn.abs qnn.erf qnn.exp qnn.hardswish qnn.log qnn.rsqrt qnn.sigmoid qnn.softmax qnn.sqrt qnn.tanh"
)
def quantized_unary(op, m):
    return builder(op)(m.var(m.shape(), "int8"), *quantization(2))


@makes("all any argmax argmin max mean min prod sum variance")
def reduction(op, m):
    shape = m.shape(2)
    axes = m.choice([None, [m.axis(shape)], [0, -1]])
    data = m.var(shape, "bool" if op in ("all", "any") else "float32")
    return builder(op)(data, axes, keepdims=m.flag(), exclude=bool(axes) and m.flag())


@makes("nn.group_norm nn.instance_norm nn.layer_norm nn.batch_norm nn.bias_add nn.prelu")
def per_channel(op, m):
    shape = m.shape(3)
    axis = m.randrange(1, len(shape))
    count = {"nn.batch_norm": 4, "nn.bias_add": 1, "nn.prelu": 1}.get(op, 2)
    data = m.var(shape)
    weights = [m.var([shape[axis]]) for _ in range(count)]
    made = builder(op)(data, *weights, axis=axis, **({"num_groups": 1} if "group" in op else {}))
    return made.astuple() if op == "nn.batch_norm" else made


def window(op, m):
    letters = spatial(op)
    count = len(letters)
    sizes = {"N": m.randint(1, 3), "C": 4, **dict(zip(letters, m.ints(count, 7, 15), strict=True))}
    layout = m.choice([f"NC{letters}", f"N{letters}C"])
    attrs = {
        "strides": m.ints(count, 1, 3),
        "padding": m.ints(m.choice([count, 2 * count]), 0, 2),
        "dilation": m.ints(count, 1, 2),
    }
    return sizes, layout, attrs


@makes(
    """nn.conv1d nn.conv2d nn.conv3d qnn.conv2d nn.conv1d_transpose nn.conv2d_transpose
    nn.conv3d_transpose qnn.conv2d_transpose"""
)
def convolution(op, m):
    sizes, layout, attrs = window(op, m)
    letters, transposed, quantized = spatial(op), "transpose" in op, "qnn" in op
    kernel = m.ints(len(letters), 1, 3)
    groups = m.choice([1, 2, 4]) if op in ("nn.conv2d", "qnn.conv2d", "nn.conv2d_transpose") else 1
    weight = {"O": 8 // groups, "I": 4} if transposed else {"O": 8, "I": 4 // groups}
    weight.update(zip(letters, kernel, strict=True))
    order = m.choice([f"OI{letters}", f"IO{letters}", f"{letters}IO"])
    if quantized or (transposed and (groups > 1 or "3d" in op)) or m.flag():
        attrs.update(channels=8, kernel_size=kernel)
    if transposed:
        attrs["output_padding"] = m.ints(len(letters), 0, 1)
    dtype = "int8" if quantized else "float32"
    args = [m.laid_out(sizes, layout, dtype), m.laid_out(weight, order, dtype)]
    args += map(relay.const, (1, 1, 0.5, 0.5) if quantized else ())
    out_dtype = "int32" if quantized else m.choice(["", "float16"])
    return builder(op)(
        *args, groups=groups, data_layout=layout, kernel_layout=order, out_dtype=out_dtype, **attrs
    )


@makes("nn.contrib_conv2d_NCHWc nn.contrib_depthwise_conv2d_NCHWc")
def packed_convolution(op, m):
    sizes, _, attrs = window(op, m)
    data = m.var([sizes["N"], 2, sizes["H"], sizes["W"], 4])
    depthwise = "depthwise" in op
    kernel = m.ints(2, 1, 3)
    return builder(op.lower())(
        data, m.var([2, 1 if depthwise else 8, *kernel, 1, 4]), channels=8, kernel_size=kernel, groups=8 if depthwise else 1,
        data_layout="NCHW4c", kernel_layout="OIHW1i4o", out_layout=m.choice(["NCHW4c", "NCHW2c"]), **attrs,
    )  # fmt: skip


@makes(
    "nn.avg_pool1d nn.avg_pool2d nn.avg_pool3d nn.max_pool1d nn.max_pool2d nn.max_pool3d qnn.avg_pool2d"
)
def pooling(op, m):
    sizes, layout, attrs = window(op, m)
    args = [m.laid_out(sizes, layout, "int8"), *(quantization(2) if "qnn" in op else [])]
    return builder(op)(
        *args, pool_size=m.ints(len(spatial(op)), 1, 3), layout=layout, ceil_mode=m.flag(), **attrs
    )


@makes(
    """nn.adaptive_avg_pool1d nn.adaptive_avg_pool2d nn.adaptive_avg_pool3d nn.adaptive_max_pool1d
    nn.adaptive_max_pool2d nn.adaptive_max_pool3d nn.global_avg_pool2d nn.global_max_pool2d
    image.resize1d image.resize2d image.resize3d nn.upsampling nn.upsampling3d nn.depth_to_space
    nn.space_to_depth"""
)
def resizing(op, m):
    sizes, layout, _ = window(op, m)
    count = len(spatial(op))
    if "adaptive" in op:
        args = [m.choice([None, m.ints(1), m.ints(count)])]
    elif "space" in op:
        args, sizes = [2], {**sizes, "H": 2 * sizes["H"], "W": 2 * sizes["W"]}
    elif "upsampling" in op:
        args = [m.choice([1, 1.5, 2, 3]) for _ in range(count)]
    else:
        args = [] if "global" in op else [m.ints(count)]
    return builder(op)(m.laid_out(sizes, layout), *args, layout=layout)


@makes("nn.matmul nn.batch_matmul")
def matmul(op, m):
    (batch, rows, inner, columns), flips = m.ints(4), (m.flag(), m.flag())
    pairs = [
        pair[::-1] if flip else pair
        for pair, flip in zip(([rows, inner], [inner, columns]), flips, strict=True)
    ]
    args = [m.var([m.choice([1, batch]), *pair] if "batch" in op else pair) for pair in pairs]
    return builder(op)(*args, transpose_a=flips[0], transpose_b=flips[1])


def reshape(m, s):
    choices = [
        [-1],
        [0, -1],
        [-2, 1],
        [-3, -2],
        [0, -4, 1, -1, -2],
        [-4, -1, 1, -2],
        s[::-1],
        [1, -1, s[-1]],
    ]
    return relay.reshape(m.var(s), m.choice(choices))


def strided_slice(m, s):
    axes = m.choice([None, m.sample(range(len(s)), 2)])
    count = len(axes or s[: m.randint(1, len(s))])
    sizes = [s[axis] for axis in axes or range(count)]
    if m.flag():
        return relay.strided_slice(
            m.var(s),
            [0] * count,
            [m.choice([-1, n]) for n in sizes],
            [1] * count,
            axes=axes,
            slice_mode="size",
        )
    ranges = [
        m.choice([(0, 99, 2), (-1, -99, -1), (m.randrange(n), n, 1), (-n, 2**31 - 1, 3)])
        for n in sizes
    ]
    return relay.strided_slice(m.var(s), *map(list, zip(*ranges, strict=True)), axes=axes)


def split(m, s):
    axis = m.axis(s)
    s[axis] = 12
    return relay.split(m.var(s), m.choice([2, 3, [5], [1, 7]]), axis).astuple()


def joined(m, s, dtype="float32"):
    axis = m.axis(s)
    shapes = [
        [m.randint(1, 4) if i == axis % len(s) else dim for i, dim in enumerate(s)]
        for _ in range(2)
    ]
    return [m.var(shape, dtype) for shape in shapes], axis


def quantized_concatenate(m, s):
    parts, axis = joined(m, s, "int8")
    scale, zero = quantization(1)
    return relay.qnn.op.concatenate(parts, [scale] * 2, [zero] * 2, scale, zero, axis)


def one(value=1.0):
    return relay.const(value)


def weights_and_scales(m, *shapes):
    return [*(m.var(shape, "int8") for shape in shapes), one(1), one(1), one(), one()]


# Each takes the Maker and a shape of rank 2 or more.
SINGLES = {
    "clip": lambda m, s: relay.clip(m.var(s), 0, 6),
    "fixed_point_multiply": lambda m, s: relay.fixed_point_multiply(m.var(s, "int32"), 5, 1),
    "full_like": lambda m, s: relay.full_like(m.var(s), one()),
    "reverse": lambda m, s: relay.reverse(m.var(s), m.axis(s)),
    "reverse_sequence": lambda m, s: relay.reverse_sequence(m.var(s), m.var(s[:1], "int32")),
    "scatter_elements": lambda m, s: relay.scatter_elements(m.var(s), m.var(s, "int32"), m.var(s)),
    "scatter_nd": lambda m, s: relay.scatter_nd(
        m.var(s), m.var([1, 3], "int32"), m.var([3, *s[1:]])
    ),
    "trilu": lambda m, s: relay.trilu(m.var(s), 0),
    "nn.l2_normalize": lambda m, s: relay.nn.l2_normalize(m.var(s), 0.1, [1]),
    "nn.lrn": lambda m, s: relay.nn.lrn(m.var(s)),
    "nn.dropout": lambda m, s: relay.nn.dropout(m.var(s)).tuple_value,
    "qnn.leaky_relu": lambda m, s: relay.qnn.op.leaky_relu(m.var(s, "int8"), 0.1, *quantization(2)),
    "annotation.compiler_begin": lambda m, s: relay.annotation.compiler_begin(m.var(s), "npu"),
    "annotation.compiler_end": lambda m, s: relay.annotation.compiler_end(m.var(s), "npu"),
    "device_copy": lambda m, s: relay.device_copy(m.var(s), tvm.cpu(0), tvm.cpu(1)),
    "on_device": lambda m, s: relay.annotation.on_device(m.var(s), tvm.cpu()),
    "where": lambda m, s: relay.where(m.var(m.thinned(s), "bool"), m.var(s), m.var(m.thinned(s))),
    "cast": lambda m, s: relay.cast(m.var(s), m.choice(["int8", "float16", "float32", "int32"])),
    "reinterpret": lambda m, s: relay.reinterpret(m.var(s), "int32"),
    "cast_like": lambda m, s: relay.cast_like(m.var(s), m.var([2], "int8")),
    "qnn.quantize": lambda m, s: relay.qnn.op.quantize(
        m.var(s), *quantization(1), out_dtype=m.choice(["int8", "uint8"])
    ),
    "qnn.requantize": lambda m, s: relay.qnn.op.requantize(
        m.var(s, "int32"), *quantization(2), out_dtype=m.choice(["int8", "int32"])
    ),
    "qnn.dequantize": lambda m, s: relay.qnn.op.dequantize(
        m.var(s, "int8"), *quantization(1), out_dtype=m.choice(["float16", "float32"])
    ),
    "cumsum": lambda m, s: relay.cumsum(
        m.var(s), m.choice([None, 0, -1]), m.choice([None, "int32"])
    ),
    "cumprod": lambda m, s: relay.cumprod(m.var(s), m.choice([None, 0, -1]), exclusive=False),
    "topk": lambda m, s: getattr(
        made := relay.topk(
            m.var(s),
            m.randint(0, 1),
            m.axis(s),
            m.choice(["both", "values", "indices"]),
            dtype=m.choice(["int32", "int64"]),
        ),
        "tuple_value",
        made,
    ),
    "layout_transform": lambda m, s: relay.layout_transform(
        m.var([2, 8, *s[:2]]), "NCHW", m.choice(["NHWC", "NCHW4c", "NCHW3c"])
    ),
    "nn.dense": lambda m, s: relay.nn.dense(
        m.var(s), m.var([7, s[-1]]), m.choice([None, 7]), m.choice(["", "float16"])
    ),
    "qnn.dense": lambda m, s: relay.qnn.op.dense(*weights_and_scales(m, s, [7, s[-1]]), units=7),
    "qnn.batch_matmul": lambda m, s: relay.qnn.op.batch_matmul(
        *weights_and_scales(m, [2, *s[:2]], [2, 7, s[1]])
    ),
    "nn.contrib_dense_pack": lambda m, s: relay.nn.contrib_dense_pack(
        m.var(s[:2]), m.var([3, s[1], 4]), "NC4n"
    ),
    "einsum": lambda m, s: relay.einsum(
        [m.var([2, *s[:2]]), m.var([s[1], 7])], m.choice(["bij,jk->bik", "bij,jk->kb"])
    ),
    "nn.pad": lambda m, s: relay.nn.pad(m.var(s), [m.ints(2, 0, 2) for _ in s]),
    "nn.mirror_pad": lambda m, s: relay.nn.mirror_pad(m.var(s), [m.ints(2, 0, 1) for _ in s]),
    "nn.space_to_batch_nd": lambda m, s: relay.nn.space_to_batch_nd(
        m.var([s[0], 3, 6, s[1]]), [2, 3], [[1, 0], [0, 3]]
    ),
    "nn.batch_to_space_nd": lambda m, s: relay.nn.batch_to_space_nd(
        m.var([6 * s[0], 3, 6, s[1]]), [2, 3], [[1, 0], [0, 3]]
    ),
    "reshape": reshape,
    "reshape_like": lambda m, s: relay.reshape_like(
        m.var([3, *s]), m.var([*s[::-1], 9]), lhs_begin=1, rhs_end=len(s)
    ),
    "broadcast_to_like": lambda m, s: relay.broadcast_to_like(m.var(m.thinned(s)), m.var(s)),
    "collapse_sum_like": lambda m, s: relay.collapse_sum_like(m.var(s), m.var(m.thinned(s))),
    "broadcast_to": lambda m, s: relay.broadcast_to(m.var(m.thinned(s)), s),
    "dyn.broadcast_to": lambda m, s: relay.broadcast_to(m.var(s), m.var([4], "int64")),
    "dyn.reshape": lambda m, s: relay.reshape(m.var(s), m.var(m.ints(1), "int64")),
    "transpose": lambda m, s: relay.transpose(
        m.var(s), m.choice([None, m.sample(range(-len(s), 0), len(s))])
    ),
    "squeeze": lambda m, s: relay.squeeze(m.var([*s, 1]), m.choice([None, [-1]])),
    "expand_dims": lambda m, s: relay.expand_dims(m.var(s), m.axis([*s, 1]), m.randint(0, 2)),
    "concatenate": lambda m, s: relay.concatenate(*joined(m, s)),
    "qnn.concatenate": quantized_concatenate,
    "stack": lambda m, s: relay.stack([m.var(s) for _ in range(3)], m.axis([*s, 1])),
    "split": split,
    "tile": lambda m, s: relay.tile(m.var(s), m.shape()),
    "repeat": lambda m, s: relay.repeat(m.var(s), m.randint(1, 3), m.axis(s)),
    "full": lambda m, s: relay.full(one(), s, m.choice(["", "int8"])),
    "ones": lambda m, s: relay.ones(s, "int8"),
    "zeros": lambda m, s: relay.zeros(s, "float32"),
    "arange": lambda m, s: relay.arange(one(1), one(3 * s[0]), one(s[1]), "int32"),
    "one_hot": lambda m, s: relay.one_hot(
        m.var(s, "int32"), one(), one(), m.randint(1, 5), m.randint(-1, len(s)), "float32"
    ),
    "strided_slice": strided_slice,
    "slice_like": lambda m, s: relay.slice_like(
        m.var([9] * len(s)), m.var(s), m.choice([None, [m.axis(s)]])
    ),
    "take": lambda m, s: relay.take(
        m.var(s), m.var([s[0], 3], "int32"), *m.choice([(), (m.axis(s),), (1, 1)])
    ),
    "gather": lambda m, s: relay.gather(m.var(s), 1, m.var([s[0], 7, *s[2:]], "int32")),
    "gather_nd": lambda m, s: relay.gather_nd(
        m.var(s), m.var([1, s[0], 3], "int32"), m.randint(0, 1)
    ),
    "adv_index": lambda m, s: relay.adv_index(
        [m.var(s), m.var([3, 1], "int64"), m.var([4], "int64")]
    ),
}
MAKERS.update({op: lambda op, m: SINGLES[op](m, m.shape(2)) for op in SINGLES})


def both_types(op, seed, open_dims):
    maker = Maker(seed)
    maker.open_dims = open_dims
    module = tvm.IRModule.from_expr(MAKERS[op](op, maker))
    text = module.astext()
    assert f"{op}(" in text or op == "nn.matmul"
    theirs = relayidx.parse(relay.transform.InferType()(module).astext())["result"].type
    return relayidx.infer_types(relayidx.parse(text))["result"].type, theirs, text


@pytest.mark.parametrize("op", BUILT_IN)
def test_rule_gives_tvms_type(op):
    for seed in range(12):
        ours, theirs, text = both_types(op, seed, open_dims=False)
        assert ours is not None
        assert ours == theirs, text.partition("#[metadata]")[0]


NO_OPEN_DIMS = {"arange", "full", "ones", "zeros"}  # They take no tensor that has dims.


@pytest.mark.parametrize("op", BUILT_IN)
def test_open_dims_propagate_as_in_tvm(op):
    compared = 0
    for seed in range(12):
        try:
            ours, theirs, text = both_types(op, seed, open_dims=True)
        except tvm.TVMError:
            continue
        if "?" in text.partition("#[metadata]")[0] and "meta[" not in str(theirs):
            assert ours == theirs, text.partition("#[metadata]")[0]
            compared += 1
    assert bool(compared) == (op not in NO_OPEN_DIMS)


@pytest.mark.parametrize("op", BUILT_IN)
def test_arguments_and_defaults_are_tvms(op):
    made = MAKERS[op](op, Maker(0))
    call = relayidx.parse(tvm.IRModule.from_expr(made).astext())["result"]
    names = argument_names(call.op)
    assert sorted(set(names.values())) == list(range(len(made.args)))
    # For these TVM registers the scales where its calls have the zero points.
    if not re.match(r"qnn\.(conv|dense|batch_matmul)", op):
        registered = [argument.name for argument in made.op.arguments][: len(made.args)]
        assert [names[name] for name in registered] == list(range(len(registered)))
    for key, default in default_attrs(call.op).items():
        if key not in call.attrs:  # TVM prints what differs from its default.
            held = getattr(made.attrs, key)
            assert (list(held) if isinstance(default, list) else held) == default, key


@pytest.mark.parametrize("op", ["qnn.conv2d", "qnn.dense"])
def test_scales_and_zero_points_are_where_tvms_builders_put_them(op):
    given = {
        "input_zero_point": 1,
        "kernel_zero_point": 2,
        "input_scale": 0.25,
        "kernel_scale": 0.5,
    }
    shape, attrs = (
        ([1] * 4, {"kernel_size": (1, 1), "channels": 1})
        if "conv" in op
        else ([1] * 2, {"units": 1})
    )
    data, weight = (relay.var(name, shape=shape, dtype="int8") for name in "xw")
    made = builder(op)(
        data, weight, **{key: relay.const(value) for key, value in given.items()}, **attrs
    )
    call = relayidx.parse(made.astext())["result"]
    assert {key: call.operand(key).value for key in given} == given
