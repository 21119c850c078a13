import sys

import torch
import torch.distributed as dist

CASE = sys.argv[1]
dist.init_process_group("gloo")
model = torch.compile(torch.nn.parallel.DistributedDataParallel(torch.nn.Linear(4, 1)))


@torch.compile
def mean_over_ranks(value):
    total = value * 2
    dist.all_reduce(total)
    return total / 4


for step in range(6):
    # Only rank 1 compiles again, while the other waits.
    loss = model(torch.randn(3 if dist.get_rank() == 1 and step == 2 else 2, 4)).square().mean()
    loss.backward()
    if step == 3 and (CASE != "branch" or dist.get_rank() == 0):
        mean_over_ranks(loss.detach())  # branch
dist.destroy_process_group()
