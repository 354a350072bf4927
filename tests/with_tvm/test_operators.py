"""Every operator's record against TVM, with random shapes, layouts and attributes."""

import os
import re

import numpy as np
import pytest
from makers import MAKERS, Maker, builder, relay, tvm

import relayidx
from relayidx import debug, live
from relayidx.ops import OPERATORS, Fact, run_op

GONE = {"image.resize", "scatter", "scatter_add"}  # TVM 0.19 has these under other names.
BUILT_IN = sorted(op for op, record in OPERATORS.items() if record.function and op not in GONE)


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


NO_OPEN_DIMS = {"arange", "full", "ones", "zeros", "dyn.full", "dyn.ones", "dyn.zeros"}


# TVM's types for its GEMM convolution take an open dim for the wrong axis.
@pytest.mark.parametrize("op", [op for op in BUILT_IN if "gemm" not in op])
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
    names = OPERATORS[call.op].positions
    assert sorted(set(names.values())) == list(range(len(made.args)))
    # For these TVM registers the scales where its calls have the zero points.
    if not re.match(r"qnn\.(con[vt]|dense|batch_matmul)", op):
        registered = [argument.name for argument in made.op.arguments][: len(made.args)]
        assert [names[name] for name in registered] == list(range(len(registered)))
    for key, default in OPERATORS[call.op].defaults.items():
        if key not in call.attrs:  # TVM prints what differs from its default.
            held = getattr(made.attrs, key)
            pairs = (
                zip(held, default, strict=True) if isinstance(default, list) else [(held, default)]
            )
            for theirs, ours in ((getattr(a, "value", a), b) for a, b in pairs):
                assert theirs == (pytest.approx(ours) if isinstance(ours, float) else ours), key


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


@pytest.mark.parametrize("op", BUILT_IN)
def test_every_way_to_print_a_module_gives_one_program(op):
    module = relay.transform.InferType()(tvm.IRModule.from_expr(MAKERS[op](op, Maker(1))))
    exact, *others = map(relayidx.parse, (live.exact_text(module), module.astext(), str(module)))
    for other in others:
        assert not relayidx.diff(other, exact), relayidx.diff(other, exact)
        relayidx.infer_types(other)  # It raises if a written type is not ours.


def by_tvm(module, feed):
    module = relay.transform.InferType()(module)
    kind = "vm" if "?" in module.astext(show_meta_data=False) else "graph"
    # With common subexpressions, this build writes debug information that its LLVM rejects.
    with tvm.transform.PassContext(opt_level=1, config={"tir.disable_cse_tir": True}):
        executor = relay.create_executor(kind, module, tvm.cpu(), "llvm")
        return tensors(executor.evaluate()(*(feed[p.name_hint] for p in module["main"].params)))


def tensors(value):
    return (
        [value.numpy()] if hasattr(value, "numpy") else [t for each in value for t in tensors(each)]
    )


def without_garbage(op, outputs):
    """The last output counts the rows that are written."""
    if op == "unique":
        return [each if at == 2 else each[: outputs[3][0]] for at, each in enumerate(outputs)]
    *tables, counts = outputs
    if "all_class" in op:
        return [tables[0][: counts[0]], counts]
    return [
        *(table[image, :count] for table in tables for image, count in enumerate(counts)),
        counts,
    ]


# TVM has no kernel for these on a CPU, or one that reads out of bounds.
NOT_RUN = {
    "annotation.compiler_begin",
    "annotation.compiler_end",
    "device_copy",
    "on_device",
    "annotation.cast_hint",
    "nn.dropout",
    "vision.yolo_reorg",
    "qnn.contrib_dense_pack",
    "nn.contrib_conv2d_gemm_without_weight_transform",
    "nn.contrib_conv2d_winograd_without_weight_transform",
}


