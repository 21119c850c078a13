"""Hangs whose rank is easy to name, and whose story is easy to get wrong. Each runs on 3 ranks."""

import logging
import os
import subprocess
import sys
import time

import torch
import torch.distributed as dist
from torch import nn
from torch.nn.parallel import DistributedDataParallel as DDP


def cut_graph(rank):
    model = DDP(nn.Linear(4, 1))
    for step in range(5):
        loss = model(torch.ones(4)).sum()
        if (rank, step) == (1, 3):
            loss = torch.zeros((), requires_grad=True)
        loss.backward()
        dist.barrier()


def wrong_group(rank):
    evaluators = dist.new_group()
    for step in range(4):
        dist.all_reduce(torch.ones(4), group=None if (rank, step) == (2, 2) else evaluators)


def more_layers(rank):
    DDP(nn.Sequential(*(nn.Linear(4, 4) for _ in range(3 if rank == 0 else 2))))


def wider_layer(rank):
    DDP(nn.Linear(4, 8 if rank == 2 else 4))


def handler_that_logs(rank):
    model = DDP(nn.Linear(4, 1))
    for step in range(4):
        try:
            inputs = torch.ones(4) * int("x" if (rank, step) == (1, 2) else "1")
            model(inputs).sum().backward()
        except ValueError:
            logging.exception("bad sample")
    dist.barrier()


def extra_call_in_a_pipeline(rank):
    for step in range(6):
        if rank > 0:
            dist.recv(torch.ones(4), rank - 1)
        if (rank, step) == (1, 4):
            dist.barrier()
        if rank < 2:
            dist.send(torch.ones(4), rank + 1)
    dist.barrier()


def generation_loop(rank):
    for _ in range(3 if rank == 1 else 5):
        dist.all_reduce(torch.ones(8))
    dist.barrier()


def batches_that_cross(rank):
    for function, peer in [(dist.irecv, rank - 1), (dist.isend, rank + 1)]:
        for work in dist.batch_isend_irecv([dist.P2POp(function, torch.ones(1), peer % 3)]):
            work.wait()


def full_pipe(rank):
    if rank == 1:
        reader = subprocess.Popen(["sleep", "3600"], stdin=subprocess.PIPE)
        os.write(reader.stdin.fileno(), bytes(1 << 20))
    dist.barrier()


def zmq_receive(rank):
    if rank == 1:
        import zmq

        rewards = zmq.Context().socket(zmq.PULL)
        rewards.bind("inproc://rewards")
        rewards.recv()
    dist.barrier()


def traceback_in_a_log_file(rank):
    if rank == 1:
        with open("train.log", "w") as log:
            log.write('Traceback (most recent call last):\n  File "a.py", line 1\nOldError: x\n')
        time.sleep(3600)
    dist.barrier()


if __name__ == "__main__":
    dist.init_process_group("gloo")
    globals()[sys.argv[1]](dist.get_rank())
    dist.destroy_process_group()
