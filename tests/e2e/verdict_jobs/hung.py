"""Jobs that hang while something in them keeps moving. The first argument names the one to run."""

import os
import signal
import sys
import threading
import time

import torch
import torch.distributed as dist


def cycle(rank):
    other = dist.new_group()
    dist.barrier(other if rank == 0 else None)


def heartbeat(rank):
    def beat(group):
        while True:
            dist.all_reduce(torch.ones(1), group=group)
            time.sleep(0.2)

    threading.Thread(target=beat, args=[dist.new_group()], daemon=True).start()
    for step in range(20):
        if (rank, step) == (1, 10):
            time.sleep(3600)  # heartbeat
        dist.all_reduce(torch.ones(10_000))


def spin_on_is_completed(rank):
    if rank == 1:
        time.sleep(3600)  # spin_on_is_completed
    work = dist.all_reduce(torch.ones(1), async_op=True)
    while not work.is_completed():
        pass


def after_the_group_is_destroyed(rank):
    dist.barrier()
    dist.destroy_process_group()
    if rank == 1:
        os.read(os.pipe()[0], 1)  # after_the_group_is_destroyed


def serve(rank, stuck=None):
    dist.barrier()
    while not os.path.exists("go"):
        if rank == stuck:
            os.read(os.pipe()[0], 1)  # one_worker_elsewhere
        time.sleep(0.05)


def one_worker_elsewhere(rank):
    serve(rank, stuck=1)


def cycle_beside_a_thread(rank):
    if rank == 1:
        threading.Thread(target=threading.Event().wait, name="uploader", daemon=True).start()
    cycle(rank)


def cycle_after_a_handled_sigterm(rank):
    signal.signal(signal.SIGTERM, lambda *_: None)
    pids = [None] * dist.get_world_size()
    dist.all_gather_object(pids, os.getpid())
    os.kill(pids[rank - 1], signal.SIGTERM)
    cycle(rank)


if __name__ == "__main__":
    dist.init_process_group("gloo")
    globals()[sys.argv[1]](dist.get_rank())
