"""Every rank must call new_group, member or not. Here the last rank leaves one call out."""

import torch.distributed as dist

from common import distributed

with distributed() as job:
    trainers = list(range(job.world_size - 1))
    if job.rank in trainers or job.fixed:
        trainer_group = dist.new_group(trainers)
    everyone = dist.new_group(list(range(job.world_size)))
    assert isinstance(everyone, dist.ProcessGroup)
    dist.all_reduce(job.batch(), group=everyone)
