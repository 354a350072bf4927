"""The graph as Nodes: operands, uses, functions and sources."""

import copy
import pickle

import numpy as np
import pytest
from support import DATA, PRINTED, ROOT, YOLO, each, main, printed, truth

import relayidx
from relayidx import Function, RelayIdxError


def keys(nodes):
    return [node.key for node in nodes]


@each("path", PRINTED)
def test_laws_that_every_node_obeys(path):
    module = relayidx.load(path)
    for index, facts in truth(path)["bindings"].items():
        assert [operand.index for operand in module[index].operands] == facts["operands"]
    order = {node: position for position, node in enumerate(module.walk())}
    assert len(order) == len(list(module.walk()))
    assert {*module, *module.functions.values()} <= order.keys()
    uses = {(node, *use) for node in order for use in node.uses if use.position is not None}
    assert uses == {(o, node, at) for node in order for at, o in enumerate(node.operands)}
    assert all(order[operand] < order[user] for operand, user, _ in uses)
    assert all(node.uses for node in module), "TVM prints no dead code"
    calls = [call for node in order if isinstance(node, Function) for call in node.calls]
    assert sorted(calls, key=order.get) == [node for node in order if node.kind == "call"]
    for node in order:
        assert node.source.source is node.source
        assert node.target is None or node in node.target.callers


def test_a_partition_down_to_its_scales():
    module = relayidx.load(ROOT / "samples/partitioned.relay")
    (call,) = module.partitions()
    partition = call.target
    assert (call.symbol, partition.compiler, partition.callers) == (
        "tvmgen_default_npu_main_0",
        "npu",
        [call],
    )
    assert [inner.target.composite for inner in partition.calls] == ["npu.dense"] * 2
    first, second = (inner.target for inner in partition.calls)
    dense, bias_add, requantize = second.calls
    assert (requantize, requantize.index, requantize.parent) == (second.result, None, second)
    assert (second.parent, partition.parent) == (partition, None)
    assert dense.operand("data").source is first.result
    assert first.calls[0].operand("data").source is call.operands[0]
    assert call.source is requantize
    assert requantize.operand("output_scale").value == np.float32(0.5)
    assert bias_add.operand("bias").source.value.shape == (4,)


def test_every_kind_of_use():
    module = relayidx.parse(
        main(
            "%0 = fn (%p) { %p };\n%1 = %0(%x);\nlet %a = %1;\n%2 = add(%1, %1);\nif (%2) { %a } else { %1 }"
        )
    )

    def uses(node):
        return [(use.user.key, use.position) for use in node.uses]

    assert uses(module[0]) == [(1, None)]
    assert uses(module[1]) == [("%a", None), (2, 0), (2, 1), ("result", None)]
    assert uses(module["result"]) == [("@main", None)]
    assert (module[1].users, module.main.uses) == ([2], [])
    then, otherwise = module["result"].scopes
    assert (then.result.name, then.result.source.name, otherwise.result) == ("a", "x", module[1])
    assert [keys(let) for let in module.main.scopes[0].lets] == [["%a", 1]]


def test_a_weight_is_one_node_and_a_scalar_is_one_for_each_use():
    weight = "meta[relay.Constant][0] /* ty=Tensor[(2), int8] */"
    module = relayidx.parse(f"%0 = f({weight}, 0);\ng(%0, {weight}, 0)")
    (weight, zero), (_, again, other) = module[0].operands, module["result"].operands
    assert weight is again is module["meta[relay.Constant][0]"]
    assert (keys(use.user for use in weight.uses), weight.type.shape, weight.value) == (
        [0, "result"],
        (2,),
        None,
    )
    assert (zero is other, zero.kind, zero.index, zero.value, zero.parent) == (
        False,
        "constant",
        None,
        0,
        module.main,
    )


def test_a_global_is_its_function():
    module = relayidx.parse(
        "def @f(%a) { exp(%a) }\n" + main("%0 = (%x,);\n%1 = call_lowered(@f, %0);\n@prim(%1)")
    )
    f = module.functions["@f"]
    assert (module[1].operands[0], module[1].target, f.callers) == (f, f, [module[1]])
    assert (f.params[0].source.name, module[1].source, module[1].operand("a").name) == (
        "x",
        f.result,
        "x",
    )
    assert (module["result"].target, module["result"].symbol) == (None, "prim")


