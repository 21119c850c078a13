"""The README's job. A detector shares its count of boxes, but not for a batch without any."""

import torch
import torch.distributed as dist
from torch.nn.parallel import DistributedDataParallel

dist.init_process_group("gloo")
model = DistributedDataParallel(torch.nn.Linear(64, 4))
counts = [torch.ones(1) for _ in range(dist.get_world_size())]
batches = [(torch.randn(8, 64), [torch.rand(4)] * 3) for _ in range(20)]
if dist.get_rank() == 2:
    batches[7] = (torch.randn(8, 64), [])

for images, boxes in batches:
    count = torch.full([1], float(len(boxes)))
    if len(boxes) > 0:
        dist.all_gather(counts, count)
    loss = model(images).sum() / sum(counts)
    loss.backward()
