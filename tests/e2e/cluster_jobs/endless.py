"""Trains until it is disturbed."""

import itertools
import time

import torch
import torch.distributed as dist

dist.init_process_group("gloo")
gradients = torch.zeros(100_000)
for step in itertools.count():
    dist.all_reduce(gradients)  # stuck
    if step == 3:
        print("training", flush=True)
    time.sleep(0.05)
