"""Rank 0 of an earlier run is still alive, and holds the port that the new run needs.

It starts its own ranks: run it with `python`.
"""

import multiprocessing
import sys
import time

import torch.distributed as dist

from common import become_rank, distributed, free_port, parse_options, small_model, train

fork = multiprocessing.get_context("fork")
port = free_port()
is_listening = fork.Event()


def earlier_run() -> None:
    become_rank(0, 1, "127.0.0.1", port)
    dist.init_process_group("gloo")
    is_listening.set()
    time.sleep(3600)


def run_rank(rank: int) -> None:
    become_rank(rank, 2, "127.0.0.1", port)
    with distributed() as job:
        train(job, small_model(job), steps=3)


leftover = fork.Process(target=earlier_run, daemon=True)
leftover.start()
is_listening.wait()
time.sleep(2)
if parse_options().fixed:
    leftover.terminate()
    leftover.join()

ranks = [fork.Process(target=run_rank, args=(rank,)) for rank in range(2)]
for process in ranks:
    process.start()
for process in ranks:
    process.join()
sys.exit(any(process.exitcode for process in ranks))
