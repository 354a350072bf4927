"""Long input works, and input past a limit is refused by name."""

import copy
import pickle

import numpy as np
import pytest
from support import main

import relayidx
from relayidx import limits

N = 3000  # Three times Python's recursion limit.


def blocks(depth):
    return main(
        "%0 = exp(%x);\n" + "if (%x) {\n" * depth + "tanh(%0)" + "\n} else { %x }" * depth,
        "%x: bool",
    )


LONG = {
    "bindings": main(
        "%0 = exp(%x);\n"
        + "".join(f"%{i + 1} = add(%{i}, %{i});\n" for i in range(N))
        + f"exp(%{N})",
        "%x: int8",
    ),
    "lets": main(
        "%0 = exp(%x);\nlet %v0 = %0;\n"
        + "".join(f"let %v{i + 1} = abs(%v{i});\n" for i in range(N))
        + f"%v{N}",
        "%x: int8",
    ),
    "calls": main("exp(" * N + "%x" + ")" * N, "%x: int8"),
    "tuples": main("(" * N + "exp(%x)" + ",)" * N, "%x: int8"),
    "blocks": blocks(limits.BLOCK_DEPTH - 2),
    "types": main("%0 = exp(%x);\n%y", "%x: int8, %y: " + "(" * 140 + "int8" + ",)" * 140),
}
COMMANDS = [
    "args %0",
    "users %0",
    "show %0",
    "find",
    "fmt --renumber",
    "export",
    "diff {path}",
    "io",
    "fmt --infer",
    "view",
    "view --around %0 --depth 1 --format html",
    "textconv",
    "partitions",
    "find --pattern exp(%a)",
    "export --format c",
]


@pytest.mark.slow
@pytest.mark.parametrize("shape", LONG)
@pytest.mark.parametrize("command", COMMANDS)
def test_long_input_in_every_command(shape, command, cli, tmp_path):
    path = tmp_path / "long.relay"
    path.write_text(LONG[shape])
    name, *rest = command.format(path=path).split()
    assert "error" not in cli(name, path, *rest).err


@pytest.mark.slow
@pytest.mark.parametrize("shape", ["bindings", "lets", "calls"])
def test_long_input_in_the_debug_commands(shape, cli, tmp_path):
    path, run = tmp_path / "long.relay", tmp_path / "run.npz"
    path.write_text(LONG[shape])
    np.savez(run, **{"0": np.int8(1)})
    assert cli("tap", path, "--all").out.count("\n") > N
    assert cli("extract", path, "result").out.count("\n") > N
    assert "mean 1" in cli("annotate", path, "--run", run).out
    assert "0 of 1 node" in cli("compare", path, run, run).out


@pytest.mark.parametrize(
    ("text", "limit"),
    [
        (blocks(limits.BLOCK_DEPTH + 1), "blocks nest past the limit of 1000"),
        (main("%x", "%x: " + "(" * 200 + "int8" + ",)" * 200), "nest past the limit of 150"),
        ("%0 = f(a=" + "[" * 200 + "]" * 200 + ");", "nest past the limit of 150"),
        ("%0 = f(" + "(" * 30_000, "brackets nest past the limit of 20,000"),
        ("Look:\n%0 = f(" + "(" * 30_000, "brackets nest past the limit of 20,000"),
        ("%0 = f(%" + "9" * 5000 + ");", "limit of 9 digits"),
        ("%0 = f(%x-" + "y" * 3000 + ");", "limit of 2000 characters"),
    ],
    ids=range(7),
)
def test_past_a_limit(text, limit):
    with pytest.raises(relayidx.RelayIdxError, match=limit):
        relayidx.parse(text)


def test_size_limit(monkeypatch):
    monkeypatch.setattr(limits, "TEXT_BYTES", 1 << 20)
    with pytest.raises(relayidx.RelayIdxError, match="limit of 1 MiB"):
        relayidx.parse("%0 = f();" + " " * (1 << 20))


def test_tuples_that_flatten_exponentially():
    text = main(
        "%0 = (%x, %x);\n" + "".join(f"%{i + 1} = (%{i}, %{i});\n" for i in range(60)) + "%60"
    )
    with pytest.raises(relayidx.RelayIdxError, match="limit of 100,000 fields"):
        _ = relayidx.parse(text).outputs


@pytest.mark.parametrize("shape", LONG)
def test_long_input_is_pickled_and_copied(shape):
    module = relayidx.parse(LONG[shape])
    sources = [node.source.key for node in module]
    for again in (pickle.loads(pickle.dumps(module)), copy.deepcopy(module)):
        assert again.astext() == module.astext()
        assert [node.source.key for node in again] == sources
