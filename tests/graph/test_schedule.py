"""The order and the lifetimes, against the graph JSON that TVM built."""

import json
import re

import numpy as np
import pytest
from support import RUNS, each, main, read, truth

import relayidx

X = "%x: Tensor[(4), int8]"


def schedule(body, params=X):
    return relayidx.infer_types(relayidx.parse(main(body, params))).schedule()


@each("folder", RUNS)
def test_as_in_the_graph_executor(folder):
    graph = json.loads(read(folder / "graph.json"))
    kernels = [n for n, node in enumerate(graph["nodes"]) if node["op"] != "null"]
    keys = {
        int(re.search(r"topo-index:(\d+)", key)[1]): at[0] if isinstance(at, list) else at
        for key, at in truth(folder / "truth")["dump_key_to_fused_index"].items()
    }
    steps = relayidx.load(folder / "fused.relay").schedule()
    assert [step.node.key for step in steps] == [keys[n] for n in kernels]
    shapes, dtypes = graph["attrs"]["shape"][1], graph["attrs"]["dltype"][1]
    for step, n in zip(steps, kernels, strict=True):
        readers = [
            k
            for k, user in enumerate(kernels)
            if n in [e[0] for e in graph["nodes"][user]["inputs"]]
        ]
        assert step.last_use == (
            None if n in [head[0] for head in graph["heads"]] else max(readers)
        )
        rows = range(*graph["node_row_ptr"][n : n + 2])
        assert step.nbytes == sum(np.prod(shapes[r]) * np.dtype(dtypes[r]).itemsize for r in rows)


def test_live_bytes():
    steps = schedule(
        '%0 = abs(%x); %1 = cast(%0, dtype="int32"); %2 = sum(%1); %3 = abs(%0); (%2, %3)'
    )
    assert [(s.nbytes, s.last_use, s.live_bytes) for s in steps] == [
        (4, 3, 4),
        (16, 2, 20),
        (4, None, 24),
        (4, None, 12),
    ]


def test_a_field_keeps_only_its_own_value_alive():
    steps = schedule(
        "%0 = abs(%x); %1 = exp(%0); let %t = (%0, %1); %2 = %t.1; %3 = log(%2); abs(%3)"
    )
    assert [step.last_use for step in steps] == [1, 2, 3, None]


def test_a_closure_keeps_what_it_reads_alive():
    steps = schedule(
        "%0 = abs(%x); %1 = exp(%0); let %f = fn (%p) { add(%p, %0) }; %2 = log(%1); %f(%2)"
    )
    assert [(step.node.key, step.last_use) for step in steps] == [
        (0, 3),
        (1, 2),
        (2, 3),
        ("result", None),
    ]


def test_an_unknown_size_spoils_only_the_steps_that_it_lives_through():
    steps = schedule('%0 = argwhere(%x); %1 = shape_of(%0, dtype="int32"); abs(%1)')
    assert [(step.nbytes, step.live_bytes) for step in steps] == [(None, None), (8, None), (8, 16)]


@pytest.mark.parametrize(
    ("dtype", "size"),
    [
        ("bool", 3),
        ("bfloat16", 6),
        ("float32x4", 48),
        ("int4", 3),
        ("e4m3_float8", 3),
        ("handle", None),
    ],
)
def test_sizes_of_data_types(dtype, size):
    assert schedule("copy(%x)", f"%x: Tensor[(3), {dtype}]")[0].nbytes == size


@pytest.mark.parametrize(
    ("body", "why"),
    [
        ("if (%x) { exp(%x) } else { %x }", "no schedule"),
        ("%0 = exp(%x);\n...", "stops before"),
        ("add(%x, ...)", "cut short"),
    ],
)
def test_no_schedule_is_made_up(body, why):
    with pytest.raises(relayidx.RelayIdxError, match=why):
        schedule(body)
