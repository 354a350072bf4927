"""verify on Relax, beside TVM 0.19 and beside the newest release."""

import subprocess
import sys
from importlib import import_module
from types import SimpleNamespace

import numpy as np
import pytest

import relayidx
from relayidx import RelayIdxError

tvm = pytest.importorskip("tvm")
relax = pytest.importorskip("tvm.relax")
live = import_module("relayidx.live")
script_of = import_module("relayidx.live.verify.script").script_of
Disguise = import_module("relayidx.live.verify.disguise").Disguise
transform = relax.transform

IS_OLD = hasattr(relax, "TensorStructInfo")
Tensor = relax.TensorStructInfo if IS_OLD else relax.TensorType
RANDOM = np.random.default_rng(0)
W, V = RANDOM.standard_normal((2, 8, 8), "float32")
X = RANDOM.standard_normal((2, 8), "float32")
newest = pytest.mark.for_tvm(not IS_OLD, reason="TVM 0.19 imports ONNX as Relay")
WRONG_MATMUL = """
import tvm
from tvm import relax

def build(mod):
    def legalize(builder, call):
        is_last = '8, 4' in str(getattr(call.args[1], 'struct_info', None) or call.args[1].ty)
        return builder.call_te(tvm.topi.matmul if not is_last else short, *call.args)

    def short(a, b):
        k = tvm.te.reduce_axis((0, 7), "k")
        return tvm.te.compute((2, 4), lambda i, j: tvm.te.sum(a[i, k] * b[k, j], k))

    return relax.transform.LegalizeOps({"relax.matmul": legalize})(mod)
"""


def chain(*steps, shape=(2, 8), **others):
    """A module in which each step reads the one before. They are printed as lv, lv1 and so on."""
    builder, y = relax.BlockBuilder(), relax.Var("x", Tensor(shape, "float32"))
    weights = [relax.Var(name, Tensor(each, "float32")) for name, each in others.items()]
    with builder.function("main", [y, *weights]):
        with builder.dataflow():
            for step in steps:
                y = builder.emit(step(y, *weights))
            y = builder.emit_output(y)
        builder.emit_func_output(y)
    return builder.get()


def model():
    return chain(
        lambda y: relax.op.matmul(y, relax.const(W)),
        relax.op.tanh,
        lambda y: relax.op.matmul(y, relax.const(V[:, :4].copy())),
        lambda y: relax.op.multiply(y, relax.const(0.7312, "float32")),
    )


def text(*lines, head='x: R.Tensor((2, 8), "float32")'):
    return relayidx.parse(f"@R.function\ndef main({head}):\n    " + "\n    ".join(lines))


def rewriting(name, op, make):
    @relax.expr_functor.mutator
    class Mutator(relax.PyExprMutator):
        def visit_call_(self, call):
            call = self.visit_expr_post_order(call)
            return make(*call.args) if getattr(call.op, "name", "") == op else call

    @tvm.transform.module_pass(opt_level=0, name=name)
    def rewrite(mod, _):
        new = mod.clone()
        new["main"] = Mutator().visit_expr(mod["main"])
        return new

    return rewrite


def own_build(tmp_path):
    (path := tmp_path / "mine.py").write_text(WRONG_MATMUL)
    exec(compile(WRONG_MATMUL, str(path), "exec"), names := {"__name__": "mine"})
    return names["build"]


def fused(mod):
    return relax.get_pipeline("zero")(mod)


def verdict(found):
    return found.stage, found.title, [node.key for node in found.nodes]


# Stages


@pytest.mark.parametrize(
    ("build", "count"), [(None, 4), (fused, 2), (lambda mod: relax.build(mod, "llvm"), 4)]
)
def test_a_right_build_is_cleared_kernel_by_kernel(build, count):
    found = live.verify(model(), build=build)
    assert (found.status, found.left_out) == ("ok", []), found.report()
    assert f"the kernels: checked {count + 1} of {count + 1}" in found.report()
    assert not any("only by the values after" in note for note in found.notes)


def test_a_wrong_pass_is_named_unless_it_is_allowed():
    broken = rewriting("Broken", "relax.tanh", relax.op.sigmoid)
    assert verdict(live.verify(model(), build=broken)) == ("pass", "Broken", ["lv1"])
    assert live.verify(model(), build=broken, allow="Broken").status == "ok"


def test_a_wrong_kernel_is_traced_to_its_binding(tmp_path):
    build = own_build(tmp_path)
    found = live.verify(model(), build=build)
    assert verdict(found) == ("kernel", None, ["lv2"])
    assert "LegalizeOps" in found.report()
    found = live.verify(model(), build=lambda mod: fused(build(mod)))
    assert found.stage == "kernel"
    assert "lv2" in verdict(found)[2]
    assert "lv" not in verdict(found)[2]


