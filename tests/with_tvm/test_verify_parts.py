"""The decisions of verify, one small function at a time and without a build."""

import os
import signal
import time
from importlib import import_module
from types import SimpleNamespace

import numpy as np
import pytest
from support import main

import relayidx
from relayidx import RelayIdxError

tvm = pytest.importorskip("tvm")
relay = pytest.importorskip("tvm.relay")
verify, bug_report, build, findings, isolation, reproduction, stages, subjects = (
    import_module(f"relayidx.live.verify{name}")
    for name in ("", ".bug_report", ".build", ".findings", ".isolation", ".reproduction", ".stages", ".subjects")
)  # fmt: skip
Crash, Finding, Record = isolation.Crash, findings.Finding, findings.Record

X = "%x: Tensor[(2), float32]"
MODEL = relayidx.parse(main("%0 = exp(%x); %1 = abs(%0); tanh(%1)", X)).typed()
ONES = np.ones(2, "float32")


class InProcess:
    """An Isolation that does not fork."""

    def __call__(self, doing, job):
        try:
            return job()
        except Exception as error:
            return isolation.crash_of(error, [])

    def announce(self, doing):
        pass


def trial(own_build=None):
    return stages.Trial(
        build.Recipe("llvm", 3, own_build), [], relayidx.debug.Device(), InProcess()
    )


# Crashes


@pytest.mark.parametrize(
    ("job", "message"),
    [
        (lambda: os._exit(0), "the process was ended with status 0"),
        (lambda: os.kill(os.getpid(), signal.SIGTERM), "the process was ended by SIGTERM"),
        (lambda: {}["k"], "KeyError: 'k'"),
    ],
)
def test_a_job_that_fails_gives_a_crash(job, message):
    assert isolation.Isolation()("working", job).message == message


def test_a_job_may_outlast_a_tick_but_not_the_timeout(monkeypatch):
    monkeypatch.setattr(isolation, "_TICK", 0.005)
    assert isolation.Isolation()("working", lambda: time.sleep(0.03) or 7) == 7
    assert isolation.Isolation(0.01)("working", lambda: time.sleep(60)).is_hang
    with pytest.raises(RelayIdxError, match="more than 0"):
        isolation.Isolation(0)


def test_a_process_that_was_killed_from_outside_is_no_fault_of_tvm():
    with pytest.raises(RelayIdxError, match="killed from outside"):
        isolation.ended_by(-signal.SIGKILL)


@pytest.mark.parametrize(
    ("error", "said"),
    [
        (SystemExit(), "your build exited: 0"),
        (ValueError("TypeError: bad\nStack trace:"), "TypeError: bad"),
        (ValueError("see the diagnostic"), "a type is wrong."),
    ],
)
def test_what_an_exception_says(error, said):
    found = isolation.crash_of(error, ["a type is wrong."])
    assert getattr(found, "message", str(found)) == said


@pytest.mark.parametrize(
    ("file", "kind", "line"),
    [
        ("mine.py", ValueError, "mine.py, line 1"),
        ("mine.py", tvm.TVMError, None),
        ("lower.cc", ValueError, None),
        (tvm.__file__, ValueError, None),
    ],
    ids=["user", "error of TVM", "C++", "Python of TVM"],
)
def test_whose_line_raised(file, kind, line):
    with pytest.raises(kind) as caught:
        exec(compile("raise kind('no')", file, "exec"), {"kind": kind})
    assert isolation.crash_of(caught.value, []).users_line == line


def test_tvms_diagnostics_are_the_message():
    wrong = relay.var("a", shape=(2,)) + relay.var("b", shape=(3,))
    crash = isolation.Isolation()("typing", lambda: relay.transform.InferType()(tvm.IRModule.from_expr(wrong)))  # fmt: skip
    assert "Incompatible broadcast" in crash.message


# Stages


@pytest.mark.parametrize(
    ("failure", "headline", "note"),
    [
        (Crash("gone", "SIGSEGV"), "TVM crashed while the model ran: gone", None),
        (Crash("late", is_hang=True), "TVM hung while the model ran: late", None),
        (Crash("gone", "SIGILL"), None, "the kernels have instructions that this processor lacks"),
        ("there is no cuda(0)", None, "there is no cuda(0)"),
    ],
)
def test_a_run_that_this_machine_cannot_do_is_no_fault(failure, headline, note):
    found = stages._at_run_time(failure, {}, record := Record())
    assert (found and found.headline, next(iter(record.notes), None)) == (headline, note)


