"""The index table, as JSON and as a header that compilers accept."""

import json
import shutil
import subprocess

import pytest
from support import DATA, YOLO, read

PROGRAM = """
#include <stdio.h>
#include "table.h"
int main(void) {
  const relayidx_node *node = relayidx_by_symbol("tvmgen_default_npu_main_13");
  if (node) printf("%d: %d %d -> %d", node->index, node->args[0], node->args[1], node->users[0]);
  else if (relayidx_by_index(0)) printf("%s", relayidx_by_index(0)->op);
  return relayidx_by_symbol("twice") != NULL || relayidx_by_index(-1) != NULL;
}
"""
ODD = '@a"b\\??/*/é'


@pytest.mark.parametrize("compiler", ["cc -std=c99", "c++ -x c++ -std=c++11"])
@pytest.mark.parametrize(
    ("text", "printed"),
    [
        (read(YOLO), "13: 12 4 -> 14"),
        (f"%0 = {ODD}(%x);\n%1 = @twice(%0);\n@twice(%1)", ODD),
        ("exp(%x)", ""),
    ],
    ids=["yolo", "odd names", "no bindings"],
)
def test_header(compiler, text, printed, cli, tmp_path):
    if not shutil.which(compiler.split()[0]):
        pytest.skip("no compiler")
    cli("export", "-", "-o", tmp_path / "table.h", stdin=text)
    (tmp_path / "main.c").write_text(PROGRAM)
    subprocess.run(
        [*compiler.split(), "-Wall", "-Wextra", "-pedantic", "-Werror", "main.c"],
        cwd=tmp_path,
        check=True,
    )
    assert subprocess.check_output(tmp_path / "a.out", encoding="utf-8") == printed


def test_table_format_1_still_holds(cli):
    stored = json.loads(read(DATA / "formats/table-1.json"))
    table = json.loads(cli("export", DATA / "pasted/partitioned-functions.txt").out)
    assert (table["format"], table["version"]) == (stored["format"], 1)
    for old, new in zip(stored["nodes"], table["nodes"], strict=True):
        assert old.items() <= new.items()


def test_unknown_arguments_are_null_in_json_and_an_error_in_c(cli):
    assert (
        json.loads(cli("export", "-", stdin="%1 = add(%0, ...);").out)["nodes"][0]["args"] is None
    )
    assert (
        "cut short" in cli("export", "-", "--format", "c", stdin="%1 = add(%0, ...);", status=2).err
    )
