"""A cycle between two ranks that have started the helper threads of a usual trainer."""

import os
import threading

import fsspec.asyn
import torch
import torch.distributed as dist
import wandb
from torch._inductor.async_compile import AsyncCompile
from torch.utils.data import DataLoader
from torch.utils.tensorboard import SummaryWriter
from tqdm import tqdm

dist.init_process_group("gloo")
rank = dist.get_rank()
other = dist.new_group()
fsspec.asyn.get_loop()
AsyncCompile.warm_pool()
writer = SummaryWriter(f"events{rank}")
run = wandb.init(mode="offline", dir=os.getcwd())
for batch in tqdm(DataLoader(torch.ones(64, 4), num_workers=1, pin_memory=True)):
    writer.add_scalar("loss", batch.sum())
    run.log({"loss": 1})
    print("threads:", [thread.name for thread in threading.enumerate()], flush=True)
    dist.barrier(other if rank == 0 else None)
