"""A Dataset waits for the other ranks with a barrier, and a forked DataLoader worker runs it."""

import torch
import torch.distributed as dist
from torch.utils.data import DataLoader, Dataset

from common import FEATURES, distributed, small_model


class Shards(Dataset[torch.Tensor]):
    def __init__(self) -> None:
        self.is_prepared = False

    def prepare(self) -> None:
        if not self.is_prepared:
            dist.barrier()  # until rank 0 has downloaded the shards
            self.is_prepared = True

    def __len__(self) -> int:
        return 16

    def __getitem__(self, index: int) -> torch.Tensor:
        self.prepare()
        return torch.randn(FEATURES)


with distributed() as job:
    model = small_model(job)
    shards = Shards()
    if job.fixed:
        shards.prepare()
    for batch in DataLoader(shards, 4, num_workers=1, multiprocessing_context="fork"):
        model(batch.to(job.device)).sum().backward()
