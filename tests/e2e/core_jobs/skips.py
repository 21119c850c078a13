"""Rank 2 leaves out a call and reads a FIFO, with secrets all over its memory."""

import os
import sys

import torch
import torch.distributed as dist

dist.init_process_group("gloo")
password = "".join(reversed("retnuh-terces-lacol"))
os.environ["HUB_TOKEN"] = "".join(reversed("retnuh-terces-etal"))
leftover = "Traceback (most recent call last):\nValueError: only text in memory\n"
for step in range(20):
    if step == 9 and dist.get_rank() == 2:
        try:
            raise RuntimeError(f"denied: {os.environ['API_KEY']} {os.environ['HUB_TOKEN']}")
        except RuntimeError:
            open(sys.argv[1]).read()  # noqa: SIM115
    dist.all_reduce(torch.ones(4))
