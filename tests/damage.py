"""What happens to a dump on its way to us, in the order in which it can happen."""

import difflib
import html
import json
import pprint
import re
import textwrap


def prefixed(prefix):
    return lambda text: "\n".join(prefix(n) + line for n, line in enumerate(text.split("\n"), 1))


def word_wrapped(text):
    wrap = textwrap.TextWrapper(60, break_long_words=False, break_on_hyphens=False).fill
    return "\n".join(wrap(line) for line in text.split("\n"))


def column_wrapped(text):
    lines = text.split("\n")
    return "\n".join(line[at : at + 80] for line in lines for at in range(0, len(line) or 1, 80))


def notebook(text):
    output = {"name": "stdout", "output_type": "stream", "text": text.splitlines(keepends=True)}
    cell = {"cell_type": "code", "source": ["print(mod)"], "outputs": [output]}
    return json.dumps({"cells": [cell], "nbformat": 4}, indent=1)


def stars_eaten_in_pairs(text):
    return re.sub(r"\*(/;\n[^*]*?/)\*", r"\1", text)


STAGES = [
    {
        "no semicolons": lambda text: re.sub(r"(?m)^( *%\d+ = .*);$", r"\1", text),
        "checker message": lambda text: re.sub(
            r"(?m)^( *%1 = [\w.]+\(.*\));$", r"\1 unable to unify: `int8` and `(int8,)`; ;", text
        ),
    },
    {
        "no stars": lambda text: re.sub(r"/\* (.*?) \*/", r"/ \1 /", text),
        "half the stars": stars_eaten_in_pairs,
    },
    {
        "word wrap": word_wrapped,
        "double spacing": lambda text: text.replace("\n", "\n\n"),
        "no indentation": lambda text: re.sub(r"(?m)^ +", "", text),
    },
    {"colour": lambda text: re.sub(r"%\d+", "\x1b[1;33m\\g<0>\x1b[0m", text)},
    {
        "fence": lambda text: f"My model is:\n\n```\n{text}\n```\n\nWhat is %13? Thanks.",
        "log": lambda text: (
            f"[10:02:03] /src/transform.cc:655: PrintIR():\n{text}\n[10:02:04] done"
        ),
    },
    {
        "mail": prefixed(lambda n: "> "),
        "reply": prefixed(lambda n: "> > "),
        "hash": prefixed(lambda n: "# "),
        "slashes": prefixed(lambda n: "// "),
        "star": prefixed(lambda n: " * "),
        "pytest": prefixed(lambda n: "E       "),
        "cat -n": prefixed(lambda n: f"{n:6}\t"),
        "grep -n": prefixed(lambda n: f"{n}:"),
        "logger": prefixed(lambda n: f"2024-01-02 10:00:{n % 60:02} INFO "),
        "terminal wrap": column_wrapped,
    },
    {
        "repr": repr,
        "json": lambda text: json.dumps({"ir": text}),
        "pprint": pprint.pformat,
        "notebook": notebook,
        "html": html.escape,
        "crlf": lambda text: text.replace("\n", "\r\n"),
    },
]
FORMS = {name: form for stage in STAGES for name, form in stage.items()}


# Damage that loses or mixes lines. Each takes two clean texts and a source of randomness.

FOLLOWERS = [
    *("", "```", "Killed", "Segmentation fault (core dumped)", "[10:02:04] done", "42", "exit(1)"),
    *("Traceback (most recent call last):", "(gdb) bt", "$ ", "...", "^C", "0.5 s", "- step 2"),
    *("# end", "nan", "see %3 above", "terminate called", "======", "make: *** [all] Error 1"),
]
WRITERS = [
    lambda who, n: f"[rank{who}]: ",
    lambda who, n: f"{who}: ",
    lambda who, n: f"[1,{who}]<stdout>:",
    lambda who, n: f"(Worker pid={4100 + 7 * who}) ",
    lambda who, n: f"2024-01-02 10:00:{n % 60:02},{n:03} {['MainThread', 'Builder'][who]} INFO ",
    lambda who, n: f"I0102 10:00:01.{n:06} {1900 - who} build.py:88] ",
]
PREFIXES = ["", "E       ", "> ", "# ", "2024-01-02 10:00:01 - INFO - "]


def cut(text, other, rng):
    return f"{text[: rng.randrange(len(text))]}\n{rng.choice(FOLLOWERS)}\n"


def cut_then_another(text, other, rng):
    return f"{text[: rng.randrange(len(text))]}\n{rng.choice(FOLLOWERS)}\nAfter the pass:\n{other}"


def back_to_back(text, other, rng):
    return f"{text}\n{other}"


def clipped(text, other, rng):
    """As a viewer shortens long lines: all of them, or one."""
    lines, width, dots = text.split("\n"), rng.randint(12, 120), rng.choice(["...", "\u2026", ""])
    chosen = rng.choice([None, rng.randrange(len(lines))])
    return "\n".join(
        line[:width] + dots
        if len(line) > width >= len(line) - len(line.lstrip()) + 8 and chosen in (None, n)
        else line
        for n, line in enumerate(lines)
    )


def interleaved(text, other, rng, label=None):
    label, queues, lines = label or rng.choice(WRITERS), [text.split("\n"), other.split("\n")], []
    while any(queues):
        who = rng.choice([n for n in (0, 1) if queues[n]])
        for _ in range(min(rng.choice([1, 1, 3, 9]), len(queues[who]))):
            lines.append(label(who, len(lines)) + queues[who].pop(0))
    return "\n".join(lines)


def interleaved_without_prefixes(text, other, rng):
    return interleaved(text, other, rng, lambda who, n: "")


def diffed(text, other, rng):
    compare = rng.choice([difflib.ndiff, difflib.unified_diff, difflib.context_diff])
    prefix = rng.choice(PREFIXES)
    return "\n".join(
        prefix + line.rstrip("\n") for line in compare(text.split("\n"), other.split("\n"))
    )


def excerpts(text, other, rng):
    """A few bindings of each, whose numbers are apart."""
    lines = [re.findall(r"(?m)^ *%(\d+)( = .*;)$", each) for each in (text, other)]
    first = lines[0][rng.randrange(len(lines[0])) :][:3]
    near = {int(n) + step for n, _ in first for step in (-1, 1)}
    second = [
        line for line in lines[1][rng.randrange(len(lines[1])) :][:3] if int(line[0]) not in near
    ]
    between = rng.choice(["After the pass:", "# partitioned", "```\nand I get\n```", "// new"])
    return f"\n{between}\n".join(
        "\n".join(f"%{n}{rest}" for n, rest in each) for each in (first, second)
    )