def test_a_kernel_whose_error_does_not_reach_the_outputs_is_found(tmp_path):
    mod = chain(
        lambda y: relax.op.matmul(y, relax.const(V[:, :4].copy())),
        lambda y: relax.op.maximum(y, relax.const(1e3, "float32")),
    )
    assert verdict(live.verify(mod, build=own_build(tmp_path))) == ("kernel", None, ["lv"])


def tuning(tmp_path):
    """A pass that puts a wrong kernel in the place of the second matmul's."""
    functions = own_build(tmp_path)(model()).functions
    (wrong,) = (f for name, f in functions.items() if name.name_hint == "short")

    @tvm.transform.module_pass(opt_level=0, name="Tune")
    def tune(mod, _):
        new = mod.clone()
        attrs = mod["matmul1"].attrs
        has_symbol = attrs and "global_symbol" in attrs
        new["matmul1"] = wrong.with_attr("global_symbol", "matmul1") if has_symbol else wrong
        return new

    return tune


def test_a_pass_that_spoils_a_kernel_is_found_by_building_dumps(tmp_path):
    passes = tvm.transform.Sequential([transform.LegalizeOps(), tuning(tmp_path)])
    assert verdict(live.verify(model(), build=passes)) == ("pass", "Tune", ["lv2"])


def test_a_fault_after_the_last_pass_of_tvm_is_found(tmp_path):
    passes = tvm.transform.Sequential([relax.get_pipeline("default_build"), tuning(tmp_path)])
    found = live.verify(model(), build=lambda mod: relax.build(mod, "llvm", None, passes))
    assert (found.stage, verdict(found)[2]) == ("pass", ["lv2"])
    assert found.title in ("Tune", None)  # TVM cannot read all that it prints this late.
    assert "Tune" in found.report()


def test_an_executable_of_another_model_is_found():
    other = relax.build(rewriting("Other", "relax.tanh", relax.op.sigmoid)(model()), "llvm")
    assert live.verify(model(), build=lambda _: other).stage == "kernel"


def test_roundings_that_add_up_accuse_nobody():
    big = relax.const(np.full((8, 8), 1e4, "float32") + W)
    mod = chain(lambda y: relax.op.matmul(y, big), relax.op.sin, lambda y: relax.op.matmul(y, big))
    assert live.verify(mod).status == "ok"


@pytest.mark.for_tvm(IS_OLD, reason="later versions have the attribute `training`")
def test_a_batch_norm_that_is_built_for_training_is_found():
    parts = [relax.const(each) for each in RANDOM.uniform(0.5, 2, (4, 3)).astype("float32")]
    mod = chain(
        relax.op.tanh,
        lambda y: relax.op.nn.batch_norm(y, *parts, axis=1),
        lambda y: y[0],
        relax.op.nn.relu,
        shape=(2, 3, 4, 4),
    )
    assert verdict(live.verify(mod)) == ("kernel", None, ["lv1"])
    assert live.verify(mod, build=transform.DecomposeOpsForInference()).status == "ok"


def test_a_crash_has_its_pass_and_its_binding():
    crashing = rewriting("Mine", "relax.tanh", lambda _: 1 / 0)
    assert verdict(live.verify(model(), build=crashing)) == ("crash", "Mine", ["lv1"])


@pytest.mark.parametrize(
    ("build", "message"),
    [(lambda _: 1 / 0, "your build failed at"), (lambda _: 3, "what relax.build returns")],
)
def test_a_slip_in_the_users_build_is_an_error(build, message):
    with pytest.raises(RelayIdxError, match=message):
        live.verify(model(), build=build)


def test_an_opaque_call_is_said():
    summed = transform.LegalizeOps()(chain(relax.op.sum))
    found = live.verify(summed)
    assert (found.status, "opaque" in found.report()) == ("unknown", True)


def test_what_a_kernel_makes_of_a_nan_is_neither_cleared_nor_accused():
    given = {"x": np.where(np.eye(2, 8), np.nan, X)}
    assert live.verify(text("y = R.exp(x)", "return y"), given).status == "ok"
    found = live.verify(text("y = R.min(x, axis=[0])", "return y"), given)
    assert (found.status, "NaN" in found.report()) == ("unknown", True)
    assert any(note.startswith("left out 2 elements") for note in found.notes)
    if not IS_OLD:  # There, LLVM refuses this kernel.
        assert live.verify(text("y = R.argmin(x, axis=0)", "return y"), given).stage is None


