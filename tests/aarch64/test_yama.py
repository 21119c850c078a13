"""Under Ubuntu's default Yama setting, as a user who is not root. It needs the emulated machine."""

import json
import os
import sys
import tempfile
from pathlib import Path

import pytest
from attaching import collect, ddpdiag, rank_variables, trainer
from harness import DDPDIAG, Command, free_port
from test_denial import NOBODY

SCOPE = Path("/proc/sys/kernel/yama/ptrace_scope")
SLEEP = "import time; print('ready', flush=True); time.sleep(3600)"


@pytest.fixture
def folder():
    assert Path("/init").resolve().parent == Path(__file__).resolve().parent, "run scripts/aarch64"
    before = SCOPE.read_text()
    SCOPE.write_text("1")
    with tempfile.TemporaryDirectory() as name:
        os.chmod(name, 0o777)
        yield Path(name)
    SCOPE.write_text(before)


def test_attach_says_what_would_let_it_read(folder):
    command = [*NOBODY, sys.executable, "-c", SLEEP]
    with Command(command, folder, rank_variables(0, free_port())) as target:
        target.wait_for_output("ready")
        result = ddpdiag("attach", "--watch", 0, target.pid, prefix=NOBODY)
    assert result.returncode == 3
    assert "kernel.yama.ptrace_scope = 1" in " ".join(result.stdout.split())


def test_a_job_under_run_can_be_read(folder):
    with trainer(folder, "sleeper", prefix=[*NOBODY, DDPDIAG, "run", "--"]) as (_, pids):
        processes = collect(pids[0], prefix=NOBODY)["processes"]
        result = ddpdiag("attach", "--format", "json", pids[0], prefix=NOBODY)
    for pid in pids:
        assert processes[pid]["threads"][0]["python"]
        assert any(frame["native"] for frame in processes[pid]["threads"][0]["native"])
    assert json.loads(result.stdout)["findings"][0]["culprit_ranks"] == [1]