def test_a_failed_build_is_tvms_fault_unless_the_users_code_is_to_blame():
    def broken(mod):
        raise ValueError("always")

    def failed(own_build, crash):
        return trial(own_build)._in_the_build(crash, [], Record())

    assert failed(None, Crash("no")).headline == "TVM crashed in the build: no"
    assert failed(broken, Crash("only here")).stage == "crash"
    assert failed(broken, Crash("late", is_hang=True)) is None
    with pytest.raises(RelayIdxError, match="fails on any model"):
        failed(broken, Crash("ValueError: always"))


def tried(own_build, draws=1):
    """The finding and the record for MODEL, with a build that stops short of compiling."""
    mod = relay.fromtext('#[version = "0.0.5"]\n' + MODEL.astext())
    inputs, record = [{"%x": ONES * n} for n in range(draws)], Record()
    return trial(own_build)(MODEL, lambda: mod, inputs, record), record


def test_a_crash_inside_a_pass_is_laid_at_that_pass_even_in_the_users_build():
    @tvm.transform.module_pass(opt_level=0, name="Mine")
    def crashing(mod, context):
        raise ValueError("no")

    found, _ = tried(crashing)
    assert (found.title, [*found.inputs]) == ("Mine", ["%x"])
    assert found.headline.startswith("TVM crashed in Mine: ")


def test_a_type_error_is_laid_at_the_pass_that_made_it():
    @tvm.transform.module_pass(opt_level=0, name="Mine")
    def spoiling(mod, context):
        return tvm.IRModule.from_expr(relay.var("a", shape=(2,)) + relay.var("b", shape=(3,)))

    found, _ = tried(spoiling)
    assert found.headline.startswith("TVM crashed in InferType, on the work of Mine: ")


def test_the_passes_are_judged_even_if_the_build_does_not_load():
    found, record = tried(lambda _: SimpleNamespace(get_graph_json=lambda: int("no")), draws=2)
    assert (found, record.left_out) == (None, ["the kernels were not run"])
    assert [line.partition(":")[0] for line in record.covered] == ["the passes"]


@pytest.mark.slow
@pytest.mark.parametrize("result", ["%x", "2f", "add(1f, 2f)"])
def test_a_model_that_computes_nothing_when_it_runs_needs_no_kernel(result):
    found = verify.verify(relayidx.parse(main(result, X)))
    assert (found.status, found.covered[-1]) == ("ok", "the kernels: the model needs none")


def test_a_crash_after_the_build_is_one_at_run_time():
    found, _ = tried(lambda _: SimpleNamespace(get_graph_json=lambda: {}["gone"]))
    assert found.headline == "TVM crashed while the model ran: KeyError: 'gone'"


def test_a_build_must_return_a_module_or_a_library():
    mod, library = tvm.IRModule.from_expr(relay.const(1)), SimpleNamespace(get_graph_json=None)
    assert trial(lambda _: library).recipe.built(mod) is library
    with pytest.raises(RelayIdxError, match="build returned a NoneType"):
        trial(lambda _: None).recipe.built(mod)


@pytest.mark.parametrize(
    ("finding", "fatal", "is_undefined"),
    [
        (Finding("kernel", "", nodes=[MODEL[0]]), [0], True),
        (Finding("kernel", "", nodes=[MODEL[0]]), [1], False),
        (Finding("pass", "", nodes=[MODEL[0]]), [0], False),
        (Finding("crash", "", is_at_run_time=True), [1], True),
        (Finding("crash", "", is_at_run_time=True), [], False),
    ],
)
def test_inputs_excuse_only_what_they_make_undefined(finding, fatal, is_undefined):
    draw = SimpleNamespace(fatal={MODEL[each]: "divides by zero" for each in fatal})
    assert verify._is_undefined(finding, draw) == is_undefined


@pytest.fixture
def faulty(monkeypatch):
    """Verifies a text for which every build has a wrong first call, and none is made."""

    def wrong(self, model, live, draws, record):
        return Finding("kernel", "wrong: very", nodes=model.main.calls[:1], inputs=draws[0])

    monkeypatch.setattr(stages.Trial, "__call__", wrong)
    monkeypatch.setattr(isolation.Isolation, "__call__", InProcess.__call__)
    return lambda text, **settings: verify.verify(relayidx.parse(text), **settings)


