"""Proofs under gVisor, whose /proc shows neither system calls nor signal handlers."""

import json
import sys
from pathlib import Path

from harness import DDPDIAG, Command
from running import NEVER

JOB = Path(__file__).parent / "gvisor_job.py"


def hang_report(folder, stall, *words):
    runsc = ["runsc", "--rootless", "--network=none", f"--root={folder}/runsc"]
    # gVisor lists an interface's addresses in any order, so ranks would pick different ones.
    sandbox = [*runsc, "do", "-force-overlay=false", "env", "-u", "GLOO_SOCKET_IFNAME"]
    run = [DDPDIAG, "run", "--kill", "--stall", stall, "--out", folder / "out", "--"]
    with Command([*sandbox, *run, sys.executable, JOB, *words], folder) as job:
        assert job.wait() == 124
    return json.loads((folder / "out/report.json").read_text())


def test_a_cycle_is_proven(tmp_path):
    report = hang_report(tmp_path, NEVER)

    assert report["verdict"] == "deadlock", report["findings"]
    assert not any("may yet recover" in line for line in report["findings"][0]["evidence"])


def test_a_handler_for_the_alarm_rules_the_proof_out(tmp_path):
    report = hang_report(tmp_path, 20, "alarm")

    assert (report["verdict"], report["likely_deadlock"]) == ("stalled", True)
    assert "has a handler for SIGALRM" in " ".join(report["findings"][0]["evidence"])