@pytest.mark.parametrize(
    ("body", "source"),
    [
        ("%0 = exp(%x); %1 = (%x, %0); let %t = %1; %2 = (%t,); %3 = %2.0; %3.1", 0),
        ("%0 = fn (%p) { %1 = exp(%p); (%p, %1) }; %2 = %0(%x); %2.0", "%x"),
        ("%0 = split(%x, n=2); %0.1", "result"),
        ("let %f = fn (%p) { exp(%p) }; %f(%x)", "result of %f"),
        ("let %f = fn (%p) { exp(%p) }; %0 = %f(%x); %f(%0)", "result"),
        ("let %f = fn (%p) { exp(%p) }; %0 = @map(%f, %x); %f(%0)", "result"),
        ("let %f = fn (%p) { %f(%p) }; %f(%x)", "result"),
        ("%0 = (..., %x); %0.1", "result"),
        ("let %a = exp(%x); let %a-malformed-ir = log(%x); %a", "%a"),
    ],
)
def test_source(body, source):
    node = relayidx.parse(main(body)).main.result.source
    assert (node.key, node.name) == (source, source[1:] if str(source)[0] == "%" else None)


def test_bare_text_has_a_main_function():
    for name in ("models/qnn_free_vars", "models/qnn_function"):
        module = relayidx.parse(printed(name))
        assert [param.name for param in module.main.params] == ["x", "w", "b"]
        assert {node.parent for node in module} == {module.main}
        assert module.functions == {}


def test_what_is_cut_has_no_operands_or_positions():
    module = relayidx.parse("%2 = add(%1, ..., %0);\n%3 = exp(%1);")
    hidden = module[3].operands[0]
    assert (hidden.index, hidden.kind) == (1, "missing")
    assert [use.position for node in module[2].dependencies[::2] for use in node.uses] == [
        0,
        0,
        None,
    ]
    for node, why in ((module[2], "cut short"), (hidden, "does not show")):
        with pytest.raises(RelayIdxError, match=why):
            _ = node.operands


def test_an_operand_of_another_name_lists_the_names():
    module = relayidx.parse("%0 = add(%x, %y); acme.op(%0)")
    with pytest.raises(RelayIdxError, match="no operand `data`; it has lhs, rhs"):
        module[0].operand("data")
    with pytest.raises(RelayIdxError, match="names are not known"):
        module["result"].operand("data")


def test_a_partition_is_found_by_its_symbol():
    module = relayidx.parse(
        main(
            '%0 = fn (%p, Compiler="npu", global_symbol="npu_2") { abs(%p) };\n%1 = %0(%x);\nlog(%1)'
        )
    )
    assert module.calls_to("npu_2") == module.find(op="npu_*") == module.partitions() == [module[1]]


def test_partitions_are_in_the_order_of_execution():
    module = relayidx.parse(
        'def @a(%p, Compiler="npu") { %p }\ndef @host(%q) { @a(%q) }\ndef @z(%r, Compiler="npu") { %r }\n'
        + main("%0 = @z(%x);\n@host(%0)")
    )
    assert [call.symbol for call in module.partitions()] == ["z", "a"]


def test_a_global_counts_as_an_inline_function_does_if_asked():
    body = "(%p) { %0 = exp(%p); abs(%0) }"
    inline = relayidx.parse(main(f"%1 = log(%x); let %f = fn {body}; %2 = %f(%1); abs(%2)"))
    outlined = relayidx.parse(f"def @f{body}\n" + main("%1 = log(%x); %2 = @f(%1); abs(%2)"))
    assert inline.ancestors_of(2) == outlined.ancestors_of(2, through_globals=True) == [0, 1]
    assert inline.descendants_of(0) == outlined.descendants_of(0, through_globals=True) == [2]
    assert (outlined.ancestors_of(2), outlined.descendants_of(0)) == ([1], [])


@pytest.mark.parametrize("copied", [copy.deepcopy, lambda thing: pickle.loads(pickle.dumps(thing))])
def test_a_copy_keeps_notes_lines_weights_and_nodes(copied):
    for path in (YOLO, DATA / "pasted/mail-quoted-wrapped.txt", ROOT / "samples/cnn/model.relay"):
        module = relayidx.load(path)
        again, nodes = copied((module, list(module)))
        assert (again.astext(), again.notes, nodes) == (module.astext(), module.notes, list(again))
        assert [node.line for node in again] == [node.line for node in module]
