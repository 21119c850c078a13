"""On a mesh of 2 by 2, rank 3 makes another call than rank 2 while a layer is recomputed."""

import torch
import torch.distributed as dist
from torch import nn
from torch.distributed.algorithms._checkpoint.checkpoint_wrapper import checkpoint_wrapper
from torch.distributed.device_mesh import init_device_mesh


class Attention(nn.Linear):
    passes = 0

    def forward(self, x):
        self.passes += 1
        if dist.get_rank() == 3 and self is last and self.passes == 6:
            dist.all_gather([torch.empty(4, 6), torch.empty(4, 6)], torch.ones(4, 6), pair)
        dist.all_reduce(torch.ones(3, 5, 7), group=pair)
        return super().forward(x)


dist.init_process_group("gloo")
pair = init_device_mesh("cpu", (2, 2), mesh_dim_names=("pp", "tp")).get_group("tp")
model, last = nn.Sequential(), Attention(4, 4)
model.layers = nn.Sequential(Attention(4, 4), checkpoint_wrapper(nn.Sequential()))
model.layers[1]._checkpoint_wrapped_module.attention = last
for _ in range(3):
    model(torch.ones(2, 4)).sum().backward()
dist.barrier()
