"""The commands that read and print, and how the process behaves."""

import json
import os
import shlex
import subprocess
import sys

import pytest
from support import DATA, YOLO, main, printed, read

import relayidx
from relayidx.cli.parser import build_parser

COMMANDS = list(build_parser()._subparsers._group_actions[0].choices)
RELAYIDX = [sys.executable, "-m", "relayidx"]


@pytest.mark.parametrize(
    "command",
    [
        "args samples/tiny_yolo.relay %13 --json",
        "users samples/tiny_yolo.relay 4",
        "show samples/tiny_yolo.relay %4",
        "show samples/tiny_yolo.relay result --json",
        "show tests/data/pasted/c-comment-mid-graph.txt 88",
        "find samples/tiny_yolo.relay --op image.*",
        "find samples/tiny_yolo.relay --op nothing",
        "find samples/cnn/model.relay --pattern nn.relu(%a)",
        "find samples/cnn/model.relay --pattern split(%a,axis=1) --json",
        "partitions samples/partitioned.relay",
        "partitions samples/partitioned.relay --json",
        "partitions samples/before.relay",
        "schedule samples/partitioned.relay",
        "schedule samples/partitioned.relay --json",
        "schedule samples/untyped_detector.relay",
        "fmt tests/data/pasted/stars-eaten-no-at.txt --notes",
        "fmt tests/data/pasted/offload-report.txt",
        "fmt tests/data/pasted/branch-interleaved-numbers.txt --order postorder",
    ],
)
def test_output(command, cli, snapshot):
    assert str(cli(*command.split())) == snapshot


BAD = {
    "empty": "",
    "prose": "There is no program here.",
    "binary": "\x7fELF\0\0\0\1",
    "garbage": main("  %0 = exp(%x);\n  %1 = add(%0, $$ %x);\n  abs(%1)"),
    "no comma": main("  %0 = add(%x %x);\n  %0"),
    "bad type": main("%x", "%x: Tensor[(1, 2), 3]"),
    "bound twice": main("  %1 = exp(%x);\n  %1 = log(%x);\n  %1"),
    "cycle": main("  %0 = exp(%1);\n  %1 = log(%0);\n  abs(%1)"),
    "no such index": main("  %0 = exp(%x);\n  abs(%0)"),
    "not shown": "%2 = exp(%1);",
    "two dumps": read(DATA / "pasted/before-and-after.txt"),
    "long line": "%0 = f(" + "%x, " * 500 + "$" + ", %x" * 500 + ");",
}


@pytest.mark.parametrize("case", BAD)
def test_error(case, cli, snapshot):
    outcome = cli("args", "-", "%1", stdin=BAD[case], status=2)
    assert (outcome.out, outcome.err) == ("", snapshot)


@pytest.mark.parametrize(("path", "why"), [("absent", "No such file"), ("samples", "is a folder")])
def test_not_a_file(path, why, cli):
    assert why in cli("args", path, "1", status=2).err


@pytest.mark.parametrize("command", COMMANDS)
def test_help_has_an_example_that_the_command_accepts(command, cli):
    example = cli(command, "--help").out.partition("example:\n  relayidx ")[2]
    assert build_parser().parse_args(shlex.split(example)).handler.__name__ == command


def test_fmt_gives_tvms_bytes(cli):
    scrambled = DATA / "printed/passes/byoc_regions_metadata.scrambled"
    assert cli("fmt", scrambled, "--renumber").out == printed("passes/byoc_regions_metadata")


def test_fmt_check(cli):
    assert cli("fmt", DATA / "printed/models/qnn_metadata.relay", "--check").out == ""
    assert "from line 2" in cli("fmt", "-", "--check", stdin=main("exp( %x )"), status=1).err


def test_an_input_is_never_overwritten(cli, tmp_path):
    (tmp_path / "in").write_text("exp( %x )")
    (tmp_path / "link").symlink_to("in")
    assert "is an input" in cli("fmt", tmp_path / "in", "-o", tmp_path / "link", status=2).err
    cli("fmt", tmp_path / "in", "-o", tmp_path / "out")
    assert {p.name: p.read_text() for p in tmp_path.iterdir()} == {
        "in": "exp( %x )",
        "link": "exp( %x )",
        "out": "exp(%x)",
    }


def test_json_is_strict(cli):
    out = cli("show", DATA / "printed/language/literals.relay", "0", "--json").out
    assert json.loads(out, parse_constant=pytest.fail)["attrs"] == {"a_min": "-inf", "a_max": 6.0}


@pytest.mark.parametrize(("no_color", "coloured"), [("", True), ("1", False)])
def test_colour_on_a_terminal(no_color, coloured, cli, monkeypatch):
    monkeypatch.setattr(sys.stdout, "isatty", lambda: True)
    monkeypatch.setenv("TERM", "xterm")
    monkeypatch.setenv("NO_COLOR", no_color)
    assert ("\x1b[" in cli("fmt", YOLO).out) == coloured


