"""Rank 0 makes one extra all-reduce in each epoch. It pairs with the others' next one, which has
the same size, so the job hangs only 13 epochs and 36,000 calls later.
"""

import torch
import torch.distributed as dist

from common import distributed

with distributed() as job:
    loss, score = torch.zeros(1).to(job.device), torch.zeros(1).to(job.device)
    for _epoch in range(13):
        for _step in range(2800):
            dist.all_reduce(loss)
        if job.rank == 0 or job.fixed:
            dist.all_reduce(score)
