"""An exported model has the printer's numbers as names, and computes what the text does."""

import numpy as np
import pytest
from exported import assert_same_values, onnx, run_onnx
from support import ROOT, main

import relayidx
from relayidx import RelayIdxError, debug
from relayidx.formats import onnx_export

CNN, PARTITIONED = ROOT / "samples/cnn/model.relay", ROOT / "samples/partitioned.relay"
X = "%x: Tensor[(2, 3), float32]"


def names(values):
    return [each.name for each in values]


def drawn(module):
    run = relayidx.evaluate(module, random=0)
    return {port.name: run[f"%{port.name}"] for port in module.inputs}


@pytest.mark.parametrize("path", [CNN, PARTITIONED])
def test_a_runtimes_tensors_are_a_run_that_check_clears(path):
    module = relayidx.load(path)
    model, inputs = relayidx.to_onnx(module), drawn(module)
    named = {name for node in model.graph.node for name in node.output if name[0] == "%"}
    calls = [node for node in module.typed() if node.kind == "call" and node.dtype]
    assert {str(call) for call in calls} <= named
    model.graph.output.extend(each for each in model.graph.value_info if each.name in named)
    found = debug.check(debug.load_run(module, run_onnx(model, inputs)), inputs)
    assert found.ok
    assert len(found.checked) >= len([call for call in calls if not call.target])


def test_inputs_outputs_and_layers_keep_their_names_and_open_dims():
    module = relayidx.parse(
        """def @main(%input.1: Tensor[(?, 3), float32], %unused: int8, output_tensor_names=["b", "a", "c"]) {
          %0 = abs(%input.1) /* span=act:0:0 */; %1 = exp(%0); (%1, %0, %input.1) }"""
    )
    graph = relayidx.to_onnx(module).graph
    assert (names(graph.input), names(graph.output)) == (["input.1", "unused"], ["b", "a", "c"])
    assert (graph.node[0].name, graph.node[0].output) == ("act", ["%0"])
    assert_same_values(module, {"input.1": np.ones((5, 3), "float32"), "unused": np.int8(0)})


def test_an_outputs_name_is_not_taken_for_an_index():
    module = relayidx.parse(
        main("%0 = abs(%x); %1 = exp(%0); sin(%1)", f'{X}, output_tensor_names=["0"]')
    )
    value = np.ones((2, 3), "float32")
    assert list(debug.load_run(module, {"0": value})) == ["result"]
    assert list(debug.load_run(module, {"0": value, "1": value})) == [0, 1]


@pytest.mark.parametrize(
    ("body", "outputs"),
    [
        ("%0 = abs(%x); exp(%0)", ["result"]),
        ("%0 = abs(%x); (%0, %0)", ["%0", "%0:1"]),
        ("split(%x, indices_or_sections=2)", ["result.0", "result.1"]),
        ("let %a = abs(%x); let %b = exp(%a); (%a, %b)", ["%a", "%b"]),
    ],
)
def test_an_output_without_a_name_has_its_key(body, outputs):
    assert names(relayidx.to_onnx(relayidx.parse(main(body, X))).graph.output) == outputs


def test_a_node_of_a_function_that_is_called_twice_names_no_tensor():
    module = relayidx.parse(main("%1 = fn (%p) { %0 = exp(%p); sin(%0) }; %2 = %1(%x); %1(%2)", X))
    made = {name for node in relayidx.to_onnx(module).graph.node for name in node.output}
    assert {name for name in made if ":" not in name} == {"%2", "result"}
    assert_same_values(module, drawn(module))


def tensor(name, shape, dtype):
    return f"%{name}: Tensor[{shape}, {dtype}]"


IMAGE = (1, 2, 7, 7)
WEIGHTED = 'channels=2, kernel_size=[3, 3], padding=[1, 1], out_dtype="int32"'
ZEROS = '%0 = arange(3, 7, 2, dtype="int32"); '


