"""Two ranks that wait for each other in different groups. With `alarm`, rank 0 has a way out."""

import os
import signal
import sys

import torch
import torch.distributed as dist

rank = 1 if os.fork() == 0 else 0
dist.init_process_group("gloo", "tcp://127.0.0.1:29500", rank=rank, world_size=2)
groups = [dist.new_group(), dist.new_group()]
if "alarm" in sys.argv and rank == 0:
    signal.signal(signal.SIGALRM, lambda *_: sys.exit())
dist.all_reduce(torch.ones(4), group=groups[rank])
