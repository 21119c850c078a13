"""Jobs that hang, and may free themselves. The arguments are a backend and the job's name."""

import contextlib
import ctypes
import datetime
import os
import sys
import threading
import time
from pathlib import Path

import torch
import torch.distributed as dist

SHORT = datetime.timedelta(seconds=3)
backend, name = sys.argv[1:]
rank = int(os.environ["RANK"])
device = torch.device("cuda", rank) if backend == "nccl" else torch.device("cpu")


def values():
    return torch.ones(4).to(device)


def cross():
    """Each rank waits for a call that the other never makes."""
    dist.all_reduce(values(), group=other if rank else None, async_op=True).wait()
    torch.cuda.synchronize() if backend == "nccl" else None


def survive(action):
    try:
        action()
    except RuntimeError:
        Path(f"recovered{rank}").touch()
    os._exit(0)


def timeout_set_later():
    for group in (None, other):
        dist.distributed_c10d._set_pg_timeout(SHORT, group)
    survive(cross)


def receive_on_a_group_that_began_impatient():
    """Gloo's transfers keep the timeout that their group was made with."""
    group = dist.new_group(timeout=SHORT)
    dist.distributed_c10d._set_pg_timeout(datetime.timedelta(hours=1), group)
    with contextlib.suppress(RuntimeError):
        dist.recv(values(), 1 - rank, group)
    Path(f"recovered{rank}").touch()


def timeout_that_nothing_enforces():
    for group in (None, other):
        dist.distributed_c10d._set_pg_timeout(SHORT, group)
    cross()


def default_timeout_caught():
    survive(cross)


def error_passed_on():
    try:
        cross()
    except Exception as error:
        print(error)
        raise


def timer_beside_a_mismatch():
    def start_again():
        Path(f"recovered{rank}").touch()
        while len(list(Path().glob("recovered?"))) < 2:
            time.sleep(0.05)
        os._exit(0)

    threading.Timer(3, start_again).start()
    dist.broadcast(values(), 1 - rank)


def timer_that_does_nothing():
    threading.Timer(3, Path(f"fired{rank}").touch).start()
    dist.broadcast(values(), 1 - rank)


def copy_behind_a_call(to):
    """Rank 1 joins the first call only after the second."""
    data = values()
    if rank == 0:
        dist.all_reduce(values())
        to.copy_(data, non_blocking=True)
    with torch.cuda.stream(torch.cuda.Stream()):
        dist.all_reduce(data, group=other)
    if rank == 1:
        torch.cuda.synchronize()
        dist.all_reduce(data)
    torch.cuda.synchronize()
    dist.destroy_process_group()


def copy_to_pinned_memory():
    copy_behind_a_call(torch.empty(4, pin_memory=True))


def copy_to_registered_memory():
    to = torch.empty(4)
    ctypes.CDLL(None).cudaHostRegister(ctypes.c_void_p(to.data_ptr()), ctypes.c_size_t(16), 0)
    copy_behind_a_call(to)


def copy_to_pageable_memory():
    copy_behind_a_call(torch.empty(4))


if backend == "nccl":
    torch.cuda.set_device(device)
dist.init_process_group(backend)
other = dist.new_group()
for group in (None, other):
    dist.barrier(group)
globals()[name]()
