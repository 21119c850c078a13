"""The commands that read living processes, on a host of many ranks with many threads each."""

from measuring import Row, ddpdiag, gloo_job, stack_dumpers, wait_for_files

RANKS, THREADS = 64, 200
JOB = f"""
import os, threading, time, torch, torch.distributed as dist
from concurrent.futures import ThreadPoolExecutor
dist.init_process_group("gloo")
pool, together = ThreadPoolExecutor({THREADS}), threading.Barrier({THREADS})
list(pool.map(lambda _: together.wait(), range({THREADS})))
other = dist.new_group()
open(f"{{os.getpid()}}.pid", "w").close()
stop = torch.zeros(1)
while not stop:
    time.sleep(0.5)
    stop += os.path.exists("hang")
    dist.all_reduce(stop)
open(f"{{os.getpid()}}.hung", "w").close()
dist.barrier(other if dist.get_rank() == 3 else None)
"""


def costs_on(ranks):
    with gloo_job(JOB, ranks) as (job, pids):
        costs = {"`top --once`, which watches for 3 s": ddpdiag("top", "--once", job.pid, status=0)}
        (job.folder / "hang").touch()
        wait_for_files(job.folder, "*.hung", ranks)
        costs["`attach`"] = ddpdiag("attach", "--verbose", job.pid, says="DEADLOCK(?s:.*)rank 3")
        costs["`collect --watch 0`"] = ddpdiag("collect", "--watch", 0, job.pid, status=0)
        return costs, stack_dumpers(pids) if ranks == RANKS else {}


def rows():
    tenths, _ = costs_on(RANKS // 10)
    costs, peers = costs_on(RANKS)
    for what, cost in costs.items():
        crowd = f"{RANKS} ranks of {THREADS} threads"
        yield Row(what, crowd, cost, tenths[what], {} if "top" in what else peers)
