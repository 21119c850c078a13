"""Jobs that go on until the file `stop` exists. Their delays are sleeps, which load cannot hide."""

import sys
import time
from pathlib import Path

import torch
import torch.distributed as dist

dist.init_process_group("gloo")
rank, size = dist.get_rank(), dist.get_world_size()


def _steps():
    for step in range(10**6):
        yield step
        if step == 3:
            Path("under-way").touch()
        if step % 10 == 9:
            stops = torch.tensor(float(Path("stop").exists()))
            dist.all_reduce(stops)
            if stops:
                return


class _Samples(torch.utils.data.Dataset):
    def __len__(self):
        return 10**6

    def __getitem__(self, index):
        if rank == 1:
            time.sleep(0.15)  # slow_storage
        return torch.zeros(8)


def slow_storage():
    model = torch.nn.parallel.DistributedDataParallel(torch.nn.Linear(8, 1))
    for _, inputs in zip(_steps(), torch.utils.data.DataLoader(_Samples(), num_workers=1)):
        time.sleep(0.03)
        model(inputs).sum().backward()


class _SlowSamples(_Samples):
    def __getitem__(self, index):
        time.sleep(0.08)  # slow_input
        return torch.zeros(8)


def slow_input():
    model = torch.nn.parallel.DistributedDataParallel(torch.nn.Linear(8, 1))
    for _, inputs in zip(_steps(), torch.utils.data.DataLoader(_SlowSamples(), num_workers=1)):
        time.sleep(0.02)
        model(inputs).sum().backward()


def microbatches():
    first, second = torch.nn.Linear(8, 1), torch.nn.Linear(8, 1)
    optimizers = [torch.optim.SGD(part.parameters()) for part in (first, second)]
    for _step in range(12):
        for _microbatch in range(4):
            (first(torch.ones(8)) + second(torch.ones(8))).backward()
            dist.all_reduce(first.weight.grad)
            time.sleep(0.02)
        for optimizer in optimizers:
            optimizer.step()
    dist.barrier()


def _pipeline(work):
    data = torch.zeros(4)
    for _ in _steps():
        for order in (1, -1):
            for _microbatch in range(2):
                if 0 <= rank - order < size:
                    dist.recv(data, rank - order)
                work()
                if 0 <= rank + order < size:
                    dist.send(data, rank + order)


def even_stages():
    _pipeline(lambda: time.sleep(0.04))


def slow_stage():
    _pipeline(lambda: time.sleep(0.06 if rank == 1 else 0.01))  # slow_stage


def taking_turns():
    for step in _steps():
        time.sleep(0.2 if step % size == rank else 0.01)  # taking_turns
        dist.barrier()


globals()[sys.argv[1]]()
dist.destroy_process_group()
