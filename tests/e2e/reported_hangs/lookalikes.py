"""Correct programs that look like faults. The first argument names the one to run, on 3 ranks."""

import contextlib
import datetime
import os
import sys
import time

import torch
import torch.distributed as dist
from torch import nn
from torch.distributed.algorithms.ddp_comm_hooks import powerSGD_hook
from torch.nn.parallel import DistributedDataParallel as DDP

LONGER_THAN_A_DEADLOCK_TAKES = 3


def train(model, steps):
    for _ in range(steps):
        model(torch.randn(2, 4)).sum().backward()


def a_timeout_that_is_handled(rank):
    spare = dist.new_group()
    if rank == 0:
        with contextlib.suppress(RuntimeError):
            dist.recv(torch.ones(1), 1, dist.new_group([0, 1], datetime.timedelta(seconds=1)))
    else:
        dist.new_group([0, 1], datetime.timedelta(seconds=1))
    dist.monitored_barrier(spare, datetime.timedelta(seconds=200))


def the_job_starts_again(rank):
    train(DDP(nn.Linear(4, 1)), 2)
    dist.destroy_process_group()
    dist.init_process_group("gloo", f"file://{os.getcwd()}/again", rank=rank, world_size=3)
    train(DDP(nn.Linear(4, 2)), 3)


def calls_are_waited_for_late_and_in_another_order(rank):
    groups = [dist.new_group(), dist.new_group()]
    if rank == 0:
        groups.reverse()
    first = dist.all_reduce(torch.ones(2), group=groups[0], async_op=True)
    time.sleep(LONGER_THAN_A_DEADLOCK_TAKES)
    dist.all_reduce(torch.ones(2), group=groups[1])
    first.wait()


def a_ring_of_transfers_and_a_receive_from_anyone(rank):
    receive = dist.P2POp(dist.irecv, torch.ones(1), (rank - 1) % 3)
    for work in dist.batch_isend_irecv(
        [receive, dist.P2POp(dist.isend, torch.ones(1), (rank + 1) % 3)]
    ):
        work.wait()
    if rank == 0:
        for _ in range(2):
            dist.recv(torch.ones(4), tag=7)
    else:
        dist.send(torch.ones(4), 0, tag=7)


def sizes_that_may_differ(rank):
    dist.all_to_all_single(torch.ones(6), torch.ones(3 * (rank + 1)), [1, 2, 3], [rank + 1] * 3)
    dist.all_gather_object([None] * 3, "x" * 100 * rank)
    dist.gather_object("y" * rank, [None] * 3 if rank == 0 else None)
    model = DDP(nn.Embedding(9, 2, sparse=True))
    for _ in range(3):
        model(torch.arange(rank + 1)).sum().backward()


def hooks_and_accumulation(rank):
    compressed = DDP(nn.Sequential(nn.Linear(4, 32), nn.Linear(32, 32)))
    compressed.register_comm_hook(
        powerSGD_hook.PowerSGDState(None, 1, 2), powerSGD_hook.powerSGD_hook
    )
    train(compressed, 5)
    train(DDP(nn.Linear(4, 1), static_graph=True), 3)
    model = DDP(nn.Linear(4, 1))
    for _ in range(3):
        train(model, 1)
        with model.no_sync():
            train(model, rank)


def each_rank_uses_other_parameters(rank):
    class Choice(nn.ModuleList):
        def forward(self, x):
            return self[rank](x)

    train(DDP(Choice(nn.Linear(4, 1) for _ in range(3)), find_unused_parameters=True), 4)


def a_subgroup_works_on_after_a_rank_has_left(rank):
    pair = dist.new_group([0, 1])
    dist.barrier()
    if rank < 2:
        time.sleep(LONGER_THAN_A_DEADLOCK_TAKES * rank)
        dist.all_reduce(torch.ones(1), group=pair)


if __name__ == "__main__":
    dist.init_process_group("gloo")
    globals()[sys.argv[1]](dist.get_rank())
    dist.destroy_process_group()