def test_a_mask_of_infinities_leaves_no_doubt():
    mask = relax.const(np.where(np.tri(2, 8), 0, -np.inf).astype("float32"))
    assert live.verify(chain(lambda y: y + mask, relax.op.nn.softmax)).status == "ok"


def test_no_pass_is_accused_for_an_index_out_of_range():
    head = 'x: R.Tensor((2, 8), "float32"), i: R.Tensor((2,), "int64")'
    mine = text("y = R.take(x, i, axis=1)", "return y", head=head)
    other = rewriting("Other", "relax.take", lambda x, i: relax.op.take(-x, i, axis=1))
    assert live.verify(mine, {"i": np.int64([0, 8])}, build=other).status == "unknown"


@pytest.mark.parametrize("result", ["y", "(y,)", "x, (y, R.tanh(y))"])
def test_a_kernel_in_a_branch_is_judged_by_the_outputs(result):
    lines = ["if R.const(True):", "    y = R.sum(x)", "else:", "    y = R.max(x)"]
    found = live.verify(text(*lines, f"return {result}"))
    assert found.status == "ok"
    assert any("only by the values after" in note for note in found.notes)


def test_params_become_constants():
    def build(mod):
        assert len(mod["main"].params) == 1
        return rewriting("Broken", "relax.tanh", relax.op.sigmoid)(mod)

    mod = chain(relax.op.matmul, lambda y, _: relax.op.tanh(y), w=(8, 8))
    for params in ({"w": W}, {"main": [W]}):
        found = live.verify(mod, {"x": X}, params=params, build=build)
        assert (verdict(found), found.notes) == (("pass", "Broken", ["lv1"]), [])


def test_open_dims_are_tried_both_ways():
    n = (tvm.tir if IS_OLD else tvm.tirx).Var("n", "int64")
    mod = chain(lambda y: relax.op.matmul(y, relax.const(W)), relax.op.tanh, shape=(n, 8))
    found = live.verify(relayidx.parse(mod.script(show_meta=True)))
    assert found.status == "ok"
    assert "with x [2, 8]" in found.report()
    assert "with its dims open" in found.report()
    assert "with x [5, 8]" in (report := live.verify(mod, dims={"n": 5}).report())
    assert "open" not in report


def test_inputs_go_by_their_hints_too():
    mod = chain(lambda y, a, b: y - (a - b), **{"a.b": (2, 8), "a_b": (2, 8)})
    given = {"x": X, "a.b": W[:2], "a_b": V[:2]}
    assert live.verify(mod, given, reference={"gv": X - W[:2] + V[:2]}).status == "ok"


def test_a_reference_goes_by_printed_name():
    found = live.verify(model(), {"x": X}, reference={"lv": X @ W, "lv1": np.sin(X @ W)})
    assert verdict(found) == ("import", None, ["lv1"])


def test_a_device_may_forgive_a_binding(tmp_path):
    device = relayidx.debug.Device(tolerances={"lv2": {"atol": 100}})
    assert live.verify(model(), build=own_build(tmp_path), device=device).status == "ok"


# Texts


def test_a_text_is_answered_by_its_own_names():
    mine = text("sum = R.tanh(R.exp(x))", "lambda = R.add(sum, x)", "return lambda")
    found = live.verify(mine, build=rewriting("Broken", "relax.add", relax.op.subtract))
    assert verdict(found) == ("pass", "Broken", ["lambda"])


@pytest.mark.parametrize(
    "python",
    [
        "R.Tensor((2, 8), dtype=str.lower(PATH))",
        "R.Tensor((2, 8), dtype=R.__name__)",
        "R.Tensor((2, __builtins__))",
        "R.Tensor([n for n in (2, 8)])",
        "R.Tensor((lambda: (2, 8))())",
        "R.Tensor((2, T.meta_var(8)))",
        "R.Tensor((2, R.emit_te(PATH)))",
        "R.Tensor((2, T.entry.parse(PATH)))",
        "R.Tensor((2, 'x' + 'y'))",
        "R.Tensor((2, 'PATH.upper()'))",
    ],
)
def test_a_text_with_other_python_is_refused(python):
    with pytest.raises(RelayIdxError, match="is not plain TVMScript"):
        live.verify(text("return x", head=f"x: {python.replace('PATH', 'x')}"))


