"""Type inference on whole models. tests/with_tvm/test_operators.py has each rule."""

import re

import numpy as np
import pytest
from support import DATA, PRINTED, each, main, printed, read, truth

import relayidx
from relayidx import RelayIdxError, TensorType

TYPED = [
    p for p in PRINTED if p.parent.name in ("models", "passes", "generated") and "ty=" in read(p)
]


def inferred(body, params, **options):
    return relayidx.infer_types(relayidx.parse(main(body, params)), **options)


@each("path", sorted(DATA.glob("printed/untyped/*.relay")))
def test_untyped_models_get_tvms_types(path):
    module = relayidx.infer_types(relayidx.load(path))
    assert {str(node.index): str(node.type) for node in module} == {
        i: b["type"] for i, b in truth(path)["bindings"].items()
    }


@each("path", TYPED)
def test_no_inferred_type_contradicts_tvm(path):
    typed = relayidx.load(path)
    text = re.sub(r"(?<!\]) /\* ty=[^*]*\*/", "", read(path))  # Weights keep their types.
    bare = relayidx.parse(re.sub(r"(let %\w+): .*? = ", r"\1 = ", text))
    nodes = zip(typed.find(), bare.find(), relayidx.infer_types(bare).find(), strict=True)
    pairs = [
        (ours.type, theirs.type)
        for theirs, given, ours in nodes
        if ours.type and theirs.type and not given.type
    ]
    assert pairs, "nothing was inferred, so nothing was compared"
    assert [ours for ours, _ in pairs] == [theirs for _, theirs in pairs]


def test_the_text_is_tvms_typed_text(cli):
    text = cli("fmt", DATA / "printed/untyped/mobilenet.relay", "--infer").out
    assert text.partition("\n")[2] == printed("models/mobilenet")


def test_lets_tuples_branches_and_calls():
    text = """def @f(%a) { (sum(%a), %a) }
    def @main(%x: Tensor[(2, 3), int8], %c: bool) {
      let %g = fn (%y) { transpose(%y) };
      let %t = @f(%g(%x));
      if (%c) { %t.1 } else { abs(%t.1) }
    }"""
    assert relayidx.infer_types(relayidx.parse(text))["result"].type == TensorType((3, 2), "int8")


def test_weights_need_no_type_where_the_attributes_say_enough():
    module = inferred(
        "nn.dense(nn.batch_flatten(nn.conv2d(%x, %w, channels=4, kernel_size=[3, 3])), %v, units=5)",
        "%x: Tensor[(1, 3, 8, 8), float32], %w, %v",
    )
    assert module["result"].type.shape == (1, 5)


@pytest.mark.parametrize(
    "call",
    [
        "acme.op(%x)",
        "sum(%x, ...)",
        "sum(%x, keepdims=True, ...)",
        "sum(%x, meta[relay.attrs.ReduceAttrs][0])",
        "split(%x, indices_or_sections=meta[runtime.BoxInt][0])",
    ],
)
def test_what_is_not_known_is_not_guessed(call):
    module = inferred(f"%0 = {call};\nabs(%0)", "%x: Tensor[(2, 2), int8]")
    assert (module[0].type, module["result"].type) == (None, None)
    assert "left untyped" in str(module.notes)


@pytest.mark.parametrize(
    ("call", "why"),
    [
        ("add(%0, transpose(%0))", "3 and 2 do not broadcast"),
        ("reshape(%0, newshape=[4, -1])", "6 cannot be divided into 4"),
        ("nn.dense(%0, transpose(%0))", "inner dims are 3 and 2"),
        ("nn.batch_matmul(%0, %0)", "wrong rank"),
        ("sum(%0, axis=[2])", "axis 2 is outside"),
        ('sum(%0, axis="x")', "attributes do not fit"),
        ("%0.1", "has no field 1"),
    ],
)
def test_a_conflict_is_reported_at_its_index(call, why):
    with pytest.raises(RelayIdxError, match=f"type conflict at %1: .*{re.escape(why)}") as caught:
        inferred(f"%0 = exp(%x);\n%1 = {call};\n%1", "%x: Tensor[(2, 3), int8]")
    assert caught.value.line == 3


