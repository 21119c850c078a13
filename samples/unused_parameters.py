"""A batch without masks skips the mask head, so one rank never finishes that bucket."""

import torch
from torch import nn
from torch.nn.parallel import DistributedDataParallel

from common import FEATURES, distributed


class Detector(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.box_head = nn.Linear(FEATURES, 4)
        self.mask_head = nn.Linear(FEATURES, 16)

    def forward(self, images: torch.Tensor, has_masks: bool) -> torch.Tensor:
        loss: torch.Tensor = self.box_head(images).sum()
        if has_masks:
            loss = loss + self.mask_head(images).sum()
        return loss


with distributed() as job:
    model = DistributedDataParallel(Detector().to(job.device), find_unused_parameters=job.fixed)
    for step in range(8):
        loss = model(job.batch(), has_masks=not (job.rank == 1 and step == 5))
        loss.backward()
