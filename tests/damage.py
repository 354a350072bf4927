"""What happens to a dump on its way to us, in the order in which it can happen."""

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