@pytest.mark.parametrize(
    ("body", "shape", "dtype"),
    [
        (f"nn.conv2d(%x, %w, {WEIGHTED})", IMAGE, "int16"),
        (f"nn.conv2d(%x, %w, {WEIGHTED})", IMAGE, "int8"),
        (f"{ZEROS} qnn.conv2d(%x, %w, 7, %0, 1f, 1f, {WEIGHTED})", IMAGE, "uint8"),
        (f"{ZEROS} qnn.conv2d_transpose(%x, %w, 7, %0, 1f, 1f, strides=[2, 2], {WEIGHTED})", IMAGE, "int8"),
        ('nn.conv2d(%x, %w, out_dtype="float32")', IMAGE, "float16"),
        ("%0 = nn.conv2d(%x, %w); %1 = nn.softmax(%0); nn.global_avg_pool2d(%1)", IMAGE, "float16"),
        ("nn.avg_pool2d(%x, pool_size=[3, 3])", IMAGE, "uint8"),
        ("nn.adaptive_avg_pool2d(%x, output_size=[2, 3])", IMAGE, "int8"),
        ("nn.max_pool2d(%x, pool_size=[2, 2], strides=[2, 2], padding=[1, 1], ceil_mode=True)", IMAGE, "uint8"),
        ("mean(%x, axis=[1])", (4, 5), "int8"),
        ("sum(%x, axis=[1])", (4, 5), "int32"),
        ("sum(%x, axis=[1])", (4, 5), "int64"),
        ("%0 = sign(%x); %1 = multiply(%0, -9223372036854775807i64); floor_divide(%1, 7i64)", (9,), "int64"),
        ("nn.max_pool2d(%x, pool_size=[2, 2], strides=[2, 2], padding=[1, 1], ceil_mode=True)", IMAGE, "float16"),
        ("%0 = abs(%x); (%0, 1f)", (2,), "float32"),
        ("image.resize2d(%x, size=[21, 21])", IMAGE, "uint8"),
        ("clip(%x, a_min=-1e+09f, a_max=9f)", (9,), "int8"),
        ("clip(%x, a_min=1f, a_max=-1f)", (9,), "float32"),
        ("%0 = multiply(%x, 0.5f); round(%0)", (), "float32"),
        ('%0 = arange(-3f, 3f, 1f, dtype="float32"); %1 = add(%0, 0.5f); round(%1)', (), "float32"),
        ('%0 = cast(-7, dtype="int8"); %1 = divide(%x, %0); %2 = mod(%x, %0); %3 = floor_mod(%x, %0); (%1, %2, %3)', (50,), "int8"),
        ("strided_slice(%x, begin=[-9], end=[-20], strides=[-1])", (5,), "float32"),
        ('take(%x, -1, axis=0, mode="clip")', (5,), "float32"),
    ],
)  # fmt: skip
def test_corners(body, shape, dtype):
    module = relayidx.parse(
        main(body, f"{tensor('x', shape, dtype)}, {tensor('w', (2, 2, 3, 3), dtype)}")
    )
    rng, limits = np.random.default_rng(0), np.iinfo(dtype) if "int" in dtype else None
    inputs = {
        name: np.asarray(
            rng.integers(limits.min, limits.max, size) if limits else rng.standard_normal(size),
            dtype,
        )
        for name, size in (("x", shape), ("w", (2, 2, 3, 3)))
    }
    assert_same_values(module, inputs)


def test_one_error_lists_every_obstacle():
    body = """%0 = acme(%x) /* ty=Tensor[(2, 3), float32] */; %1 = nn.relu(%0, slope=2);
        %2 = acme(%1); %3 = cumprod(%2); %4 = if (True) { %3 } else { %x }; abs(%4)"""
    with pytest.raises(RelayIdxError) as raised:
        relayidx.to_onnx(relayidx.parse(main(body, X)))
    assert str(raised.value).splitlines()[1:] == [
        "  %0, %2: there is no converter for acme",
        "  %1: nn.relu: its converter does not handle slope=2",
        "  %3: there is no converter for cumprod",
        "  %4: ONNX export has no `if`",
    ]


