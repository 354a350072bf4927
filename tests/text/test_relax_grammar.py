"""What the statements, types and names of Relax are read as."""

import math
from textwrap import indent

import pytest

import relayidx
from relayidx import RelayIdxError

T = 'R.Tensor((2, 4), dtype="float32")'


def function(body, params=f"x: {T}", name="main"):
    return f"@R.function\ndef {name}({params}):\n{indent(body, '    ')}\n"


def read(body, **more):
    return relayidx.parse(function(body, **more))


def module(*functions):
    return relayidx.parse("@I.ir_module\nclass Module:\n" + indent("".join(functions), "    "))


@pytest.mark.parametrize(
    ("value", "op", "args"),
    [
        ("R.add(a, a)", "add", ["a", "a"]),
        ("R.concat((a, x, b), axis=0)", "concat", ["a", "b"]),
        ("R.nn.conv2d(data=a, weight=b)", "nn.conv2d", ["a", "b"]),
        (f"R.call_tir(cls.f, (b, a), out_sinfo={T})", "call_tir", ["b", "a"]),
        (f'R.call_dps_packed("f", (a,), out_ty={T})', "call_dps_packed", ["a"]),
        (f'R.call_packed("f", a, R.shape([1]), sinfo_args=({T},))', "call_packed", ["a"]),
        (f"R.match_cast(a, {T})", "match_cast", ["a"]),
        ("a * b", "multiply", ["a", "b"]),
        ("-a", "negative", ["a"]),
        ("a < b", "less", ["a", "b"]),
        ("a", None, ["a"]),
        ("a, b", None, ["a", "b"]),
        ("a[1]", None, ["a"]),
    ],
)
def test_a_binding(value, op, args):
    m = read(f"a = R.abs(x)\nb = R.exp(x)\ny = {value}\nreturn y")
    assert (m["y"].op, m.args_of("y"), m["y"].line, m.notes) == (op, args, 5, [])
    if "R.Tensor" in value:
        assert m["y"].shape == (2, 4)


@pytest.mark.parametrize(
    ("written", "shape", "dtype"),
    [
        ('R.Tensor((), dtype="bool")', (), "bool"),
        ('R.Tensor([2, T.int64(3)], "int8")', (2, 3), "int8"),
        ('R.Tensor(("n", n * 2), dtype="int8")', ("n", "n * 2"), "int8"),
        ('R.Tensor(dtype="int8", ndim=2)', (None, None), "int8"),
        ('R.Tensor(R.shape([5]), "int8")', (5,), "int8"),
        ('R.Tensor((1, ...), "int8")', None, None),
    ],
)
def test_a_type(written, shape, dtype):
    node = read(f"y: {written} = R.odd(x)\nreturn y")["y"]
    assert (node.shape, node.dtype) == (shape, dtype)


def test_attributes_have_one_spelling():
    written = (
        'a=[1, -2], dtype="void", c=T.float32(2), d=R.dtype("int8"), e=T.float32("-inf"), f=True'
    )
    attrs = read(f"y = R.odd(x, {written})\nreturn y")["y"].attrs
    assert dict(attrs) == {
        "a": [1, -2],
        "dtype": None,
        "c": 2,
        "d": "int8",
        "e": -math.inf,
        "f": True,
    }
    assert not attrs.is_partial


@pytest.mark.parametrize(
    ("written", "value", "dtype"),
    [
        ('R.const(2, "float16")', 2, "float16"),
        ("R.const(2)", 2, "int32"),
        ("R.shape([2, -1])", [2, -1], "int64"),
        ("R.prim_value(3)", 3, "int64"),
    ],
)
def test_a_literal(written, value, dtype):
    found = read(f"y = R.odd(x, {written})\nreturn y")["y"].operands[1].value
    assert (found.tolist(), found.dtype) == (value, dtype)


@pytest.mark.parametrize("name", ["lambda", "0_w", "in", "größe"])
def test_a_name_that_python_rejects_or_counts_in_bytes(name):
    m = read(f"{name}: {T} = R.abs(x)\ny = R.add({name}, {name})\nreturn y")
    assert (m.args_of("y"), m[name].text) == ([name, name], f"{name}: {T} = R.abs(x)")


def test_symbols_are_no_bindings():
    for head, declared in (("main[n]", ""), ("main", "n = T.int64()\n")):
        body = f"{declared}y = R.odd(x, n)\nreturn y"
        m = read(body, params='x: R.Tensor((n,), "int8")', name=head)
        assert (m.args_of("y"), m.notes) == ([], [])


def test_keys_tell_namesakes_apart():
    body = "q = R.abs(x)\nq = R.exp(q)\nR.print(q)\nreturn q"
    m = module(function(body), function("q = R.abs(x)\nreturn q", name="f"))
    assert (m.args_of("q:6"), m.users_of("q:6"), m["f:q"].line) == (["q:5"], [":7"], 11)


def test_a_global_that_is_bound_to_a_name_is_not_cut():
    m = module(function("g = cls.main\ny = g(x)\nreturn y"))
    assert not m.notes


BRANCHES = "if x:\n    b = R.abs(x)\nelse:\n    b = R.exp(x)\ny = R.tanh(b)\nreturn y"


def test_branches_bind_one_name():
    m = read(BRANCHES)
    assert (m.args_of("y"), m["b"].kind) == (["b"], "if")


def test_a_cut_branch_gives_no_name_to_the_whole():
    assert read("if x:\n    q = R.abs(x)")["q"].op == "abs"


def test_an_inner_function_may_call_itself():
    inner = function("r = loop(k)\nreturn r", params=f"k: {T}", name="loop")
    m = read(f"{inner}y = loop(x)\nreturn y")
    assert (m.args_of("y"), m["loop:r"].line, m.notes) == ([], 5, [])


@pytest.mark.parametrize(
    ("body", "error"),
    [
        ("y = [R.abs(e) for e in x]", ":3:9: this is Python"),
        ("y = R.abs(x, **more)", ":3:18: this is Python"),
        ("y = R.abs(x) x", ":3:18: this is not Relax"),
        ("return x\ny = R.abs(x)", ":4:5: this stands after"),
        (BRANCHES.replace("b = R.exp", "c = R.exp"), ":3:5: the branches"),
        ("y = " + "R.abs(" * 300 + "x" + ")" * 300, "too (many|deep)"),
        ("y = x" + " + x" * 20_000, "too deep"),
    ],
    ids=range(7),
)
def test_what_is_not_understood_is_an_error_with_its_place(body, error):
    with pytest.raises(RelayIdxError, match=error):
        read(body)


def test_a_function_is_defined_once():
    with pytest.raises(RelayIdxError, match=r":7:5: @main is defined twice"):
        module(function("return x"), function("return x"))


def test_nothing_is_run(tmp_path):
    read(f"y = R.odd(x, a=open({str(tmp_path / 'mark')!r}, 'w'))\nreturn y")
    assert not [*tmp_path.iterdir()]


def test_a_line_names_its_binding_before_what_is_written_in_place():
    m = relayidx.parse("a = R.exp(x)\nb = R.concat((a, a), axis=0)")
    assert m[":2"].key == "b"
