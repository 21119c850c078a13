"""The ranks sum their class counts. The last shard lacks a class, so its tensor is shorter."""

import torch
import torch.distributed as dist

from common import distributed, small_model, train

CLASSES = 10

with distributed() as job:
    train(job, small_model(job), steps=3)
    labels = torch.arange(100) % (CLASSES - 1 if job.is_last else CLASSES)
    counts = torch.bincount(labels, minlength=CLASSES if job.fixed else 0).to(job.device)
    dist.all_reduce(counts)
