"""Jobs in which a rank's number is no identity: worlds.py JOB PORT [PROCESS THAT SLEEPS]"""

import multiprocessing
import os
import sys
import time
from datetime import timedelta

import torch
import torch.distributed as dist
from torch.distributed import distributed_c10d as c10d

FORK = multiprocessing.get_context("fork")
PORT = int(sys.argv[2])
SLEEPER = int(sys.argv[3]) if sys.argv[3:] else None


def init_process_group(name, port, member, size):
    """As RL trainers write it, under this very name."""
    store, *_ = next(dist.rendezvous(f"tcp://127.0.0.1:{port}", member, size))
    group, _ = c10d._new_process_group_helper(
        size, member, [], "gloo", dist.PrefixStore(name, store), name, timeout=timedelta(minutes=30)
    )
    c10d._world.pg_group_ranks[group] = {index: index for index in range(size)}
    return group


def join_world(path, rank, size):
    dist.init_process_group("gloo", store=dist.FileStore(path, size), rank=rank, world_size=size)


def work(process, step):
    if step == 2 and process == SLEEPER:
        print("under way", flush=True)
        time.sleep(3600)  # sleeps
    # Longer than a proof takes.
    time.sleep(1 if (process, step) == (3, 1) else 0)


def sync_weights(process):
    """Processes 0 and 1 train, and 2 and 3 receive from 0."""
    updates = init_process_group("updates", PORT, max(process - 1, 0), 3) if process != 1 else None
    for step in range(4):
        work(process, step)
        if updates:
            dist.all_reduce(torch.ones(16), group=updates)
        dist.barrier()


def side_group():
    dist.init_process_group("gloo")
    sync_weights(dist.get_rank())


def two_worlds(process=None):
    process = int(os.environ["RANK"]) if process is None else process
    join_world(f"world{process // 2}", process % 2, 2)
    dist.barrier(dist.new_group([0, 1]))
    sync_weights(process)


def two_worlds_without_launcher():
    processes = [FORK.Process(target=two_worlds, args=(index,)) for index in range(4)]
    for process in processes:
        process.start()
    for process in processes:
        process.join()


def smaller_world():
    dist.init_process_group("gloo")
    process = dist.get_rank()
    dist.barrier(dist.new_group([0, 1]))
    dist.barrier()
    dist.destroy_process_group()
    if process == 0:
        return
    join_world("finalists", 3 - process, 3)
    pair = dist.new_group([0, 1])
    for step in range(4):
        work(process, step)
        if process > 1:
            dist.all_reduce(torch.ones(2), group=pair)
        dist.barrier()


def help_rank(rank, size, ready):
    join_world("helpers", rank, size)
    dist.barrier()
    ready.set()
    time.sleep(3600)


def helper_world():
    dist.init_process_group("gloo")
    rank, size = dist.get_rank(), dist.get_world_size()
    dist.barrier()
    spawn = multiprocessing.get_context("spawn")
    ready = spawn.Event()
    spawn.Process(target=help_rank, args=(rank, size, ready), daemon=True).start()
    ready.wait()
    for step in range(4):
        work(rank, step)
        dist.barrier()


def full_table():
    """Ranks 0 and 1 work on a group that rank 0 cannot record, for longer than the stall time."""
    dist.init_process_group("gloo")
    rank = dist.get_rank()
    held = [dist.new_group([0]) for _ in range(515)]
    pair = dist.new_group([0, 1])
    for _ in range(60 if rank < 2 else 0):
        time.sleep(0.1)
        dist.all_reduce(torch.ones(len(held)), group=pair)
    dist.barrier()
    os._exit(0)


def one_of_two_jobs():
    """Each job has a rank that waits, and together they would wait for each other."""
    job = int(os.environ["JOB"])
    dist.init_process_group("gloo")
    rank = dist.get_rank()
    dist.barrier()
    open(f"up{job}", "w").close()
    while not os.path.exists(f"up{1 - job}"):
        time.sleep(0.05)
    time.sleep(6 if rank == job else 0)
    dist.all_reduce(torch.ones(4 + job))


if __name__ == "__main__":
    globals()[sys.argv[1]]()
    if dist.is_initialized():
        dist.destroy_process_group()
