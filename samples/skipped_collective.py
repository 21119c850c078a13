"""Only rank 0 logs, and the all-reduce of the loss has slipped under the same `if`."""

import torch.distributed as dist

from common import distributed, small_model

with distributed() as job:
    model = small_model(job)
    for step in range(1, 11):
        loss = model(job.batch()).sum()
        loss.backward()
        if step % 5 == 0 and (job.rank == 0 or job.fixed):
            dist.all_reduce(loss.detach())
            print(f"step {step}: loss {loss.item() / job.world_size:.3f}")
