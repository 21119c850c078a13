"""Runs scenarios such as `nccl:training` in turn, each on two ranks forked from one import.

A rank writes its pid to SCENARIO-RANK.json when it starts, and its result when it ends. Tests find
lines by the comments that end them.
"""

import hashlib
import json
import os
import sys
from pathlib import Path

import torch
import torch._dynamo  # DDP needs it: import it once, before the ranks are forked
import torch.distributed as dist
import torch.multiprocessing as mp
from torch import nn
from torch.nn.parallel import DistributedDataParallel

WORLD = 2


def ones(count, dtype=torch.float32):
    return torch.ones(count, dtype=dtype).to("cuda" if dist.get_backend() == "nccl" else "cpu")


def settle():
    if dist.get_backend() == "nccl":
        torch.cuda.synchronize()


def calls(rank):
    operation, peer = dist.ReduceOp, 1 - rank
    dist.all_reduce(ones(3))  # first call
    dist.all_reduce(ones(4, torch.int64), operation.MAX, async_op=True).wait()
    dist.broadcast(ones(5, torch.uint8), 1)
    dist.reduce(ones(6, torch.float64), 1, operation.PRODUCT)
    dist.all_gather([ones(7), ones(7)], ones(7))
    dist.gather(ones(8), [ones(8), ones(8)] if rank == 1 else None, 1)
    dist.scatter(ones(9), [ones(9), ones(9)] if rank == 1 else None, 1)
    dist.all_to_all_single(ones(10), ones(10))
    dist.all_to_all_single(ones(2 + 4 * rank), ones(4), [1 + 2 * rank] * 2, [1, 3])
    dist.all_gather_into_tensor(ones(22), ones(11))
    dist.reduce_scatter_tensor(ones(12, torch.int32), ones(24, torch.int32), operation.MIN)
    dist.all_reduce_coalesced([ones(6), ones(7)])
    dist.barrier()
    if dist.get_backend() == "nccl":
        dist.reduce_scatter(ones(14), [ones(14), ones(14)], operation.AVG)
        dist.all_to_all([ones(15), ones(15)], [ones(15), ones(15)])
    else:
        dist.monitored_barrier()
    (dist.recv if rank else dist.send)(ones(16), peer)
    # More than the shim holds one by one.
    batch = [dist.P2POp(call, ones(17), peer) for call in (dist.isend, dist.irecv) * 50]
    for work in dist.batch_isend_irecv(batch):
        work.wait()


def groups(rank):
    alone, both = dist.new_group([1]), dist.new_group([0, 1])
    if rank == 1:
        dist.all_reduce(ones(2), group=alone)
    dist.all_reduce(ones(3), group=both)
    settle()
    dist.destroy_process_group(both)
    dist.barrier()


def splitting(rank):
    group = dist.split_group(split_ranks=[[0, 1]])
    dist.all_reduce(ones(1), group=group)
    alone = dist.split_group(group, [[0], [1]])
    dist.all_reduce(ones(2), group=alone)
    settle()
    if rank == 1:
        dist.all_reduce(ones(3), group=dist.shrink_group([0], group))


def training(rank):
    torch.manual_seed(rank)
    device = ones(1).device
    layers = nn.Sequential(nn.Linear(8, 16), nn.ReLU(), nn.Dropout(), nn.Linear(16, 1))
    model = DistributedDataParallel(layers.to(device))  # model
    optimizer = torch.optim.AdamW(model.parameters(), lr=0.1)
    for _ in range(5):
        loss = model(torch.randn(4, 8).to(device)).pow(2).mean()
        loss.backward()  # backward
        optimizer.step()
        optimizer.zero_grad()
    weights = [parameter.flatten().tolist() for parameter in model.parameters()]
    return hashlib.sha256(repr(weights).encode()).hexdigest()


def exceptions(rank):
    group, options = dist.group.WORLD, dist.BroadcastOptions()
    options.rootRank = 7
    raised = []
    for attempt in (
        lambda: group.broadcast([ones(1)], options),
        lambda: dist.all_gather([ones(1)], ones(1)),
        lambda: dist.all_to_all_single(ones(3), ones(3)),
    ):
        try:
            attempt()
        except Exception as error:
            raised.append([type(error).__name__, str(error)])
    dist.all_reduce(ones(2))
    return raised


def forking(rank):
    dist.all_reduce(ones(1))
    for uses_group in (False, True):
        child = os.fork()  # fork
        if child == 0:
            os.write(2, b"what(): from the child\n")
            if uses_group:
                dist.all_reduce(ones(5), async_op=True)  # inherited
            os._exit(3)
        os.waitpid(child, 0)
    dist.all_reduce(ones(2))
    return child


def graph(rank):
    value, captured = ones(4), torch.cuda.CUDAGraph()
    dist.barrier()
    with torch.cuda.graph(captured):
        dist.all_reduce(value)  # captured
        dist.broadcast(value, 1, async_op=True).wait()
    for _ in range(3):
        captured.replay()
    return value.tolist()


def stuck(rank):
    value = ones(1)
    dist.all_reduce(value)
    value.item()
    if rank == 0:
        print("about to block", flush=True)
        dist.all_reduce(value, async_op=True).wait()
        value.item()
    os.read(os.pipe()[0], 1)


def runs_ahead(rank):
    value = ones(4)
    for step in range(1, 101):
        if rank == 1 and step == 15:
            dist.broadcast(value, 0)  # goes wrong
        dist.all_reduce(value)
    print(f"reached step {step}", flush=True)
    value.tolist()


def run_rank(rank, scenario):
    backend, name, *eager = scenario.split(":")
    record = Path(f"{scenario}-{rank}.json")
    record.write_text(json.dumps({"pid": os.getpid()}))
    if backend == "nccl":
        torch.cuda.set_device(rank)
    options = {"device_id": torch.device("cuda", rank)} if eager else {}
    store = f"file://{Path.cwd()}/{scenario}.store"
    dist.init_process_group(backend, store, rank=rank, world_size=WORLD, **options)
    result = globals()[name](rank)
    settle()
    dist.destroy_process_group()
    record.write_text(json.dumps({"pid": os.getpid(), "result": result}))


if __name__ == "__main__":
    for scenario in sys.argv[1:]:
        mp.start_processes(run_rank, (scenario,), nprocs=WORLD, start_method="fork")