@pytest.mark.slow
@pytest.mark.parametrize("op", [op for op in BUILT_IN if op not in NOT_RUN])
def test_function_gives_tvms_value(op):
    has_choices = OPERATORS[op].defaults or "qnn" in op or "fixed" in op
    for seed in range(int(os.environ.get("RELAYIDX_SEEDS", "4" if has_choices else "1"))):
        maker = Maker(seed)
        maker.is_run = True
        module = tvm.IRModule.from_expr(MAKERS[op](op, maker))
        text = live.exact_text(module)
        theirs, ours = (
            by_tvm(module, maker.feed),
            relayidx.evaluate(relayidx.parse(text), maker.feed).outputs,
        )
        if Fact.LEAVES_GARBAGE in OPERATORS[op].facts:
            theirs, ours = without_garbage(op, theirs), without_garbage(op, ours)
        for mine, wanted in zip(ours, theirs, strict=True):
            where = text.partition("#[metadata]")[0]
            assert (mine.dtype, mine.shape) == (wanted.dtype, wanted.shape), where
            tolerance = {"float16": 3e-2, "float32": 1e-4}.get(wanted.dtype.name, 0)
            np.testing.assert_allclose(mine, wanted, tolerance, tolerance, err_msg=where)


@pytest.mark.parametrize(
    ("old", "attrs", "new", "new_attrs"),
    [
        ("scatter", {"axis": 1}, "scatter_elements", {"axis": 1}),
        ("scatter_add", {"axis": 1}, "scatter_elements", {"axis": 1, "reduction": "add"}),
        ("image.resize", {"size": [5, 7]}, "image.resize2d", {"size": [5, 7], "method": "linear"}),
    ],
)
def test_old_names_are_their_successors(old, attrs, new, new_attrs):
    data = np.arange(12, dtype="float32").reshape(1, 2, 2, 3)
    operands = [data] if "resize" in old else [data, (data % 2).astype("int32"), -data]
    np.testing.assert_array_equal(run_op(old, operands, attrs), run_op(new, operands, new_attrs))


def corner_cases():
    const, qnn, steps = relay.const, relay.qnn.op, np.arange(-128, 128).astype("int8")
    grid, far = np.arange(35, dtype="float32").reshape(1, 1, 5, 7), np.float32([-99, -88, 89, 200])
    return {
        "a scalar's reciprocal": (lambda x: relay.cast(x / const(41.0), "int32"), steps * np.float32(41)),
        "a folded scalar's reciprocal": (lambda x: x / relay.sqrt(const(41.0**2)), grid),
        "quantize at ties": (lambda x: qnn.quantize(x, const(0.026), const(0)), steps * np.float32(0.013)),
        "a window of padding": (lambda x: relay.nn.max_pool2d(x, 2, 2, padding=1, ceil_mode=True), grid.astype("float16")),
        "a mean that wraps": (lambda x: relay.mean(x, 1), np.full((1, 4), 200, "uint8")),
        "requantize of int64": (lambda x: qnn.requantize(x, const(0.5), const(1), const(1.0), const(0), out_dtype="int32"), np.int64([2**33 + 8])),
        "a clip to 24 bits": (lambda x: relay.clip(x, -8388608, 8388607), np.int32([2**30, -(2**30)])),
        "short bounds": (lambda x: relay.strided_slice(x, [3], [0], [-1, -1]), grid[0, 0]),
        "half of five": (lambda x: relay.nn.upsampling(x, *[relay.min(x) + const(0.5)] * 2), grid),
        "fast_exp out of range": (lambda x: relay.Call(relay.op.get("fast_exp"), [x]) > const(0.0), far),
    }  # fmt: skip


@pytest.mark.parametrize("name", corner_cases())
def test_corners_are_tvms_to_the_bit(name):
    make, x = corner_cases()[name]
    module = tvm.IRModule.from_expr(make(relay.var("x", shape=x.shape, dtype=x.dtype.name)))
    (ours,) = relayidx.evaluate(relayidx.parse(live.exact_text(module)), {"x": x}).outputs
    module = relay.transform.FoldConstant()(module)
    np.testing.assert_array_equal(ours, by_tvm(module, {"x": x})[0], strict=True)


