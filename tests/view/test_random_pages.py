"""The pages of random programs, held against the objects that TVM printed them from."""

import random
import re
from collections import Counter

import pytest

tvm = pytest.importorskip("tvm")
live = pytest.importorskip("relayidx.live")
pytestmark = pytest.mark.slow
UNARY, BINARY = ["sin", "cos", "tanh", "abs"], ["add", "multiply"]

# Each node's operator and arguments, and the nodes that clicks on the names of its line choose.
READ = """() => Object.fromEntries(nodes.map((node) => [node.name, {
    op: node.op,
    args: node.args.filter((each) => each.change !== "new").map((each) => each.name),
    clicked: [...document.querySelectorAll(`#line-${node.id} [data-id]`)].map((word) => (word.click(), chosen.name)),
    mark: node.mark?.css,
}]))"""
ASTRAY = """() => nodes.filter((node) => [node.name, `#${node.name}`, `${node.name} =`, fullAddressOf(node)]
    .some((typed) => hitsFor(typed)[0]?.name !== node.name)).map((node) => node.name)"""


def grow(chance, inputs, ops, bind, callees, extra):
    """A chain of calls that also read earlier values. ``extra`` says where a floor is put in."""
    values = [*inputs]
    for _ in range(chance.randint(4, 9)):
        last, other = values[-1], chance.choice(values)
        if extra():
            last = bind(ops.floor(last))
        binary = [getattr(ops, name) for name in BINARY]
        calls = [getattr(ops, name)(last) for name in UNARY]
        calls += [callee(last, other) for callee in (*binary, *callees, *callees)]
        values.append(bind(chance.choice(calls)))
    return values[-1]


def relay_program(chance, extra):
    """A module with a composite that may be called often, and its calls with their arguments."""
    relay = pytest.importorskip("tvm.relay")

    def function(callees):
        inputs = [relay.var(name, shape=(4,)) for name in "xy"]
        return relay.Function(inputs, grow(chance, inputs, relay, lambda e: e, callees, extra))

    composite = function([]).with_attr("Composite", "npu.layer")
    mod = relay.transform.InferType()(tvm.IRModule.from_expr(function([composite])))
    exprs = []
    relay.analysis.post_order_visit(mod["main"], exprs.append)
    return mod, [(each, each) for each in exprs if isinstance(each, relay.Call)]


def relax_program(chance, extra):
    """The same in Relax, where both functions have the same names."""
    relax = pytest.importorskip("tvm.relax")
    tensor = getattr(relax, "TensorStructInfo", None) or relax.TensorType
    builder, callees = relax.BlockBuilder(), []
    for name in ("f", "main"):
        inputs = [relax.Var(each, tensor((4,), "float32")) for each in "xy"]
        with builder.function(name, inputs):
            last = grow(chance, inputs, relax.op, builder.emit, callees, extra)
            callees.append(builder.emit_func_output(last))
    mod = builder.get()
    blocks = [block for each in mod.functions.values() for block in each.body.blocks]
    return mod, [(each.var, each.value) for block in blocks for each in block.bindings]


def facts_of(mod, calls):
    """The operator and the computed arguments of each call that has a name, by that name."""
    numbers = live.number(mod)
    keys = {value: numbers.index_of(value) for value, _ in calls}
    names = {v: f"%{k}" if isinstance(k, int) else k for v, k in keys.items() if k is not None}
    return {
        names[value]: (
            call.op.name.removeprefix("relax.") if isinstance(call.op, tvm.ir.Op) else None,
            {names[each] for each in call.args if each in names},
        )
        for value, call in calls
        if value in names
    }


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize("program", [relay_program, relax_program])
def test_a_page_and_its_diff_say_what_tvm_does(program, seed, page, tmp_path):
    edits = random.Random(seed)
    old = program(random.Random(seed), lambda: False)
    new = program(random.Random(seed), lambda: edits.random() < 0.3)
    (tmp_path / "new").write_text(live.exact_text(new[0]))
    ours, theirs = facts_of(*old), facts_of(*new)
    for options in ([], ["--diff", tmp_path / "new"]):
        tab = page("-", *options, stdin=live.exact_text(old[0]))
        shown = tab.evaluate(READ)
        for name, (op, args) in ours.items():
            assert op in (None, shown[name]["op"])
            assert {*shown[name]["args"]} & ours.keys() == args
            assert {*shown[name]["clicked"]} & ours.keys() == {name, *args}
        assert tab.evaluate(ASTRAY) == []
    floors = {f"new:{name}" for name, (op, _) in theirs.items() if op == "floor"}
    assert {name for name, each in shown.items() if each["mark"] == "added"} == floors
    counts = re.findall(r"(\d+) (added|removed)", tab.inner_text("#legend"))
    assert Counter({word: int(count) for count, word in counts}) == Counter(added=len(floors))
