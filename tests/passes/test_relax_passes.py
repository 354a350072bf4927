"""Logs and folders of Relax."""

import pytest

import relayidx

T = 'R.Tensor((2, 4), dtype="float32")'


def function(name, params, *lines):
    head = f"def {name}({', '.join(f'{each}: {T}' for each in params.split())}):"
    return ["@R.function", head, *(f"    {line}" for line in lines)]


def kernel(name, value="A[0]"):
    return ["@T.prim_func", f"def {name}(A: T.Buffer(8), B: T.Buffer(8)):", f"    B[0] = {value}"]


def module(*functions):
    lines = "".join(f"    {line}\n" for each in functions for line in each)
    return f"@I.ir_module\nclass Module:\n{lines}"


def main(*lines):
    return function("main", "x", *lines)


def tir(name, operand):
    return f"R.call_tir(cls.{name}, ({operand},), out_ty={T})"


def trace(texts, name, **options):
    return relayidx.trace([relayidx.parse(each) for each in texts], name, **options)


def keys(nodes):
    return [node.key for node in nodes]


KERNELS = kernel("tir_exp"), kernel("relu")
LAYERS = module(
    main("a = R.exp(x)", "b = R.nn.relu(a)", "c = R.exp(b)", "d = R.nn.relu(c)", "return d")
)
LEGAL = module(
    *KERNELS,
    main(
        *(f"d = {tir('tir_exp', 'x')}", f"c = {tir('relu', 'd')}"),
        *(f"b = {tir('tir_exp', 'c')}", f"a = {tir('relu', 'b')}", "return a"),
    ),
)
FUSED = module(
    *KERNELS,
    function("both", "p", f"lv = {tir('tir_exp', 'p')}", f"gv = {tir('relu', 'lv')}", "return gv"),
    main("u = cls.both(x)", "v = cls.both(u)", "return v"),
)
BUILT = module(
    kernel("both"), main(f"v = {tir('both', 'x')}", f"u = {tir('both', 'v')}", "return u")
)
LOWERED = module(
    kernel("both"),
    main('v = R.builtin.alloc_tensor(R.shape([8]), "float32", 0)', "cls.both(x, v)", "return v"),
)
STAGES = [LAYERS, LEGAL, FUSED, BUILT]


@pytest.mark.parametrize(("name", "legal", "built"), ["adv", "bcv", "cbu", "dau"])
def test_a_binding_reaches_its_own_call_of_a_shared_kernel(name, legal, built):
    found = trace(STAGES, name)
    inner = "both:lv" if name in "ac" else "both:gv"
    assert [keys(each.nodes) for each in found] == [[legal], [inner], [built]]
    assert found[-1].summary == "both: became a kernel"


def test_the_call_of_a_shared_function_is_named():
    found = trace(STAGES[:3], "c")
    assert found.report().endswith("it is both:lv, as called by v")
    assert found[-1].summary == "tir_exp: moved into @both, as called by v"
    assert keys(found.calls) == ["v"]


def test_a_kernel_leads_back_to_its_layers():
    assert keys(trace([*STAGES, LOWERED], "u", start=None, back=True).nodes) == ["c", "d"]


@pytest.mark.parametrize(("name", "built"), [("both:lv", ["v", "u"]), ("u", ["v"])])
def test_a_start_in_or_at_a_shared_function(name, built):
    assert keys(trace([FUSED, FUSED, BUILT], name).nodes) == built


def test_it_ends_where_statements_fill_buffers():
    found = trace([BUILT, LOWERED], "u")
    assert found[-1].is_lost and "ends here" in found[-1].summary and not found.nodes
    with pytest.raises(relayidx.RelayIdxError, match="CallTIRRewrite"):
        trace([BUILT, LOWERED], "v", start=-1, back=True)


def test_twins_go_by_their_readers_and_not_by_their_order():
    one, two = (f'R.add(x, metadata["ir.GenericConst"][{k}])' for k in (0, 1))
    a = module(main(f"a = {one}", f"b = {two}", "c = R.subtract(a, b)", "return c"))
    b = module(main(f"a = {one}", f"b = {two}", "c = R.subtract(b, a)", "return c"))
    assert keys(trace([a, b], "a").nodes) == ["b"]


def test_an_alias_and_a_tuple_stand_for_their_values():
    a = module(main("a = R.exp(x)", "t = (x, a)", "b = t[1]", "c = b", "d = R.abs(c)", "return d"))
    b = module(main("e = R.exp(x)", "f = R.abs(e)", "return f"))
    assert [keys(trace([a, b], name).nodes) for name in "abcd"] == [["e"], ["e"], ["e"], ["f"]]


def test_layers_are_found_between_two_rewrites():
    def layers(step):
        lines = [f"a = {step('x')}", "b = R.exp(a)", f"c = {step('b')}", "d = R.exp(c)"]
        return module(main(*lines, f"e = {step('d')}", "return e"))

    texts = layers("R.square({})".format), layers("R.abs(R.negative({}))".format)
    assert [keys(trace(texts, name).nodes) for name in "bd"] == [["b"], ["d"]]