def prepacked(method, layout, order, tvm_layout):
    """A plain convolution, and the same after TVM's transform of its weight."""
    maker = Maker(0)
    x = maker.laid_out({"N": 1, "C": 5, "H": 7, "W": 9}, layout)
    w = maker.laid_out({"O": 8, "I": 5, "H": 3, "W": 3}, order)
    attrs = {"padding": 1, "channels": 8, "kernel_size": 3, "data_layout": layout}
    plain = relay.nn.conv2d(x, w, kernel_layout=order, **attrs)
    attrs.update({"tile_size": 4} if method == "winograd" else {}, kernel_size=(3, 3))
    (weight,) = by_tvm(tvm.IRModule.from_expr(tvm_layout(w)), maker.feed)
    convolve = getattr(relay.nn, f"contrib_conv2d_{method}_without_weight_transform")
    return maker.feed, plain, convolve(x, relay.const(weight), kernel_layout=order, **attrs)


def winograd(w):
    return relay.nn.contrib_conv2d_winograd_weight_transform(w, 4)


@pytest.mark.slow
@pytest.mark.parametrize(
    "case",
    [
        ("gemm", "NHWC", "HWIO", lambda w: relay.nn.contrib_conv2d_gemm_weight_transform(w, 16, 4)),
        ("gemm", "NHWC", "HWIO", lambda w: relay.reshape(relay.transpose(w, [3, 0, 1, 2]), [8, -1])),
        ("winograd", "NCHW", "OIHW", lambda w: relay.transpose(winograd(w), [0, 1, 3, 2])),
        ("winograd", "NHWC", "HWIO", lambda w: winograd(relay.transpose(w, [3, 2, 0, 1]))),
        ("winograd", "NCHW", "OIHW", lambda w: relay.transpose(relay.reshape(winograd(w), [6, 6, 2, 4, 5]), [0, 1, 2, 4, 3])),
    ],
    ids=["neon", "sme", "cuda", "auto-scheduler", "arm"],
)  # fmt: skip
def test_a_prepacked_convolution_is_the_plain_one(case):
    feed, plain, packed = prepacked(*case)
    text = live.exact_text(tvm.IRModule.from_expr(packed))
    (ours,) = relayidx.evaluate(relayidx.parse(text), feed).outputs
    np.testing.assert_allclose(ours, by_tvm(tvm.IRModule.from_expr(plain), feed)[0], 1e-4, 1e-4)


def test_yolo_reorg_is_tvms_reference():
    from tvm.topi.testing import reorg_python

    data = np.arange(2 * 8 * 4 * 6, dtype="float32").reshape(2, 8, 4, 6)
    np.testing.assert_array_equal(
        run_op("vision.yolo_reorg", [data], {"stride": 2}), reorg_python(data, 2)
    )


@pytest.mark.parametrize("op", BUILT_IN)
def test_tvm_reads_what_we_write_or_we_say_so(op):
    module = relay.transform.InferType()(tvm.IRModule.from_expr(MAKERS[op](op, Maker(0))))
    printed = relayidx.parse(
        module.astext(show_meta_data=op in ("arange", "device_copy", "on_device"))
    )
    made = debug.extract(printed, "result")
    if any("will reject" in note for note in made.notes):
        with pytest.raises((tvm.TVMError, AttributeError)):
            relay.fromtext(made.text)
    else:
        assert relay.fromtext(made.text)["main"].ret_type == module["main"].ret_type


@pytest.mark.parametrize(
    "op", [op for op in BUILT_IN if "conv" in op or "pool" in op or "dense" in op]
)
def test_a_node_has_every_attribute_that_tvms_call_has(op):
    made = MAKERS[op](op, Maker(0))
    call = relayidx.parse(tvm.IRModule.from_expr(made).astext())["result"]
    for field in tvm.ir.Attrs.list_field_info(made.attrs) if made.attrs is not None else ():
        theirs = getattr(made.attrs, str(field.name))
        theirs = [*map(int, theirs)] if isinstance(theirs, tvm.ir.Array) else theirs
        assert call.attr(str(field.name)) == pytest.approx(getattr(theirs, "value", theirs))