@pytest.mark.parametrize(
    ("text", "said"),
    [
        (main("let %f = fn (%y) -> Tensor[(2, 3), float32] { %f(%y) }; %f(%x)", X), "no loops"),
        (main("sqrt(%x)", tensor("x", (2,), "int32")), "ONNX's Sqrt says"),
        (main("abs(%x) /* ty=Tensor[(9), float32] */", X), "type conflict"),
        (main("nn.softmax(%x, ...)", X), "result: the text is cut short"),
        ("abs(%x)", "%x: an input must have the type of a tensor"),
        (main("abs(%x)", tensor("x", (2,), "int3")), "%x: an input must have the type of a tensor"),
        (main("add(%x, meta[relay.Constant][0])", X), r"\[0\]: the text has no array or type"),
        (main("(%x, fn (%y: int8) { %y })", X), "an output must be a tensor"),
        (main("%0 = fn (%f) { %f(%x) }; %1 = %0(%x); %0(%1)", X), "no converter for this call"),
        (main("%0 = abs(%x); nn.softmax(%0, axis=1, ...)", X), "attributes of nn.softmax"),
    ],
)
def test_what_cannot_be_exported_is_named(text, said):
    with pytest.raises(RelayIdxError, match=said):
        relayidx.to_onnx(relayidx.parse(text))


def test_inlining_stops_at_a_limit():
    twice = "".join(f"def @f{n + 1}(%p) {{ @f{n}(@f{n}(%p)) }}\n" for n in range(30))
    with pytest.raises(relayidx.LimitError, match="inlining"):
        relayidx.to_onnx(relayidx.parse("def @f0(%p) { abs(%p) }\n" + twice + main("@f30(%x)", X)))


def test_a_users_converter_must_read_each_attribute():
    relayidx.register_op(
        "acme.scale",
        type=lambda types, attrs: types[0],
        evaluate=lambda arrays, attrs: arrays[0] * attrs["by"],
        onnx=lambda g, operands, attrs: g.Mul(operands[0], attrs["by"]),
    )
    module = relayidx.parse(main("acme.scale(%x, by=3)", X))
    assert_same_values(module, drawn(module))
    with pytest.raises(RelayIdxError, match="does not handle bias=1"):
        relayidx.to_onnx(relayidx.parse(main("acme.scale(%x, by=3, bias=1)", X)))


def test_another_function_for_an_operator_needs_another_converter():
    module = relayidx.parse(main("exp(%x)", X))
    relayidx.register_op("exp", evaluate=lambda arrays, attrs: abs(arrays[0]))
    with pytest.raises(RelayIdxError, match="no converter for exp"):
        relayidx.to_onnx(module)
    relayidx.register_op("exp", onnx="Abs")
    assert_same_values(module, drawn(module))


def test_params_become_constants_and_absent_weights_inputs(cli, tmp_path):
    weight = "meta[relay.Constant][0] /* ty=Tensor[(3), float32] */"
    text = main(f"%0 = multiply(%x, %w); add(%0, {weight})", f"{X}, %w: Tensor[(3), float32]")
    (tmp_path / "m.relay").write_text(text)
    np.savez(tmp_path / "p.npz", w=np.float32([1, 2, 3]))
    done = cli(
        "export", tmp_path / "m.relay", "--params", tmp_path / "p.npz", "-o", tmp_path / "m.onnx"
    )
    graph = onnx.load(tmp_path / "m.onnx").graph
    assert (names(graph.input), names(graph.initializer)) == (
        ["x", "meta[relay.Constant][0]"],
        ["w"],
    )
    assert "1 constant became inputs" in done.err
    with pytest.raises(RelayIdxError, match="no input called v"):
        relayidx.to_onnx(relayidx.parse(text), {"v": np.ones(3)})


def test_a_piece_has_the_names_of_the_whole(cli, tmp_path):
    cli("extract", CNN, 12, "--from", 11, "-o", tmp_path / "piece.onnx")
    whole = relayidx.evaluate(relayidx.load(CNN), random=0)
    values = run_onnx(onnx.load(tmp_path / "piece.onnx"), {"%11": whole[11]})
    np.testing.assert_allclose(values["%12"], whole[12], atol=1e-5)


def test_taps_are_outputs_by_their_indices(cli, tmp_path):
    cli("tap", PARTITIONED, 0, 5, "-o", tmp_path / "tapped.onnx")
    assert names(onnx.load(tmp_path / "tapped.onnx").graph.output) == ["result", "%0", "%5"]


