"""Two Gloo ranks, forked after the slow imports. The argument picks what they do."""

import ctypes
import os
import sys
import time

import torch
import torch._dynamo  # DDP would import it in each rank.
import torch.distributed as dist
import torch.multiprocessing as mp

PR_SET_PTRACER = 0x59616D61


def say(text):
    os.write(1, f"{text}\n".encode())


def mismatch(rank):
    dist.all_reduce(torch.ones(4))
    say(f"rank {rank} is process {os.getpid()}")
    if rank == 0:
        dist.barrier()
    else:
        dist.all_reduce(torch.ones(4))


def sleeper(rank):
    dist.all_reduce(torch.ones(4))
    say(f"rank {rank} is process {os.getpid()}")
    if rank == 1:
        time.sleep(3600)
    dist.all_reduce(torch.ones(4))


def pipeline(rank):
    dist.barrier()
    say(f"rank {rank} is process {os.getpid()}")
    token = torch.ones(1)
    while True:
        for call in (dist.send, dist.recv) if rank == 0 else (dist.recv, dist.send):
            call(token, 1 - rank)


def train(rank, goes_on):
    torch.manual_seed(rank)
    model = torch.nn.parallel.DistributedDataParallel(torch.nn.Linear(256, 256))
    optimizer = torch.optim.SGD(model.parameters(), lr=0.01)
    step = 0
    while goes_on(step):
        optimizer.zero_grad()
        (model(torch.randn(64, 256)) - 1).square().mean().backward()
        optimizer.step()
        step += 1
    return step, model.module.weight


def twice(rank):
    """Trains until the file `enough` exists, then as many steps again from the same seed."""

    def not_enough(step):
        if step == 1:
            say(f"rank {rank} is process {os.getpid()}")
        time.sleep(0.02)
        enough = torch.tensor([float(os.path.exists("enough"))])
        dist.broadcast(enough, 0)
        return not enough.item()

    steps, watched = train(rank, not_enough)
    _, alone = train(rank, lambda step: step < steps)
    say(f"rank {rank}: same weights: {torch.equal(watched, alone)}")


def main(rank):
    ctypes.CDLL(None).prctl(PR_SET_PTRACER, ctypes.c_long(-1), 0, 0, 0)  # Only matters under Yama.
    address = f"tcp://127.0.0.1:{sys.argv[2]}"
    dist.init_process_group("gloo", init_method=address, rank=rank, world_size=2)
    globals()[sys.argv[1]](rank)
    dist.destroy_process_group()


mp.start_processes(main, nprocs=2, start_method="fork")
