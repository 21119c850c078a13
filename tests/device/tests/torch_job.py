"""A healthy job for two ranks that uses what the simulated device promises to PyTorch.

Run it with `on-device python torch_job.py [--eager]`. It exits with 0 if every
check holds.
"""

from __future__ import annotations

import argparse
import os
import tempfile

import torch
import torch._dynamo  # DDP needs it: import it once, before the ranks are forked
import torch.distributed as dist
import torch.multiprocessing as mp
from torch import nn
from torch.nn.parallel import DistributedDataParallel

WORLD = 2


def on_device(*values: int, dtype: torch.dtype = torch.int64) -> torch.Tensor:
    return torch.tensor(values, dtype=dtype).cuda()


def check_kernels(rank: int) -> None:
    for dtype in (torch.uint8, torch.int32, torch.int64, torch.half, torch.float, torch.double):
        assert torch.full((3,), 7, dtype=dtype, device="cuda").tolist() == [7] * 3
    a, b = on_device(4, 9, 2), on_device(4, 1, 5)
    assert (a.sum().item(), a.max().item(), a.min().item()) == (15, 9, 2)
    assert (a + b).tolist() == [8, 10, 7]
    assert (a - 3).tolist() == [1, 6, -1]
    assert (a[1] + b[1]).item() == 10
    for compare in (torch.ge, torch.gt, torch.le, torch.lt, torch.eq, torch.ne):
        assert compare(a, b).tolist() == compare(a.cpu(), b.cpu()).tolist()
        assert compare(a, 4).tolist() == compare(a.cpu(), 4).tolist()
    for limit in (0, 3, 9):
        mask, expected = a > limit, a.cpu() > limit
        assert (mask.any().item(), mask.all().item()) == (expected.any(), expected.all())
        assert len(a[mask]) == expected.sum()
    for dtype in (torch.uint8, torch.int64):
        for sizes in ((1, 1), (3, 5), (32, 64)):
            parts = [torch.arange(size, dtype=dtype) + 1 for size in sizes]
            assert torch.cat([part.cuda() for part in parts]).tolist() == torch.cat(parts).tolist()


def check_collectives(rank: int) -> None:
    total = on_device(rank + 1, dtype=torch.bfloat16)
    dist.all_reduce(total, async_op=True).wait()
    assert total.item() == 3
    gathered = [on_device(0) for _ in range(WORLD)]
    dist.all_gather(gathered, on_device(rank + 5))
    assert [part.item() for part in gathered] == [5, 6]
    swapped = on_device(0, 0)
    dist.all_to_all_single(swapped, on_device(10 * rank, 10 * rank + 1))
    assert swapped.tolist() == [rank, 10 + rank]
    dist.barrier()


def check_objects(rank: int) -> None:
    everyones = ["short", "a good deal longer"]
    gathered: list[str | None] = [None] * WORLD
    dist.all_gather_object(gathered, everyones[rank])
    assert gathered == everyones
    gathered = [None] * WORLD
    dist.gather_object(everyones[rank], gathered if rank == 0 else None, dst=0)
    assert rank != 0 or gathered == everyones
    objects: list[str | None] = list(everyones) if rank == 1 else [None] * WORLD
    dist.broadcast_object_list(objects, src=1)
    assert objects == everyones
    mine: list[str | None] = [None]
    dist.scatter_object_list(mine, everyones, src=0)
    assert mine == [everyones[rank]]


def check_point_to_point(rank: int) -> None:
    peer, value = 1 - rank, on_device(rank + 7)
    if rank == 0:
        dist.send(value, dst=peer)
    else:
        dist.recv(value, src=peer)
    assert value.item() == 7
    batch = [dist.P2POp(dist.irecv, value, peer), dist.P2POp(dist.isend, on_device(rank), peer)]
    for work in dist.batch_isend_irecv(batch):
        work.wait()
    assert value.item() == peer


