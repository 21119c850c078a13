"""Rank 0 alone keeps a model for evaluation, and wraps it in DDP, whose constructor needs all."""

import torch.distributed as dist
from torch import nn
from torch.nn.parallel import DistributedDataParallel

from common import FEATURES, distributed, small_model, train

with distributed() as job:
    model = small_model(job)
    if job.rank == 0:
        averaged: nn.Module = nn.Linear(FEATURES, 1).to(job.device)
        if not job.fixed:
            averaged = DistributedDataParallel(averaged)
    dist.barrier()
    train(job, model, steps=3)
