"""`report` on the output folders of many runs."""

import json
import shutil
import subprocess

from harness import DDPDIAG
from measuring import Row, ddpdiag, scratch
from saved_jobs import write_mismatch

RUNS = 1000


def add_run(folder, number):
    document = json.loads(write_mismatch(folder / "job.json", 64).read_text())
    for snapshot in document["snapshots"]:
        snapshot["unix_time"] = 1_800_000_000 + 7200 * number
        for process in snapshot["processes"]:
            process["started_at"] = 100 + 7200 * number
    out = folder / f"runs/{number}"
    command = [DDPDIAG, "report", "--out", out, "-"]
    subprocess.run(command, input=json.dumps(document).encode(), capture_output=True)


def rows():
    with scratch() as folder:
        costs = []
        for count in (RUNS, RUNS // 10):
            shutil.rmtree(folder / "runs", ignore_errors=True)
            for number in range(count):
                add_run(folder, number)
            costs.append(
                ddpdiag("report", folder / "runs", says=rf"{count // 1000 or count}.* runs")
            )
        yield Row("`report` on folders", f"{RUNS:,} runs of 64 ranks", *costs)
