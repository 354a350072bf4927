"""The test data, and ways to compare modules."""

import dataclasses
import inspect
import json
from pathlib import Path

import numpy as np
import pytest

from relayidx.runs.storage.files import read_arrays

ROOT = Path(__file__).parent.parent
DATA = ROOT / "tests/data"
YOLO = ROOT / "samples/tiny_yolo.relay"
PRINTED = sorted(DATA.glob("printed/*/*.relay"))
RUNS = sorted(path.parent for path in DATA.glob("runs/*/truth.json"))


def read(path):
    return Path(path).read_bytes().decode()


def printed(name):
    return read(DATA / f"printed/{name}.relay")


def truth(path):
    return json.loads(read(Path(path).with_suffix(".json")))


def recorded_inputs(folder):
    """The inputs of a run in RUNS, and those of its weights that are parameters."""
    weights = {each.key: each.load() for each in read_arrays(str(folder / "params.bin")).saved}
    return {**weights, **np.load(folder / "inputs.npz")}


def each(name, paths):
    assert paths, "the test data is missing"
    return pytest.mark.parametrize(name, paths, ids=[f"{p.parent.name}/{p.name}" for p in paths])


def answers(module):
    """What a user can ask of each index."""
    return {
        node.index: (node.kind, node.op, module.operands_of(node), node.users, str(node.type))
        for node in module
    }


def main(body, params="%x"):
    return f"def @main({params}) {{\n{body}\n}}\n"


def outline(name, thing):
    if inspect.isfunction(thing):
        parameters = inspect.signature(thing).parameters.values()
        bare = [each.replace(annotation=each.empty) for each in parameters]
        return [f"{name}{inspect.Signature(bare)}"]
    if not inspect.isclass(thing):
        return [name]
    members = (
        {field.name: None for field in dataclasses.fields(thing)}
        if dataclasses.is_dataclass(thing)
        else {}
    )
    for owner in reversed(thing.__mro__):
        members.update(vars(owner) if owner.__module__.startswith("relayidx") else {})
    return [
        name,
        *(
            line
            for key in members
            if key[0] != "_"
            for line in outline(f"{name}.{key}", members[key])
        ),
    ]


def public_outline(*modules):
    named = [(f"{m.__name__}.{name}", getattr(m, name)) for m in modules for name in m.__all__]
    return "\n".join(line for pair in named for line in outline(*pair))


MARKUP = '</script><img src=x onerror=alert(1)>"&amp;\\N${title}]]>'
HOSTILE = main(
    f"%0 = @a<b>&\\N(%v<i>&\\, tag='{MARKUP}') /* span={MARKUP}:0:0 */;\nexp(%0)", "%v<i>&\\: int8"
)