def test_a_fault_is_told_in_the_users_numbers(faulty):
    found = faulty(main("%7 = exp(%x); abs(%7)", X))
    assert (found.stage, [node.key for node in found.nodes]) == ("kernel", [7])


@pytest.mark.parametrize(
    ("settings", "is_private"),
    [({}, False), ({"inputs": {"x": ONES}}, True), ({"params": {"x": ONES}}, True)],
)
def test_the_users_data_is_disguised_unless_they_allow_it(
    settings, is_private, faulty, monkeypatch
):
    monkeypatch.setattr(verify, "write_report", lambda *_, disguise: disguise)
    found = faulty(main("exp(%x)", X), **settings)
    assert (found.save("out"), found.save("out", real_data=True)) == (is_private, False)


def test_a_fault_that_the_inputs_explain_is_not_reported(faulty, monkeypatch):
    monkeypatch.setattr(verify, "_is_undefined", lambda *_: True)
    assert faulty(main("exp(%x)", X)).stage is None


def test_a_wrong_import_comes_before_any_other_stage(faulty):
    text = main("exp(%x)", X)
    assert faulty(text, reference={"x": ONES, "result": ONES}).stage == "import"
    assert faulty(text, reference={"x": ONES, "result": np.exp(ONES)}).stage == "kernel"


def test_one_allowed_pass_needs_no_list(faulty):
    assert faulty(main("exp(%x)", X), allow="FuseOps")._reproduction.trial.allow == ["FuseOps"]


def test_a_constant_is_the_users_data_too(faulty):
    assert faulty(main("add(%x, 1.5f)", X))._has_own_data


def test_open_dims_are_tried_fixed_and_open_unless_sizes_are_given(faulty):
    text = main("exp(%x)", "%x: Tensor[(?), float32]")
    fixed, opened = faulty(text).report().splitlines()[-2:]
    assert (fixed.startswith("with "), opened) == (True, "with its dims open: wrong")
    assert "dims open" not in faulty(text, dims={"x:0": 3}).report()


@pytest.mark.parametrize(
    ("record", "status", "last"),
    [
        (Record(["held"]), "ok", "no stage is wrong"),
        (Record(["held"], ["%3"]), "ok", "no stage is wrong, but not all was judged: %3"),
        (Record(["held"], ["the kernels"], lacks_a_stage=True), "unknown", "the kernels"),
    ],
)
def test_ok_needs_every_stage(record, status, last):
    found = verify.concluded(record)
    assert (found.status, found.report().endswith(last)) == (status, True)
    line = verify._outcome(subjects.Subject(None, {}, how="so"), None, record)
    assert line == ("so: no stage is wrong" if found.ok else "so: no fault was found")


# Reproductions


def reproduced(finding, shows=lambda model: model.find(op="abs")):
    """The reproduction of a fault in MODEL, which a candidate has at the nodes that it ``shows``."""

    def judge(model, live, draws, record):
        nodes = shows(model)
        return Finding(finding.stage, "again", finding.title, nodes) if nodes else None

    judge.recipe, judge.isolated = trial().recipe, lambda *_: (1, "AssertionError")
    return reproduction.RelayReproduction(MODEL, finding, judge)


def test_a_crash_is_located_by_reduction_but_a_hang_is_not():
    crash = reproduced(Finding("crash", "", inputs={"%x": ONES}))
    assert crash.suspects() == [MODEL[1]]
    hang = reproduced(Finding("crash", "", inputs={"%x": ONES}, is_hang=True))
    assert (hang.suspects(), hang.notes) == ([], [])
    assert (len(hang.real().module.main.calls), len(hang.notes)) == (3, 1)


def test_a_tuple_is_not_blamed_for_a_crash():
    fault = reproduced(Finding("crash", "", inputs={"%x": ONES}), lambda m: m.find(op="concat*"))
    fault.model = relayidx.parse(main("%0 = (%x, %x); %1 = concatenate(%0); abs(%1)", X)).typed()
    assert [node.op for node in fault.suspects()] == ["concatenate"]


def test_a_script_that_hangs_shows_a_hang():
    fault = reproduced(Finding("crash", "", is_hang=True))
    fault.trial.isolated = lambda *_: Crash("late", is_hang=True)
    assert bug_report._doubts({}, fault, fault.trial.recipe) == []