def check_groups(rank: int) -> None:
    alone, both = dist.new_group([1]), dist.new_group([0, 1])
    value = on_device(rank + 1)
    if isinstance(alone, dist.ProcessGroup):  # only on its member
        dist.all_reduce(value, group=alone)
    assert isinstance(both, dist.ProcessGroup)
    dist.all_reduce(value, group=both)
    assert value.item() == 3


def check_training(rank: int) -> None:
    data = torch.utils.data.TensorDataset(torch.randn(16, 8))
    for make_optimizer, find_unused in ((torch.optim.SGD, False), (torch.optim.AdamW, True)):
        net = nn.Sequential(nn.Linear(8, 16), nn.ReLU(), nn.Dropout(), nn.Linear(16, 1))
        net.register_buffer("owner", torch.tensor([rank + 1.0]))
        model = DistributedDataParallel(net.cuda(), find_unused_parameters=find_unused)
        assert net.get_buffer("owner").item() == 1
        optimizer = make_optimizer(model.parameters(), lr=0.1)
        loader = torch.utils.data.DataLoader(
            data, 4, num_workers=1, multiprocessing_context="fork", pin_memory=True
        )
        for (x,) in loader:
            with model.no_sync():
                model(x.cuda(non_blocking=True)).sum().backward()
            model(x.cuda()).pow(2).mean().backward()
            optimizer.step()
            optimizer.zero_grad()


def check_convolution(rank: int) -> None:
    net = nn.Sequential(nn.Conv2d(3, 4, 3), nn.BatchNorm2d(4)).cuda()
    DistributedDataParallel(net)(torch.randn(2, 3, 8, 8).cuda()).sum().backward()
    assert all(parameter.grad is not None for parameter in net.parameters())


def check_join(rank: int) -> None:
    model = DistributedDataParallel(nn.Linear(8, 1).cuda())
    with model.join():
        for _ in range(2 + rank):
            model(torch.randn(4, 8).cuda()).sum().backward()


def check_graph(rank: int) -> None:
    value = on_device(1)
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        dist.all_reduce(value)
        dist.all_reduce(value, async_op=True).wait()
    assert value.item() == 1
    for _ in range(3):
        graph.replay()
    assert value.item() == WORLD**6


def check_abort(rank: int) -> None:
    os.environ["TORCH_NCCL_ASYNC_ERROR_HANDLING"] = "0"  # as PyTorch asks of a job that aborts
    group, on_host = dist.new_group(), dist.new_group(backend="gloo")
    assert isinstance(group, dist.ProcessGroup)
    dist.all_reduce(on_device(1), group=group)
    torch.cuda.synchronize()
    # A kernel may end before its proxy thread has sent the last bytes, which an abort would drop.
    dist.all_reduce(torch.zeros(1), group=on_host)
    if rank == 0:
        dist.all_reduce(on_device(1), group=group)
        assert not torch.cuda.current_stream().query()
        dist.distributed_c10d._abort_process_group(group)
        torch.cuda.synchronize()
    dist.all_reduce(torch.zeros(1), group=on_host)  # rank 0 must not see its peer leave first
    if rank == 1:
        dist.distributed_c10d._abort_process_group(group)


def run_rank(rank: int, store: str, eager: bool) -> None:
    torch.cuda.set_device(rank)
    dist.init_process_group(
        "nccl",
        init_method=f"file://{store}",
        rank=rank,
        world_size=WORLD,
        device_id=torch.device("cuda", rank) if eager else None,
    )
    for check in (
        check_kernels,
        check_collectives,
        check_objects,
        check_point_to_point,
        check_groups,
        check_training,
        check_convolution,
        check_join,
        check_graph,
        check_abort,
    ):
        check(rank)
    dist.destroy_process_group()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--eager", action="store_true", help="pass device_id")
    eager = parser.parse_args().eager
    os.environ["GLOO_SOCKET_IFNAME"] = "lo"
    with tempfile.TemporaryDirectory() as folder:
        store = os.path.join(folder, "store")
        mp.start_processes(run_rank, (store, eager), nprocs=WORLD, start_method="fork")


if __name__ == "__main__":
    main()
