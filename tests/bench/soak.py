"""Runs the fixed samples again and again under `run`, on overloaded cores.

soak.py [MINUTES [BUSY_LOOPS]]    By default 30 minutes, beside a busy loop for each core.

A job that trains all the while shows whether a rank or the watcher grows.
"""

import json
import os
import re
import shlex
import sys
import tempfile
import time
from contextlib import ExitStack
from pathlib import Path

from harness import DDPDIAG, ON_DEVICE, ROOT, Command
from test_samples import STORIES, forked

ENDLESS = ROOT / "tests/e2e/cluster_jobs/endless.py"


# The fixed form of that one kills its leftover, which is rightly reported.
HEALTHY = [name for name in STORIES if name != "stale_process"]


def resident_mib(pid):
    return int(re.search(r"VmRSS:\s*(\d+)", Path(f"/proc/{pid}/status").read_text())[1]) / 1024


def start(stack, folder, *command):
    folder.mkdir()
    words = [ON_DEVICE, DDPDIAG, "run", "--kill", "--strict", "--out", "out", "--", *command]
    return stack.enter_context(Command(words, folder))


def healthy_jobs(run):
    status = run.wait(None)
    report = json.loads((run.folder / "out/report.json").read_text())
    jobs = [report, *report["other_jobs"]]
    if status != 0 or "ddpdiag:" in run.output() or any(job["findings"] for job in jobs):
        sys.exit(run.output())
    return len(jobs)


def main(minutes=30, burners=None):
    deadline = time.monotonic() + minutes * 60
    jobs, sizes = 0, []
    with tempfile.TemporaryDirectory() as scratch, ExitStack() as stack:
        for _ in os.sched_getaffinity(0) if burners is None else range(burners):
            stack.enter_context(Command(["sh", "-c", "while :; do :; done"], scratch))
        launcher = [sys.executable, ROOT / "tests/e2e/fork_ranks.py", "--job", 2]
        endless = start(stack, Path(scratch) / "endless", *launcher, shlex.quote(str(ENDLESS)))
        endless.wait_for_output("training")
        rank = int(re.search(r"rank 0 is process (\d+)", endless.output())[1])
        while time.monotonic() < deadline:
            backend = ("gloo", "nccl")[len(sizes) % 2]
            samples = forked(HEALTHY, "--fixed", "--backend", backend)
            jobs += healthy_jobs(start(stack, Path(scratch) / str(len(sizes)), *samples))
            sizes.append((resident_mib(endless.pid), resident_mib(rank)))
            memory = "watcher {:.1f} MiB, rank {:.1f} MiB".format(*sizes[-1])
            print(f"{jobs} jobs, load {os.getloadavg()[0]:.1f}: {memory}", flush=True)
        if "ddpdiag:" in endless.output():
            sys.exit(endless.output())
    print("No finding and no notice.")


main(*map(int, sys.argv[1:]))
