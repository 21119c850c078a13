"""NCCL calls that neither the hooks nor the plugin see are progress all the same."""

import sys

import pytest
from harness import DDPDIAG, ON_DEVICE, Command
from rings import JOBS

STALL = 4


@pytest.mark.parametrize(
    ("style", "has_list"),
    [("plain", True), ("plain", False), ("graph", True), ("heartbeat", True)],
)
def test_an_engine_is_ended_only_once_it_hangs(tmp_path, style, has_list):
    run = [DDPDIAG, "run", "--stall", STALL, "--kill", "--"]
    engine = [sys.executable, JOBS / "unrecorded_engine.py", style, 2 * STALL]
    env = {"NCCL_PROFILER_PLUGIN": "none", "NCCL_RAS_ENABLE": str(int(has_list))}
    with Command([ON_DEVICE, *run, *engine], tmp_path, env) as job:
        assert job.wait() == 124
        before_report = job.output().partition("STALLED")[0]
        assert "rank 0 has done its work" in before_report
        assert "rank 1 has done its work" in before_report
