"""annotate, on the runs of TVM's executors."""

import json

import numpy as np
from support import DATA, RUNS, each, main, truth

TYPED = "%x: Tensor[(2), float32]"


def ask(cli, *words, **options):
    return json.loads(cli(*words, "--json", **options).out)


@each("folder", RUNS)
def test_dump_keys_are_tied_as_tvm_tied_them(folder, cli):
    facts = truth(folder / "truth")
    found = {
        t["key"]: t
        for t in ask(cli, "annotate", folder / "fused_spans.relay", "--run", folder / "debug")[
            "tensors"
        ]
    }
    nodes = {
        key: t["node"] if t["field"] is None else [t["node"], t["field"]]
        for key, t in found.items()
    }
    assert nodes == {**facts["dump_key_to_fused_index"], **facts["dump_key_to_constant"]}
    assert {key: found[key]["origin"] for key in facts["dump_key_to_span_index"]} == facts[
        "dump_key_to_span_index"
    ]


def test_tvmc_outputs(cli):
    folder = DATA / "runs/onnx_named_outputs"
    found = ask(
        cli, "annotate", folder / "tvmc/module.tar.relay", "--run", folder / "tvmc/outputs.npz"
    )
    assert [tensor["node"] for tensor in found["tensors"]] == truth(folder / "truth")[
        "output_model_index"
    ]


def test_the_first_nan_is_the_one_that_is_made(cli, tmp_path, snapshot):
    values = {"x": [-1, 0], "0": [-1, 0], "1": [np.nan, -np.inf], "result": [np.nan, np.inf]}
    np.savez(tmp_path / "run.npz", **{key: np.float32(value) for key, value in values.items()})
    text = main("%0 = copy(%x);\n%1 = log(%0);\nabs(%1)", TYPED)
    assert str(cli("annotate", "-", "--run", tmp_path / "run.npz", stdin=text)) == snapshot