@pytest.mark.parametrize("dim", ["?", "image:0"])
@pytest.mark.parametrize("folder", ["untyped", "models"])
def test_binding_a_dim_gives_the_static_model(folder, dim):
    module = relayidx.infer_types(
        relayidx.parse(printed(f"{folder}/detector_any_batch")), dims={dim: 1}
    )
    count = (
        3 if folder == "untyped" else 1
    )  # Without the metadata, the split's position is unknown.
    assert module.outputs[:count] == relayidx.parse(printed("models/detector")).outputs[:count]


def test_a_vendor_rule(monkeypatch):
    relayidx.register_op(
        "acme.pack", type=lambda args, attrs: TensorType((*args[0].shape, attrs["lanes"]), "int8")
    )
    assert inferred("abs(acme.pack(%x, lanes=4))", "%x: Tensor[(2), int32]")[
        "result"
    ].type == TensorType((2, 4), "int8")


@pytest.mark.parametrize(
    ("header", "body", "expected"),
    [
        ("v0.0.4", "expand_dims(12, axis=0)", None),
        ("v0.0.4", "add(%long, 1)", "Tensor[(2), int64]"),
        ("v0.0.4", "take(%q, 0, axis=0)", "Tensor[(3, 5), float32]"),
        ("v0.0.4", "expand_dims(12 /* ty=int64 */, axis=0)", "Tensor[(1), int64]"),
        ("", "expand_dims(12, axis=0)", None),
        ("", "(expand_dims(12, axis=0), 1i64).0", "Tensor[(1), int32]"),
        ("", "expand_dims(int64(12), axis=0)", "Tensor[(1), int64]"),
        ("", "expand_dims(9223372036854775807, axis=0)", "Tensor[(1), int64]"),
        ("v0.0.4", "nn.batch_matmul(%q, %q)", "Tensor[(2, 3, 3), float32]"),
        ("", "nn.batch_matmul(%q, %q)", "Tensor[(2, 3, 3), float32]"),
        ("", "nn.batch_matmul(%q, transpose(%q, axes=[0, 2, 1]))", "Tensor[(2, 3, 3), float32]"),
        ("", "nn.batch_matmul(%q, %open)", None),
        (
            "",
            "nn.contrib_dense_pack(sum(%q, axis=[0]), transpose(%q, axes=[0, 2, 1]))",
            "Tensor[(3, 6), float32]",
        ),
    ],
)
def test_text_of_an_old_tvm_gets_the_right_type_or_none(header, body, expected):
    params = "%long: Tensor[(2), int64], %q: Tensor[(2, 3, 5), float32], %open: Tensor[(2, ?, 5), float32]"
    found = relayidx.infer_types(relayidx.parse(f"{header}\n{main(body, params)}"))["result"].type
    assert (found and str(found)) == expected


LOOP = "let %f = fn (%i, %y) { if (less(%i, 3)) { %f(add(%i, 1), GROWN) } else { (%i, %y) } }; %f(0, %x).1"


@pytest.mark.parametrize(
    ("grown", "expected"),
    [
        ("exp(%y)", "Tensor[(2), float32]"),
        ("concatenate((%y, %y))", "Tensor[(?), float32]"),
        ("expand_dims(%y, axis=0)", "None"),
        ("acme.step(%y)", "None"),
    ],
)
def test_a_recursive_loop_gets_the_type_of_all_its_rounds(grown, expected):
    assert (
        str(inferred(LOOP.replace("GROWN", grown), "%x: Tensor[(2), float32]")["result"].type)
        == expected
    )


def test_inferred_types_survive_renumbering():
    module = inferred("%7 = abs(%x); exp(%7)", "%x: Tensor[(2), float32]").renumber()
    assert module[0].type == TensorType((2,), "float32")


@pytest.mark.parametrize("mention", ["type t { tensor0_int64(int64), }", "// T.int64(1)"])
def test_a_mention_of_int64_does_not_make_a_text_old(mention):
    square = "Tensor[(1, 2, 2), float32]"
    text = f"{mention}\n" + main("nn.batch_matmul(%a, %b)", f"%a: {square}, %b: {square}")
    a = np.float32([[[1, 2], [3, 4]]])
    assert (relayidx.evaluate(relayidx.parse(text), {"a": a, "b": a})["result"] == a @ a).all()


def test_an_operator_that_is_registered_later_is_typed():
    module = relayidx.parse("fn (%x: Tensor[(2), int8]) { acme.same(%x) }")
    assert module.outputs[0].shape is None
    relayidx.register_op("acme.same", type=lambda types, _: types[0])
    assert module.outputs[0].shape == (2,)