def test_a_fault_of_another_pass_is_not_the_same_one():
    fault = reproduced(Finding("pass", "", "FuseOps"))
    fault.finding = Finding("pass", "", "FoldConstant")
    assert not fault._found_in(reproduction.Candidate(MODEL, {"%x": ONES}))
    assert verify.concluded(Record(), fault.finding).title == "FoldConstant"


def test_a_fault_at_another_node_is_not_the_same_one():
    fault = reproduced(Finding("kernel", "", nodes=[MODEL[1]]))
    candidate = reproduction.Candidate(MODEL, {"%x": ONES})
    assert fault._found_in(candidate)
    assert not reproduced(fault.finding, lambda model: model.find(op="exp"))._found_in(candidate)


@pytest.mark.parametrize("disguise", [False, True])
def test_only_a_report_with_real_data_quotes_the_real_finding(disguise, tmp_path):
    secret = {"%x": np.float32([0.123456, 0.654321])}
    fault = reproduced(Finding("kernel", "secret", nodes=[MODEL[1]], inputs=secret))
    assert bug_report.write_report(tmp_path / "out", fault, "secret", disguise=disguise) == []
    assert ("secret" in (tmp_path / "out/report.txt").read_text()) != disguise
    (saved,) = np.load(tmp_path / "out/inputs.npz").values()
    assert np.allclose(saved, np.exp(secret["%x"])) != disguise
    assert '"graph"' in (tmp_path / "out/reproduce.py").read_text()


def test_a_fault_that_only_real_data_shows_is_told_by_its_place_alone(tmp_path):
    finding = Finding("pass", "secret", "FuseOps", inputs={"%x": ONES}, is_hang=True)
    bug_report.write_report(tmp_path / "out", reproduced(finding, lambda _: []), "", disguise=True)
    place, lack = (tmp_path / "out/report.txt").read_text().splitlines()
    assert (place, "--real-data" in lack) == ("a fault at the stage `pass`, in FuseOps", True)
    assert not list(tmp_path.glob("out/*.npz"))


def test_a_wrong_import_of_the_users_own_has_no_script(tmp_path):
    finding = Finding("import", "", inputs={"%x": ONES}, golden=ONES, stretch=[MODEL[0]])
    notes = bug_report.write_report(tmp_path / "out", reproduced(finding), "", disguise=False)
    assert (notes, (tmp_path / "out/reproduce.py").exists()) == ([bug_report._NO_SCRIPT], False)


@pytest.mark.parametrize(
    ("stage", "outcome", "doubt"),
    [
        ("kernel", (1, "AssertionError: wrong"), None),
        ("kernel", (0, ""), "does not show the fault"),
        ("kernel", (1, "TVMError: no"), "another reason: TVMError: no"),
        ("kernel", Crash("late"), "did not end"),
        ("crash", (1, "TVMError: no"), None),
        ("crash", (1, "ImportError: npu"), "another reason"),
    ],
)
def test_a_script_must_fail_for_its_fault(stage, outcome, doubt):
    fault = reproduced(Finding(stage, ""))
    fault.trial.isolated = lambda *_: outcome
    doubts = bug_report._doubts({}, fault, fault.trial.recipe)
    assert [doubt in each for each in doubts] == ([True] if doubt else [])


@pytest.mark.parametrize(
    ("text", "is_static"),
    [
        (main("%0 = (%x, %x); %0.0", X), True),
        (main("let %y = exp(%x); %y", X), False),
        (main("if (%c) { %x } else { %x }", f"{X}, %c: bool"), False),
        (main("exp(%x)", "%x: Tensor[(?), float32]"), False),
    ],
)
def test_which_executor_a_script_takes(text, is_static):
    script = bug_report._script(reproduction.Exhibit(relayidx.parse(text), {}, []), trial().recipe)
    assert ('"graph"' in script, "import onnx" in script) == (is_static, False)


def own_build(mod):
    return mod


def test_only_a_build_function_in_a_file_of_its_own_is_copied(monkeypatch):
    assert bug_report._build_source(own_build) == "from own_build import own_build as build"
    recipe = trial(own_build).recipe
    assert bug_report._doubts({"own_build.py": ""}, reproduced(Finding("kernel", "")), recipe) == []
    exec(compile("def typed_in(mod): pass", "<stdin>", "exec"), names := {})
    assert not bug_report._build_file(names["typed_in"])
    assert not bug_report._build_file(lambda mod: mod)
    monkeypatch.setattr(own_build, "__module__", "__main__")
    assert not bug_report._build_file(own_build)
