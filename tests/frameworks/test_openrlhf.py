"""OpenRLHF's weight sync, on real NCCL over the simulated device."""

from pathlib import Path

from saved_jobs import line_marked
from test_vllm import run

SCRIPT = Path(__file__).parent / "jobs/with_openrlhf.py"


def test_openrlhf_with_a_slow_receiver(tmp_path):
    status, report = run(tmp_path, "healthy", SCRIPT)
    assert (status, report["verdict"], report["findings"]) == (0, "healthy", [])
    assert len(report["ranks"]) == 4


def test_openrlhf_with_a_stalled_receiver(tmp_path):
    status, report = run(tmp_path, "stalls", SCRIPT, stall=20)
    finding = report["findings"][0]
    assert (status, finding["cause"], finding["culprit_ranks"]) == (124, "rank-blocked", [1])
    assert line_marked(SCRIPT, "stalls")[1] in [place["line"] for place in finding["locations"]]