def test_pygments_finds_the_lexer():
    from pygments.lexers import get_lexer_for_filename
    from pygments.token import Name

    tokens = list(get_lexer_for_filename("model.relay").get_tokens(read(YOLO)))
    assert "".join(text for _, text in tokens) == read(YOLO)
    assert (Name.Attribute, "%13") in tokens


def test_a_closed_pipe_is_quiet():
    reader, writer = os.pipe()
    os.close(reader)
    done = subprocess.run([*RELAYIDX, "fmt", YOLO], stdout=writer, stderr=subprocess.PIPE)
    os.close(writer)
    assert (done.returncode, done.stderr) == (141, b"")


def test_ctrl_c_is_quiet(cli, monkeypatch):
    def interrupted(*_, **__):
        raise KeyboardInterrupt

    monkeypatch.setattr(relayidx, "load_graph", interrupted)
    assert cli("args", YOLO, "13", status=130).err == ""


def test_a_query_loads_nothing_heavy():
    code = (
        f"import sys, relayidx.cli; relayidx.cli.main(['args', {str(YOLO)!r}, '13']);"
        "ours = {f'relayidx.text.{each}' for each in ('repairs', 'printer')};"
        "print(*{'numpy', 'pytest', 'tvm', *ours} & set(sys.modules))"
    )
    assert subprocess.check_output([sys.executable, "-c", code], text=True) == "12 4\n\n"


def shell(line, tmp_path, **environment):
    """Runs a line in which `relayidx` is the command, and $M a model."""
    script = f'relayidx() {{ {shlex.join(RELAYIDX)} "$@"; }}; {line}'
    environment = {**os.environ, "PYTHONDONTWRITEBYTECODE": "1", "M": str(YOLO), **environment}
    return subprocess.run(
        ["bash", "-c", script], cwd=tmp_path, env=environment, capture_output=True, text=True
    )


@pytest.mark.parametrize("unbuffered", ["", "1"])
def test_output_that_does_not_fit_is_an_error(unbuffered, tmp_path):
    done = shell(
        "trap '' XFSZ; ulimit -f 4; relayidx fmt $M > out", tmp_path, PYTHONUNBUFFERED=unbuffered
    )
    assert (done.returncode, done.stderr) == (2, "error: input or output failed: File too large\n")


@pytest.mark.parametrize(
    ("line", "status", "out", "err"),
    [
        ("relayidx args $M 13 >&-", 2, "", "a standard stream is closed"),
        ("relayidx args - 13 <&-", 2, "", "a standard stream is closed"),
        ("relayidx args $M 99 2>&-", 2, "", ""),
        ("relayidx args $M 99 2>/dev/full", 2, "", ""),
        ("echo '> %1 = f(%0)' | relayidx args - 1 2>&-", 0, "0\n", ""),
        ("relayidx fmt $M -o out >&- && cmp out $M", 0, "", ""),
    ],
)
def test_closed_streams(line, status, out, err, tmp_path):
    done = shell(line, tmp_path)
    assert (done.returncode, done.stdout) == (status, out)
    assert err in done.stderr
    assert "Traceback" not in done.stderr


@pytest.mark.parametrize("redirection", ["/dev/stdout >>", "/dev/fd/3 3>>"])
def test_a_log_is_appended_to(redirection, tmp_path):
    shell(f"echo first > log; relayidx fmt $M -o {redirection} log", tmp_path)
    assert read(tmp_path / "log") == f"first\n{read(YOLO)}"


@pytest.mark.parametrize(
    ("line", "expected"),
    [
        ("relayidx diff <(cat $M) <(cat $M)", "no differences"),
        (
            "relayidx io <(cat $R/graph.json) --params <(cat $R/params.bin) --names-from <(cat $R/model.relay)",
            "weights",
        ),
        ("cat $R/params.bin | relayidx io $R/graph.json --params -", "weights"),
        ("relayidx annotate $R/model.relay --run <(cat $R/values.npz)", "is a pipe"),
        pytest.param(
            "cat $R/values.npz | relayidx annotate $R/model.relay --run -",
            "is a pipe",
            marks=pytest.mark.slow,
        ),
    ],
)
def test_a_file_argument_takes_a_pipe_or_says_that_it_cannot(line, expected, tmp_path):
    done = shell(line, tmp_path, R=str(DATA / "runs/branched_cnn"))
    assert expected in done.stdout + done.stderr


@pytest.mark.parametrize(
    "encoded",
    [lambda text: text.replace("\n", "\r\n").encode(), lambda text: text.encode("utf-8-sig")],
)
def test_fmt_check_sees_line_ends_and_encodings(encoded, cli, tmp_path):
    (tmp_path / "saved").write_bytes(encoded(read(YOLO)))
    assert "would change, from line 1" in cli("fmt", tmp_path / "saved", "--check", status=1).err
