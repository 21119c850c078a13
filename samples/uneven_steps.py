"""The data is split by hand, so the last rank gets one batch fewer than the others."""

import torch
import torch.distributed as dist
from torch import nn
from torch.nn.parallel import DistributedDataParallel
from torch.utils.data import DataLoader, DistributedSampler, Subset, TensorDataset

from common import Job, distributed

BATCH_SIZE = 16


def make_loader(job: Job) -> DataLoader[tuple[torch.Tensor, ...]]:
    size = 24 * BATCH_SIZE * job.world_size + job.world_size - 1
    dataset = TensorDataset(torch.randn(size, 32), torch.randn(size, 1))
    if job.fixed:
        return DataLoader(dataset, BATCH_SIZE, sampler=DistributedSampler(dataset))
    return DataLoader(Subset(dataset, range(job.rank, size, job.world_size)), BATCH_SIZE)


with distributed() as job:
    net = nn.Sequential(nn.Linear(32, 64), nn.ReLU(), nn.Linear(64, 1))
    model = DistributedDataParallel(net.to(job.device))
    optimizer = torch.optim.SGD(model.parameters(), lr=0.01)

    for inputs, targets in make_loader(job):
        optimizer.zero_grad()
        loss = nn.functional.mse_loss(model(inputs.to(job.device)), targets.to(job.device))
        loss.backward()
        optimizer.step()

    dist.barrier()
    if job.rank == 0:
        print("training finished")
