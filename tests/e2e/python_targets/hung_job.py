"""Three ranks that end in a hang: hung_job.py BACKEND STORE WARM_UP_CALLS.

Each writes its pid to a file named after it just before its last call.
"""

import os
import sys
import time
from pathlib import Path

import torch
import torch.distributed as dist

backend, store, warm_up = sys.argv[1], sys.argv[2], int(sys.argv[3])
device = "cuda" if backend == "nccl" else "cpu"


def announce(name):
    Path(f"{name}.new").write_text(str(os.getpid()))
    os.rename(f"{name}.new", f"{name}.pid")


def ones(*sizes, dtype=torch.float32):
    return torch.ones(*sizes, dtype=dtype).to(device)


def fork_children():
    if os.fork() == 0:
        announce("bystander")
        time.sleep(1000)
    if os.fork() == 0:
        announce("intruder")
        dist.all_reduce(ones(1))  # intruder


def main(rank):
    if backend == "nccl":
        torch.cuda.set_device(rank % torch.cuda.device_count())
    dist.init_process_group(backend, init_method=f"file://{store}", rank=rank, world_size=3)
    pair = dist.new_group([1, 2])
    dist.new_group([0, 2])
    for _ in range(warm_up):
        dist.all_reduce(ones(1))
    dist.broadcast(ones(2, 3, dtype=torch.int64), 0)  # broadcast
    dist.all_gather([ones(4) for _ in range(3)], ones(4))
    dist.barrier()
    if rank == 0 and backend == "gloo":
        fork_children()
    if rank != 0:
        dist.all_reduce(ones(5), group=pair)
    announce(f"rank{rank}")
    if rank == 0:
        dist.barrier()  # last of 0
    elif rank == 1:
        dist.all_reduce(ones(7), group=pair)  # last of 1
    time.sleep(1000)


main(0 if os.fork() else 1 if os.fork() else 2)