def test_large_weights_go_to_a_file_of_their_own(tmp_path, monkeypatch):
    monkeypatch.setattr(onnx_export, "_LARGEST_FILE", 1000)
    model = relayidx.to_onnx(relayidx.load(CNN))
    before = model.SerializeToString()
    relayidx.save_onnx(model, tmp_path / "m.onnx")
    assert model.SerializeToString() == before
    assert (tmp_path / "m.onnx").stat().st_size < len(before) - 1000
    weights = onnx.load(tmp_path / "m.onnx").graph.initializer
    assert [e.raw_data for e in weights] == [e.raw_data for e in model.graph.initializer]


def test_a_tap_keeps_the_names_of_outputs_and_params_and_repeats_no_output():
    params = f'{X}, %fc.weight: Tensor[(3), float32], output_tensor_names=["b", "a"]'
    module = relayidx.parse(main("%0 = add(%x, %fc.weight); %1 = exp(%0); (%1, %0)", params))
    graph = relayidx.to_onnx(debug.tap(module), {"fc.weight": np.ones(3)}).graph
    assert (names(graph.input), names(graph.output)) == (["x"], ["b", "a", "%0", "%1"])
    plain = relayidx.parse(main("%0 = abs(%x); %1 = exp(%0); (%1, %0)", X))
    assert names(relayidx.to_onnx(debug.tap(plain)).graph.output) == ["%1", "%0"]


def test_an_output_that_cannot_have_its_name_is_noted():
    module = relayidx.parse(main("abs(%x)", f'{X}, output_tensor_names=["x"]'))
    assert relayidx.to_onnx(module).doc_string == "output 0 is called x:1, as x is taken"


def test_a_runtime_may_hand_on_more_bits_than_it_records():
    params = ", ".join(tensor(name, (2000,), "float16") for name in "xyz")
    module = relayidx.parse(main("%0 = multiply(%x, %y); add(%0, %z)", params))
    x, y, z = np.random.default_rng(0).standard_normal((3, 2000)).astype("float16")
    values = {"%0": x * y, "result": (x.astype("float32") * y + z).astype("float16")}
    assert debug.check(debug.load_run(module, values), {"x": x, "y": y, "z": z}).ok


@pytest.mark.parametrize(
    "body",
    [
        "%0 = acme(%x); abs(%x)",
        "let %dead = nn.relu(%x, slope=2); abs(%x)",
        "%0 = add(%x, meta[relay.Constant][0] /* ty=Tensor[(3), float32] */); abs(%x)",
    ],
)
def test_what_the_result_does_not_use_is_left_out(body):
    graph = relayidx.to_onnx(relayidx.parse(main(body, X))).graph
    assert (names(graph.input), names(graph.node)) == (["x"], ["abs"])


def test_a_node_that_two_functions_share_keeps_its_name():
    body = "%1 = fn (%p) { %0 = abs(%x); exp(%0) }; %1(%0)"
    graph = relayidx.to_onnx(relayidx.parse(main(body, X))).graph
    assert [list(node.output) for node in graph.node] == [["%0"], ["result"]]


def test_params_that_the_model_lacks_are_noted():
    module, given = relayidx.parse(main("abs(%x)", X)), {"x": np.ones((2, 3)), "v": np.ones(1)}
    assert relayidx.to_onnx(module, given).doc_string == "the model has no input called v"


def test_a_stored_weight_and_a_lets_value_keep_their_names():
    graph = relayidx.to_onnx(relayidx.load(CNN)).graph
    assert "meta[relay.Constant][0]" in names(graph.initializer)
    body = "let %a = abs(%x); %0 = fn (%p) { let %b = exp(%p); sin(%b) }; %0(%a)"
    graph = relayidx.to_onnx(relayidx.parse(main(body, X))).graph
    assert [node.output[0] for node in graph.node] == ["%a", "Exp:1", "result"]


def test_an_input_that_is_an_output_is_copied():
    graph = relayidx.to_onnx(relayidx.parse(main("%x", f'{X}, output_tensor_names=["x"]'))).graph
    assert [node.op_type for node in graph.node] == ["Identity"]


