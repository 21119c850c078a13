# %%
import os
import threading

import torch
import torch.distributed as dist
from accelerate import notebook_launcher
from torch import nn

CASE = os.environ["CASE"]


# %%
class Attention(nn.Linear):
    is_synced, is_blocked = True, False

    def forward(self, x):
        if self.is_blocked:
            threading.Event().wait()  # blocked
        if self.is_synced:  # skip
            dist.broadcast(x.detach().clone(), 0)
        return super().forward(x)


class Block(nn.Module):
    def __init__(self, width):
        super().__init__()
        self.attention = Attention(width, width + 1)

    def forward(self, x):
        return self.attention(x).relu()


class Net(nn.Module):
    def __init__(self):
        super().__init__()
        self.layers = nn.ModuleList(Block(width) for width in (4, 5, 6))

    def forward(self, x):
        for layer in self.layers:
            x = layer(x)
        return x


# %%
def train():
    dist.init_process_group("gloo")
    model = nn.parallel.DistributedDataParallel(Net())
    for step in range(6):
        if (dist.get_rank(), step) == (1, 4):
            layer = model.module.layers[2].attention
            layer.is_synced, layer.is_blocked = CASE != "skip", CASE == "blocked"
        model(torch.randn(2, 4)).sum().backward()
    dist.destroy_process_group()


# %%
notebook_launcher(train, num_processes=2)
