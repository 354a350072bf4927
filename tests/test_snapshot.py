"""The pytest plugin, the stored format, and git's textconv."""

import os
import re
import subprocess
import sys

import pytest
from support import DATA, PRINTED, each, main, printed, read

import relayidx
from relayidx import snapshot_text

TEST = """
import pytest
{mark}
def test_ir(relay_snapshot):
    assert open("ir").read() == relay_snapshot
"""
STORED = {
    "fused": "runs/qnn_int8/fused_spans",
    "weights": "printed/models/detector_metadata",
    "lets": "printed/passes/gradient_first_order",
    "devices": "runs/qnn_int8/fused",
}


@pytest.fixture
def run(pytester, monkeypatch):
    monkeypatch.delenv("PYTEST_XDIST_WORKER", raising=False)  # It would silence syrupy's report.

    def with_text(text, *flags, mark=""):
        pytester.makepyfile(test_ir=TEST.format(mark=mark))
        (pytester.path / "ir").write_text(text)
        return pytester.runpytest_subprocess(*flags)

    return with_text


@pytest.mark.slow
def test_life_of_a_snapshot(run, pytester):
    text = printed("models/mlp")
    run(text).assert_outcomes(failed=1)
    run(text, "--snapshot-update").assert_outcomes(passed=1)
    run(read(DATA / "printed/models/mlp.scrambled")).assert_outcomes(passed=1)
    failure = run(text.replace("%3 = nn.relu(%2)", "%3 = nn.relu(negative(%2))"), "-vv")
    failure.stdout.fnmatch_lines(
        ["E*+ %3 = negative(%2);  // feeds %4", "E*1 added, 0 removed, 0 changed"]
    )
    stored = pytester.path / "__snapshots__/test_ir"
    (stored / "test_gone.relay").write_text("exp(%x)")
    run(text).stdout.fnmatch_lines(["*1 snapshot unused*"])
    run(text, "--snapshot-update")
    assert [path.name for path in stored.iterdir()] == ["test_ir.relay"]


@pytest.mark.slow
def test_a_mark_keeps_spans(run):
    text, mark = printed("language/spans"), "@pytest.mark.relay_snapshot(spans=True)"
    run(text, "--snapshot-update", mark=mark)
    run(text.replace("conv1", "conv2"), "-vv", mark=mark).stdout.fnmatch_lines(["E*+*conv2*"])


def test_without_syrupy_only_the_fixture_fails(pytester):
    pytester.makepyfile(
        """
        import sys
        def test_other():
            assert {name for name in sys.modules if name.startswith(("relayidx", "lark"))} == {"relayidx", "relayidx.pytest_plugin"}
        def test_ir(relay_snapshot): pass
        """
    )
    result = pytester.runpytest_subprocess("-p", "no:syrupy")
    result.assert_outcomes(passed=1, errors=1)
    result.stdout.fnmatch_lines(["*needs syrupy*"])


def test_our_own_use(relay_snapshot):
    assert relayidx.parse(printed("passes/qnn_anf")) == relay_snapshot


@pytest.mark.parametrize("name", STORED)
def test_format_1_still_holds(name):
    module, stored = (
        relayidx.load(DATA / f"{STORED[name]}.relay"),
        DATA / f"formats/snapshot-1-{name}.relay",
    )
    assert snapshot_text(module) == read(stored)
    assert not relayidx.diff(relayidx.load(stored, strict=True), module)


@each("path", PRINTED[::4])
def test_a_snapshot_is_its_own_snapshot(path):
    text = snapshot_text(relayidx.load(path))
    assert snapshot_text(relayidx.parse(text, strict=True)) == text


@pytest.mark.parametrize(
    ("option", "name", "sign"),
    [
        ("types", "models/mlp", "/* ty="),
        ("digests", "models/qnn_metadata", "sha256="),
        ("spans", "language/spans", "span="),
        ("names", "passes/qnn_anf", "%x_153"),
        ("hashes", "passes/graph_lowered_main", "hash"),
        ("addresses", "passes/vm_lowerte", "(id="),
    ],
)
def test_each_option(option, name, sign):
    dump = relayidx.parse(printed(name))
    assert [sign in snapshot_text(dump, **{option: on}) for on in (True, False)] == [
        True,
        False,
    ]


def test_git_shows_no_renumbering_and_passes_other_text_through(tmp_path):
    def git(*words):
        settings = ["-c", f"diff.relay.textconv='{sys.executable}' -m relayidx textconv"]
        environment = {**os.environ, "GIT_CONFIG_GLOBAL": os.devnull}
        return subprocess.check_output(
            ["git", *settings, *words], cwd=tmp_path, text=True, env=environment
        )

    (tmp_path / ".gitattributes").write_text("*.relay diff=relay\n")
    (tmp_path / "a.relay").write_text(printed("models/mlp"))
    (tmp_path / "b.relay").write_text("not IR\n")
    git("init", "-q")
    git("add", ".")
    (tmp_path / "a.relay").write_text(read(DATA / "printed/models/mlp.scrambled"))
    (tmp_path / "b.relay").write_text("%0 = $\n")
    changes = [line for line in git("diff").splitlines() if line[0] in "+-" and "/" not in line]
    assert changes == ["-not IR", "+%0 = $"]


def test_unused_definitions_can_be_left_out():
    text = (
        "type Used {\n  Leaf(Inner),\n}\ntype Inner {\n  One,\n}\ntype Idle {\n  Nothing,\n}\n"
        "def @idle(%y) { %0 = abs(%y); exp(%0) }\ndef @f(%z) { Leaf(%z) }\n"
    ) + main("%1 = @f(%x); (%1,)")
    kept = snapshot_text(relayidx.parse(text), unused=False)
    assert re.findall(r"(?m)^(?:type|def) ([@\w]+)", kept) == ["Inner", "Used", "@f", "@main"]
    assert "%0 = @f(%x)" in kept
    assert "Idle" in snapshot_text(relayidx.parse(text))