@pytest.mark.parametrize(
    ("converter", "given", "dims"),
    [
        (lambda g, x: g.Transpose(x), "(2, 3)", None),
        (lambda g, x: g.Flatten(x), "(2)", None),
        (lambda g, x: g.Reshape(x, [2, 3]), "(?, 3)", [2, 3]),
        (lambda g, x: g.Compress(x, np.array([True, True]), axis=0), "(2, 3)", [2, 3]),
        (lambda g, x: g.Squeeze(g.Compress(x, np.array([True, True]), axis=0)), "(2, 3)", [2, 3]),
    ],
)
def test_a_converters_shape_must_agree_with_the_text_and_completes_it(converter, given, dims):
    relayidx.register_op(
        "acme.same",
        type=lambda types, _: types[0],
        onnx=lambda g, operands, _: converter(g, *operands),
    )
    module = relayidx.parse(main("acme.same(%x)", tensor("x", given, "float32")))
    if dims is None:
        with pytest.raises(RelayIdxError, match="ONNX would give it the shape"):
            relayidx.to_onnx(module)
    else:
        (output,) = relayidx.to_onnx(module).graph.output
        assert [dim.dim_value for dim in output.type.tensor_type.shape.dim] == dims


def test_external_weights_start_on_pages(tmp_path, monkeypatch):
    monkeypatch.setattr(onnx_export, "_LARGEST_FILE", 7200)  # The weights alone would just fit.
    weights = [onnx.TensorProto(raw_data=bytes(size)) for size in (1024, 1025, 5000)]
    relayidx.save_onnx(onnx.ModelProto(graph={"initializer": weights}), tmp_path / "m.onnx")
    saved = onnx.load(tmp_path / "m.onnx", load_external_data=False).graph.initializer
    offsets = [{e.key: e.value for e in each.external_data}.get("offset") for each in saved]
    assert offsets == [None, "0", "4096"]


@pytest.mark.parametrize("name", ["Transpose:1", "Transpose:2", "constant:1"])
def test_an_input_may_have_a_name_like_those_that_are_made_up(name):
    body = f'nn.max_pool2d(%{name}, pool_size=[2, 2], layout="NHWC") + 1f'
    module = relayidx.parse(main(body, f"%{name}: Tensor[(1, 4, 4, 2), float32]"))
    assert names(relayidx.to_onnx(module).graph.input) == [name]
    assert_same_values(module, drawn(module))


@pytest.mark.parametrize("count", [33025, 33026])  # The last that fits an int32, and the next.
def test_a_long_sum_of_bytes_does_not_wrap_before_its_int64(count):
    x = np.full((1, count, 1, 1), 255, "uint8")
    text = main('nn.conv2d(%x, %x, out_dtype="int64")', f"%x: Tensor[{x.shape}, uint8]")
    model = relayidx.to_onnx(relayidx.parse(text))
    assert run_onnx(model, {"x": x})["result"].item() == count * 255**2


@pytest.mark.parametrize(
    "first",
    [
        "on_device(%x, virtual_device=VirtualDevice(device_type=1, virtual_device_id=0))",
        "@inner(%x)",
    ],
)
def test_a_piece_for_onnx_needs_nothing_that_only_tvm_needs(first):
    weight = "meta[relay.Constant][3] /* ty=Tensor[(2, 3), float32] */"
    text = f"def @inner({X}) {{ add(%x, {weight}) }}\ndef @main({X}) {{ %0 = {first}; abs(%0) }}"
    module = relayidx.parse(text)
    for cut in (debug.tap, debug.extract):
        with pytest.raises(RelayIdxError, match="TVM"):
            cut(module, [0])
        graph = relayidx.to_onnx(cut(module, [0], tvm=False)).graph
        assert names(graph.output)[-1] == "%0"
        assert names(graph.input) == names(relayidx.to_onnx(module).graph.input)


def test_an_output_keeps_a_name_like_those_that_are_made_up():
    text = f'def @main({X}, output_tensor_names=["Sqrt:1"]) {{ rsqrt(%x) }}'
    assert names(relayidx.to_onnx(relayidx.parse(text)).graph.output) == ["Sqrt:1"]
