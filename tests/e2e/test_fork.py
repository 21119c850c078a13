"""A real hang shows the line at which its ranks parted, and each side's values."""

import json
import sys
from pathlib import Path

from attaching import ddpdiag, is_held_by
from harness import DDPDIAG, Command, wait_until

HERE = Path(__file__).parent
SCRIPT = HERE / "python_targets/stale_setting.py"
JOB = [sys.executable, HERE / "fork_ranks.py", "--job", 3, f"'{SCRIPT}'"]


def check(report):
    finding = report["findings"][0]
    assert finding["fork"]["source"] == "if step % self.options.interval:"
    assert finding["locations"][0] == finding["fork"]
    assert {"name": "self.options.interval", "ranks": [0, 1], "value": "4"} in finding["values"]
    assert {"name": "self.options.interval", "ranks": [2], "value": "5"} in finding["values"]
    assert "is_initialized" not in json.dumps(finding)


def test_under_run_and_from_its_bundle(tmp_path):
    with Command([DDPDIAG, "run", "--kill", "--out", "out", "--", *JOB], tmp_path) as run:
        assert run.wait() == 124

    check(json.loads(ddpdiag("report", "--format", "json", tmp_path / "out").stdout))


def test_without_the_shim(tmp_path):
    with Command(JOB, tmp_path) as job:
        job.wait_for_output("rank 2 is process")

        def hung():
            report = json.loads(ddpdiag("attach", "--format", "json", job.pid).stdout or "{}")
            return is_held_by("skipped-collective", report) and report

        check(wait_until(hung, "the job to hang"))