def test_a_class_cannot_pass_for_a_namespace():
    kernel = "@T.prim_func\n    def f():\n        T.meta_var(0)\n        class T: pass"
    main = "@R.function\n    def main(x: R.Tensor((2,), 'float32')):\n        return x"
    with pytest.raises(RelayIdxError, match="is not plain TVMScript"):
        script_of(relayidx.parse(f"@I.ir_module\nclass Module:\n    {kernel}\n    {main}"))


def test_a_string_may_have_brackets_if_it_calls_only_tvmscript():
    mine = text("return x", head='x: R.Tensor(("n", "T.max(n, 2)"), "float32")')
    assert "T.max(n, 2)" in script_of(mine).text


def test_a_printed_index_map_is_accepted():
    mod = chain(lambda y: relax.op.layout_transform(y, lambda i, j: (j // 4, i, j % 4)))
    assert "lambda" in mod.script()
    assert script_of(relayidx.parse(mod.script())).live().script() == mod.script()


def test_a_text_cannot_call_pythons_own_functions(tmp_path):
    mine = text(f"y = R.nn.softmax(x, axis=open({str(tmp_path / 'made')!r}, 'w'))", "return y")
    with pytest.raises(RelayIdxError, match=r":3:.*is not plain TVMScript"):
        live.verify(mine)
    assert not (tmp_path / "made").exists()


def test_a_file_of_python_is_verified_and_not_run(tmp_path, capsys):
    mod = chain(lambda y: relax.op.maximum(y, relax.const(-np.inf, "float32")))
    written = mod.script().replace("@I.", "@tvm.script.")
    (path := tmp_path / "m.py").write_text(f"import tvm\nraise SystemExit(7)\n{written}")
    assert import_module("relayidx.cli").main(["verify", str(path)]) == 0
    assert "no stage is wrong" in capsys.readouterr().out


def test_a_text_needs_its_weights():
    with pytest.raises(RelayIdxError, match="show_meta=True"):
        live.verify(relayidx.parse(model().script()))


def test_a_weight_that_the_metadata_lacks_is_named():
    written = model().script(show_meta=True).replace('"][1]', '"][9]')
    with pytest.raises(RelayIdxError, match=r"has no array for .*\[9\]"):
        script_of(relayidx.parse(written))


def test_a_text_of_the_other_version_gets_no_verdict():
    other = "training=False" if IS_OLD else "momentum=0.1"
    head = 'x: R.Tensor((2, 8), "float32"), g: R.Tensor((8,), "float32")'
    mine = text(f"y = R.nn.batch_norm(x, g, g, g, g, axis=1, {other})", "return y[0]", head=head)
    with pytest.raises(RelayIdxError, match=r"TVM cannot read|the TVM that printed it"):
        live.verify(mine)


# Reports


def test_a_report_reproduces_without_the_users_data(tmp_path):
    """A note would say if its script, which is run once, did not fail for the fault."""
    found = live.verify(model(), {"x": X}, build=own_build(tmp_path))
    notes = found.save(folder := tmp_path / "report")
    assert notes == ["the model was not reduced, as that is only for Relay"]
    assert notes[0] in (folder / "report.txt").read_text()
    weight = relayidx.load(folder / "model.py")["lv"].operands[1].value
    assert not np.isin(weight, W).any()
    assert not np.isin(np.load(folder / "inputs.npz")["x"], X).any()
    for secret in ("0.731", str(tmp_path)):
        assert not any(secret.encode() in each.read_bytes() for each in folder.iterdir())
    (folder / "own_build.py").write_text("def build(mod):\n    return mod")
    assert subprocess.run([sys.executable, "reproduce.py"], cwd=folder, check=False).returncode == 0
    found.save(real := tmp_path / "real", real_data=True)
    assert np.array_equal(relayidx.load(real / "model.py")["lv"].operands[1].value, W)


def test_inputs_of_every_kind_reach_the_build_and_the_script(tmp_path):
    fields = 'R.Tensor((2, 8), "bfloat16"), R.Tensor((8, 4), "float32")'
    head = f'p: R.Tuple({fields}), s: R.Shape([4, 4]), k: R.Prim("int64")'
    mine = text('a = R.astype(p[0], "float32")', "y = R.matmul(a, p[1])", "return y, s", head=head)
    assert "no value can be made up for s" in live.verify(mine).notes[-1]
    found = live.verify(mine, {"s": np.array([4, 4]), "k": 3}, build=own_build(tmp_path))
    assert verdict(found) == ("kernel", None, ["y"])
    assert found.save(tmp_path / "report")[1:] == []


def test_the_integers_of_a_kernel_are_disguised_but_not_its_indices():
    mod = chain(
        lambda y: relax.op.astype(y, "int32") + relax.const(987654, "int32"),
        lambda y: relax.op.concat([y, y], axis=1),
        shape=(2, 123),
    )
    script = script_of(relayidx.parse(transform.LegalizeOps()(mod).script()))
    assert script.changed(Disguise()).text == script.text.replace("987654", "900000") != script.text


def test_the_constants_that_decide_a_shape_are_not_disguised():
    ends = [relax.const(np.int64(each), "int64") for each in ([0, 11], [2, 97], [1, 1])]
    mod = chain(
        lambda y: y + relax.op.arange(0.0, 30.75, 0.25, "float32"),
        lambda y: relax.op.dynamic_strided_slice(y, *ends),
        shape=(2, 123),
    )
    script = script_of(relayidx.parse(mod.script(show_meta=True)))
    disguised = script.changed(Disguise()).live()
    assert disguised.script(show_meta=True) == script.live().script(show_meta=True)


# ONNX


def onnx_model(tmp_path, batch="2"):
    onnx = pytest.importorskip("onnx")
    made = onnx.parser.parse_model(f"""<ir_version: 8, opset_import: ["": 17]>
        g (float[{batch}, 8] "in.1") => (float[{batch}, 8] y) {{
            a = MatMul("in.1", w)  b = Sigmoid(a)  y = Relu(b)
        }}""")  # fmt: skip
    made.graph.initializer.append(onnx.numpy_helper.from_array(W, "w"))
    onnx.save(made, tmp_path / "m.onnx")
    return tmp_path / "m.onnx"


def with_sigmoid(monkeypatch, make):
    importer = import_module("tvm.relax.frontend.onnx.onnx_frontend").Sigmoid
    convert = classmethod(lambda _, builder, inputs, *rest: make(inputs[0]))
    monkeypatch.setattr(importer, "_impl_v13", convert, raising=False)


def test_the_users_own_import_is_verified_and_its_weights_stay_secret(tmp_path, monkeypatch):
    mapping = SimpleNamespace(TENSOR_TYPE_TO_NP_TYPE={1: X.dtype})  # TVM 0.19 needs it.
    monkeypatch.setitem(sys.modules, "onnx.mapping", mapping)
    onnx, importer = pytest.importorskip("onnx"), import_module("tvm.relax.frontend.onnx")
    mod = importer.from_onnx(onnx.load(onnx_model(tmp_path)), keep_params_in_input=True)
    bare, params = relax.frontend.detach_params(mod)
    reference = {"output_0": 1 / (1 + np.exp(-X @ W))}
    assert live.verify(bare, {"in_1": X}, params=params, reference=reference).status == "ok"
    found = live.verify(mod, build=rewriting("Broken", "relax.sigmoid", relax.op.tanh))
    found.save(tmp_path / "report")
    (held,) = script_of(relayidx.load(tmp_path / "report/model.py")).weights.values()
    assert not np.isin(held, W).any()


@newest
def test_onnx_is_imported_as_relax(tmp_path):
    found = live.verify(onnx_model(tmp_path, "N"), {"in.1": X})
    assert (found.status, found.notes) == ("ok", [])
    assert "open, the import: checked 4 of 4" in found.report()


@newest
@pytest.mark.parametrize(
    ("make", "op"), [(relax.op.tanh, "tanh"), (relax.op.permute_dims, "permute_dims")]
)
def test_a_wrong_import_has_its_node_and_its_binding(tmp_path, monkeypatch, make, op):
    with_sigmoid(monkeypatch, make)
    found = live.verify(onnx_model(tmp_path))
    assert (verdict(found), found.nodes[0].op) == (("import", None, ["lv1"]), op)
    assert "Sigmoid_0 (Sigmoid)" in found.report()
    notes = found.save(folder := tmp_path / "report")
    assert "does not show the fault" in notes[0]  # Only this process has the wrong importer.
    assert [e.op_type for e in import_module("onnx").load(folder / "reduced.onnx").graph.node] == ["Sigmoid"]  # fmt: skip


@newest
def test_an_importer_that_raises_has_its_node(tmp_path, monkeypatch):
    with_sigmoid(monkeypatch, lambda _: 1 / 0)
    found = live.verify(onnx_model(tmp_path))
    assert "failed at the node Sigmoid_0" in found.report()


@pytest.mark.slow
@pytest.mark.parametrize("result", ["x", "(x, x)", 'R.const(2.0, "float32")'])
def test_a_model_that_computes_nothing_needs_no_kernel(result):
    found = live.verify(text(f"return {result}"))
    assert (found.status, found.covered[-1]) == ("ok", "the kernels: the model needs none")
