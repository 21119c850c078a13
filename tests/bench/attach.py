"""`attach` on a hung Gloo job without the shim, beside py-spy and pystack.

Each reads the Python and native stacks of every rank.
"""

from measuring import Row, ddpdiag, gloo_job, stack_dumpers

RANKS = 8
JOB = """
import os, sys, torch, torch.distributed as dist
dist.init_process_group("gloo")
model = torch.nn.parallel.DistributedDataParallel(torch.nn.Linear(64, 64))
for step in range(100):
    model(torch.randn(8, 64)).sum().backward()
open(f"{os.getpid()}.pid", "w").close()
if dist.get_rank() > 0:
    model(torch.randn(8, 64)).sum().backward()
while "spin" in sys.argv:
    pass
dist.barrier()
"""


def rows():
    with gloo_job(JOB, RANKS) as (_, pids):
        cost = ddpdiag("attach", "--verbose", pids[0], says="DEADLOCK")
        yield Row("`attach`", f"{RANKS} deadlocked ranks", cost, peers=stack_dumpers(pids))
    with gloo_job(JOB, RANKS, "spin") as (_, pids):
        # A rank that spins gives no proof, so the watch would last as long as it is told to.
        cost = ddpdiag("attach", "--verbose", "--watch", 0, pids[0], says="rank-busy: rank 0")
        yield Row("`attach --watch 0`", "One of them spins", cost, peers=stack_dumpers(pids))
