"""Seeded mutations of the test data."""

import random
import re

from support import DATA, PRINTED, read

SEEDS = [read(p) for p in [*PRINTED, *sorted(DATA.glob("pasted/*.txt"))] if p.stat().st_size < 2500]
JUNK = [
    *"(){}[],;:=%@*/#'\"\\\n .-^?$",
    *("...", "/*", "*/", "//", "%1", "%0 = ", "let ", "fn ", "def @f", "else", "if (", "=>"),
    *("\x1b[0m", "\\n", "> ", "```", "#[metadata]\n{", "meta[", "é", " ty=", "free_var %x"),
]


def mutants(seed, count):
    rng = random.Random(seed)
    for _ in range(count):
        text = rng.choice(SEEDS)
        for _ in range(rng.choice([1, 1, 2, 4])):
            text = mutated(text, rng)
        yield text


def mutated(text, rng):
    at = rng.randrange(len(text) + 1)
    lines = text.split("\n")
    line = rng.randrange(len(lines))
    return rng.choice(
        [
            lambda: text[:at],
            lambda: text[at:],
            lambda: text[:at] + text[at + rng.randint(1, 9) :],
            lambda: text[:at] + rng.choice(JUNK) + text[at:],
            lambda: text[:at] + rng.choice(SEEDS)[at:],
            lambda: "\n".join(lines[:line] + lines[line + 1 :]),
            lambda: "\n".join([*lines[:line], rng.choice(lines), *lines[line:]]),
            lambda: text[:at] + re.sub(r"%\d+", f"%{rng.randrange(9)}", text[at:], count=1),
        ]
    )()
