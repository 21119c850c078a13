"""How long `run --kill --out` takes from a deadlock to its exit, in a job of many groups."""

import time

from harness import DDPDIAG, Command
from measuring import Cost, Row, launcher, scratch

GROUPS = 500
JOB = """
import sys, time, torch, torch.distributed as dist
dist.init_process_group("gloo")
groups = [dist.new_group() for _ in range(int(sys.argv[1]))]
for step in range(10):
    for group in groups:
        dist.all_reduce(torch.ones(4), group=group)
open(f"{dist.get_rank()}.entered", "w").write(str(time.monotonic()))
dist.barrier(groups[-1] if dist.get_rank() == 3 else groups[0])
"""


def cost_of(groups):
    with scratch() as folder:
        run = [DDPDIAG, "run", "--kill", "--out", "out", "--"]
        with Command([*run, *launcher(folder, JOB, 4, groups)], folder) as job:
            assert job.wait() == 124 and "DEADLOCK" in job.output()
            ended = time.monotonic()
        formed = max(float(path.read_text()) for path in folder.glob("*.entered"))
        return Cost(ended - formed)


def rows():
    costs = cost_of(GROUPS), cost_of(GROUPS // 10)
    yield Row("`run --kill --out`, from deadlock to exit", f"4 ranks in {GROUPS} groups", *costs)
