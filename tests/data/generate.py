"""Writes printed/generated: random programs that mix every construct, printed by TVM 0.19.

    python tests/data/generate.py

Nothing here uses relayidx, so the answers are TVM's alone.
"""

import json
import random
import re
from pathlib import Path

import numpy as np
import tvm
from tvm import relay

COUNT = 48
FOLDER = Path(__file__).parent / "printed/generated"
TENSOR = relay.TensorType((2, 2))
KINDS = {
    relay.Call: "call",
    relay.Tuple: "tuple",
    relay.TupleGetItem: "getitem",
    relay.Function: "function",
    relay.If: "if",
    relay.Let: "let",
    relay.Match: "match",
    relay.RefCreate: "ref",
    relay.RefRead: "ref_read",
    relay.RefWrite: "ref_write",
}


class Program(random.Random):
    """Every value is a 2 by 2 tensor, so any mixture is well typed. Nodes are shared across scopes."""

    def module(self):
        self.globals = []
        module = tvm.IRModule()
        box = relay.GlobalTypeVar("Box")
        self.full, self.empty = (
            relay.Constructor("Full", [TENSOR], box),
            relay.Constructor("Empty", [], box),
        )
        module[box] = relay.TypeData(box, [], [self.full, self.empty])
        for name in self.sample(["zeta", "Main2", "f_9", "alpha"], self.randint(0, 2)):
            module[name] = self.function([], 1)
            self.globals.append(module.get_global_var(name))
        module["main"] = self.function([], 2)
        return module

    def var(self):
        return relay.Var(self.choice(["x", "y", "in", "a_1"]), TENSOR)

    def function(self, pool, depth):
        param = self.var()
        return relay.Function([param], self.body([*pool, param], depth), TENSOR)

    def body(self, pool, depth):
        pool = list(pool)
        for _ in range(self.randint(1, 6)):
            pool.append(self.value(pool, depth))
        return relay.add(pool[-1], self.choice(pool))

    def value(self, pool, depth):
        a, b, var = self.choice(pool[-2:]), self.choice(pool), self.var()
        flat = [
            lambda: self.choice([relay.exp, relay.tanh, relay.nn.relu])(a),
            lambda: self.choice([relay.add, relay.multiply])(a, b),
            lambda: a * relay.const(self.choice([0.5, np.ones((2, 2), "float32")])),
            lambda: relay.split(relay.concatenate([a, b], 0), [2])[self.randrange(2)],
            lambda: relay.TupleGetItem(relay.Tuple([a, b]), self.randrange(2)),
            lambda: self.choice(self.globals)(a) if self.globals else relay.abs(a),
        ]
        nested = [
            lambda: relay.If(
                relay.less(relay.sum(a), relay.const(0.0)), self.body(pool, depth - 1), b
            ),
            lambda: relay.Call(self.function(pool, depth - 1), [a]),
            lambda: relay.Let(var, a, self.body([*pool, var], depth - 1)),
            lambda: self.named_function(pool, depth - 1, a),
            lambda: self.reference(a, b),
            lambda: self.match(pool, depth - 1, a),
        ]
        return self.choice(flat + (nested if depth else []))()

    def named_function(self, pool, depth, argument):
        name = relay.Var("f")
        return relay.Let(name, self.function(pool, depth), name(name(argument)))

    def reference(self, a, b):
        cell = relay.Var("cell")
        written = relay.Let(relay.Var("done"), relay.RefWrite(cell, b), relay.RefRead(cell))
        return relay.Let(cell, relay.RefCreate(a), written)

    def match(self, pool, depth, a):
        var = self.var()
        full = relay.PatternConstructor(self.full, [relay.PatternVar(var)])
        clauses = [
            relay.Clause(full, self.body([*pool, var], depth)),
            relay.Clause(relay.PatternWildcard(), a),
        ]
        return relay.Match(self.choice([self.full(a), self.empty()]), clauses)


def objects_by_index(module):
    """The printer marks the end of each expression, which for a block is its closing line."""
    marked, found, opened = [], {}, {}

    def mark(expr):
        marked.append(expr)
        return f" <{len(marked) - 1}>"

    for line in module.astext(show_meta_data=False, annotate=mark).split("\n"):
        indent, index = re.match(r"( *)(?:%(\d+) = )?", line).groups()
        if index:
            opened[indent] = int(index)
        if (end := re.search(r"<(\d+)>;$", line)) and indent in opened:
            found[opened.pop(indent)] = marked[int(end[1])]
    return dict(sorted(found.items()))


def operands(expr):
    for key in ("args", "fields"):
        if hasattr(expr, key):
            return list(getattr(expr, key))
    keys = ("tuple_value", "cond", "data", "ref", "value")
    return (
        []
        if isinstance(expr, relay.Let)
        else [getattr(expr, key) for key in keys if hasattr(expr, key)]
    )


def facts(module):
    exprs = objects_by_index(module)
    indices = {expr: index for index, expr in exprs.items()}
    for index, expr in exprs.items():
        record = {
            "kind": KINDS[type(expr)],
            "operands": [indices.get(each) for each in operands(expr)],
        }
        if isinstance(expr, relay.Call) and isinstance(expr.op, tvm.ir.Op):
            record["op"] = expr.op.name
        elif isinstance(expr, relay.Call) and expr.op in indices:
            record["callee"] = indices[expr.op]
        yield f' "{index}": {json.dumps(record)}'


def scrambled(text, rng):
    """The same program with other labels, and with neighbouring bindings in any order."""
    labels = rng.sample(range(2000), 2000)
    lines = re.sub(r"%(\d+)", lambda found: f"%{labels[int(found[1])]}", text).split("\n")
    for at in (rng.randrange(len(lines) - 1) for _ in range(3 * len(lines))):
        if all(re.fullmatch(r" *%\d+ = .*;", line) for line in lines[at : at + 2]):
            lines[at : at + 2] = lines[at + 1], lines[at]
    return "\n".join(lines)


def files(seed):
    program = Program(seed)
    module = relay.transform.InferType()(program.module()) if seed % 2 else program.module()
    text = module.astext(show_meta_data=False)
    return {
        f"r{seed:03}.relay": text,
        f"r{seed:03}.scrambled": scrambled(text, program),
        f"r{seed:03}.json": '{"bindings": {\n' + ",\n".join(facts(module)) + "\n}}\n",
    }


if __name__ == "__main__":
    for seed in range(COUNT):
        for name, content in files(seed).items():
            (FOLDER / name).write_text(content)
