"""The reduce command, with its shell command and its files."""

import os
import signal
import subprocess
import sys
import time

import pytest
from support import main

import relayidx

SMALL = main("  %0 = exp(%x);\n  %1 = abs(%0);\n  tanh(%1)", "%x: Tensor[(4, 8), float32]")


@pytest.fixture
def small(tmp_path):
    (tmp_path / "small.relay").write_text(SMALL)
    return tmp_path / "small.relay"


def test_reduce_keeps_the_quotes_of_a_script(small, cli, tmp_path):
    test = f"""{sys.executable} -S -c "assert 'abs' in open('{{}}').read()" """
    cli("reduce", small, "--test", test, "-o", tmp_path / "out.relay")
    assert [call.op for call in relayidx.load(tmp_path / "out.relay").main.calls] == ["abs"]


def test_reduce_claims_no_file_that_it_could_not_write(small, cli, tmp_path):
    err = cli("reduce", small, "--test", "true {}", "-o", tmp_path / "no/out.relay", status=2).err
    assert ("cannot write" in err, "the smallest" in err) == (True, False)


def test_sigterm_leaves_nothing_behind(small, tmp_path):
    (scratch := tmp_path / "tmp").mkdir()
    pid = tmp_path / "pid"
    test = f"echo $$ > {pid}.new; mv {pid}.new {pid}; exec sleep 60 # {{}}"
    command = [
        sys.executable,
        "-m",
        "relayidx",
        "reduce",
        small,
        "--test",
        test,
        "-o",
        tmp_path / "out",
    ]
    job = subprocess.Popen(command, env={**os.environ, "TMPDIR": str(scratch)})
    while job.poll() is None and not pid.exists():
        time.sleep(0.02)
    job.terminate()
    assert (job.wait(), list(scratch.iterdir())) == (128 + signal.SIGTERM, [])
    with pytest.raises(ProcessLookupError):
        os.kill(int(pid.read_text()), 0)