@pytest.mark.parametrize(
    ("old", "new", "summary"),
    [
        ("axis=0", "axis=1", "axis"),
        ("R.const(1.0", "R.const(2.0", "a scalar"),
        ("(b, a)", "(a, a)", "now reads a"),
    ],
)
def test_a_change_of_the_binding_itself(old, new, summary):
    lines = "a = R.exp(x)", "b = R.abs(x)", 'c = R.f((b, a), R.const(1.0, "float32"), axis=0)'
    text = module(main(*lines, "return (c, b)"))
    assert summary in trace([text, text.replace(old, new)], "c")[0].summary


def test_a_module_without_main():
    a = module(*(function(name, "x", "a = R.exp(x)", "return a") for name in ("fill", "decode")))
    assert keys(trace([a, a.replace("a =", "b =").replace("n a", "n b")], "fill:a").nodes) == [
        "fill:b"
    ]


def changed(*texts):
    return relayidx.list_passes([relayidx.parse(each) for each in texts], changed=True).dumps


def test_a_tir_body_is_a_change():
    other = BUILT.replace("= A[0]", "= A[1]")
    assert changed(BUILT, other) and not changed(BUILT, BUILT)
    assert "TIR function was changed" in trace([BUILT, other], "u")[0].summary


def test_blocks_and_names_are_changes():
    block = module(main("with R.dataflow():", "    a = R.exp(x)", "    R.output(a)", "return a"))
    plain = module(main("a = R.exp(x)", "return a"))
    renamed = module(main("b = R.exp(x)", "return b"))
    first, second = changed(block, plain, renamed)
    assert first.totals and second.totals["line"]["changed"] == 2
    assert first.bindings == 1


def test_a_folder(tmp_path):
    empty = "@I.ir_module\nclass Module:\n    pass\n"
    files = {"998_A": LAYERS, "999_B": LAYERS, "1000_Other": empty, "1001_A": LEGAL, "notes": ""}
    for name, text in files.items():
        (tmp_path / f"{name}.py").write_text(text)
    dumps = relayidx.load_all(tmp_path)
    assert [each.title for each in dumps] == ["A", "B", "Other", "A"]
    assert [each.nth for each in relayidx.list_passes(dumps, changed=True).dumps] == [3]
    assert keys(relayidx.trace(dumps, "a").nodes) == ["d"]
    assert dumps[1].name.endswith("999_B.py")
    assert relayidx.load(tmp_path, nth=-1)["d"].op == "call_tir"
    with pytest.raises(relayidx.RelayIdxError, match="holds 4 dumps"):
        relayidx.load(tmp_path)
    (tmp_path / "999_C.py").write_text(LAYERS)
    with pytest.raises(relayidx.RelayIdxError, match="two runs"):
        relayidx.load_all(tmp_path)


def test_a_function_that_loses_its_last_call_is_no_new_entry():
    inner = function("f", "p", "a = R.exp(p)", "return a")
    texts = [module(inner, main(f"u = {call}(x)", "return u")) for call in ("cls.f", "R.abs")]
    assert trace(texts, "f:a", start=-1, back=True)[0].is_lost


def test_an_inner_function_reads_the_values_around_it():
    inner = function("g", "q", "b = R.add(q, a)", "return b")
    nested = module(main("a = R.exp(x)", *inner, "c = g(x)", "return c"))
    flat = module(main("e = R.exp(x)", "f = R.add(x, e)", "return f"))
    assert [keys(trace([nested, flat], name).nodes) for name in "ac"] == [["e"], ["f"]]


def test_an_offloaded_function_becomes_a_packed_call():
    calls = (f'R.call_dps_packed("both", ({each},), out_ty={T})' for each in "xv")
    packed = module(main(*map("{} = {}".format, "vu", calls), "return u"))
    assert keys(trace([FUSED, packed], "v").nodes) == ["u"]


def test_a_function_that_calls_itself():
    loop = function("f", "p", "a = R.exp(p)", "b = cls.f(a)", "return b")
    text = module(loop, main("u = cls.f(x)", "v = R.abs(u)", "return v"))
    assert keys(trace([text, text.replace("v =", "w =").replace("n v", "n w")], "v").nodes) == ["w"]


@pytest.mark.parametrize(("count", "is_lost"), [(3, False), (4, True)])
def test_many_operators_that_become_many_others_are_lost(count, is_lost):
    texts = [
        module(main(f"a = {f'R.{op}(' * count}x{')' * count}", "return a")) for op in ("exp", "abs")
    ]
    assert trace(texts, "a")[0].is_lost == is_lost


def test_work_on_constants_is_not_put_into_its_reader():
    text = module(main('a = R.exp(metadata["ir.GenericConst"][0])', "b = R.add(x, a)", "return b"))
    assert trace([text, BUILT], "a")[0].is_lost and not trace([text, BUILT], "b")[0].is_lost


def test_equal_bindings_are_merged():
    twice = module(main("a = R.exp(x)", "b = R.exp(x)", "c = R.add(a, b)", "return c"))
    once = module(main("e = R.exp(x)", "f = R.add(e, e)", "return f"))
    assert keys(trace([twice, once], "e", start=-1, back=True).nodes) == ["a", "b"]


def test_work_on_constants_alone_is_followed():
    text = module(main('a = R.exp(metadata["ir.GenericConst"][0])', "b = R.add(x, a)", "return b"))
    assert keys(trace([text, text.replace("R.exp", "R.abs")], "a").nodes) == ["a"]
