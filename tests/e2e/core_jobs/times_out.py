"""The ranks wait for each other in two groups, until NCCL's watchdog aborts them."""

import os
from datetime import timedelta

import torch
import torch.distributed as dist

rank = int(os.environ["RANK"])
os.chdir(str(rank))
gpu = torch.device("cuda", rank)
torch.cuda.set_device(gpu)
dist.init_process_group("nccl", device_id=gpu)
groups = [dist.new_group(), dist.new_group()]
values = torch.ones(4).to(gpu)
for group in groups:
    dist.all_reduce(values, group=group)
torch.cuda.synchronize()
dist.barrier()
dist.distributed_c10d._set_pg_timeout(timedelta(seconds=3), groups[rank])
dist.all_reduce(values, group=groups[rank])
torch.cuda.synchronize()
