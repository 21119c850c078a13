"""vLLM's NCCL wrapper, on real NCCL over the simulated device."""

import json
import sys
from pathlib import Path

from harness import DDPDIAG, LOOPBACK_ONLY, ON_DEVICE, Command
from saved_jobs import line_marked

SCRIPT = Path(__file__).parent / "jobs/with_vllm.py"


def run(folder, case, script=SCRIPT, stall=60):
    watched = [DDPDIAG, "run", "--kill", "--stall", stall, "--out", "out", "--", sys.executable]
    with Command([*LOOPBACK_ONLY, ON_DEVICE, *watched, script, case], folder) as job:
        status = job.wait()
        print(job.output()[-5000:])
    return status, json.loads((folder / "out/report.json").read_text())


def test_vllm_healthy(tmp_path):
    status, report = run(tmp_path, "healthy")
    assert (status, report["verdict"], report["findings"]) == (0, "healthy", [])
    # The wrapper begins with an all_reduce of its own.
    assert [rank["nccl_calls"] for rank in report["ranks"]] == [17] * 3


def test_vllm_with_a_call_left_out(tmp_path):
    _, report = run(tmp_path, "skips")
    finding = report["findings"][0]
    assert (finding["cause"], finding["culprit_ranks"]) == ("skipped-collective", [1])
    assert line_marked(SCRIPT, "skips")[1] in [place["line"] for place in finding["locations"]]
