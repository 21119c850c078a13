"""A suite of short jobs, two of which fail. It fails itself if `run` keeps too much of them."""

import os
import signal
import sys
import time
from pathlib import Path

import torch
import torch.distributed as dist

JOBS, FAILING = 400, (3, 200)
rings = Path(os.environ["DDPDIAG_RINGS"])


def run_job(number):
    if (pid := os.fork()) == 0:
        dist.init_process_group("gloo", f"file://{Path.cwd()}/store{number}", rank=0, world_size=1)
        dist.all_reduce(torch.ones(1))
        os._exit(number in FAILING)
    return pid


def holdings():
    return len(os.listdir(rings)), len(os.listdir(f"/proc/{os.getppid()}/fd"))


for number in range(JOBS // 2 + 1):
    os.waitpid(run_job(number), 0)
# From here no hook sees a job's end.
signal.signal(signal.SIGCHLD, signal.SIG_IGN)
for number in range(JOBS // 2 + 1, JOBS):
    pid = run_job(number)
    while Path(f"/proc/{pid}").exists():
        time.sleep(0.002)
for _ in range(600):
    count, descriptors = holdings()
    if count <= 130 and descriptors <= 32:
        sys.exit(0)
    time.sleep(0.1)
sys.exit(f"{count} rings and {descriptors} descriptors are held")
