import sys

import torch
import torch.distributed as dist
import torch.distributed.checkpoint as dcp
from torch.distributed.checkpoint.state_dict import get_model_state_dict
from torch.distributed.device_mesh import init_device_mesh
from torch.distributed.fsdp import fully_shard

CASE = sys.argv[1]
dist.init_process_group("gloo")
rank = dist.get_rank()
mesh = init_device_mesh("cpu", (2, 2), mesh_dim_names=("replicate", "shard"))
model = fully_shard(torch.nn.Sequential(torch.nn.Linear(4, 8), torch.nn.Linear(8, 2)), mesh=mesh)
optimizer = torch.optim.SGD(model.parameters(), lr=0.01)
for step in range(5 if CASE == "uneven" and rank == 3 else 6):
    optimizer.zero_grad()
    model(torch.randn(2, 4)).square().mean().backward()
    optimizer.step()
    if step == 1 and (CASE != "gather" or rank == 0):
        model[0].weight.full_tensor()  # gather
    if step == 2 and (CASE != "save" or rank == 0):
        dcp.save(get_model_state_dict(model), checkpoint_id="saved")  # save
    if step == 3:
        # Its thread must not share a group with the training.
        own_group = dist.new_group()
        saving = dcp.async_save(model.state_dict(), checkpoint_id="later", process_group=own_group)
dist.barrier()  # uneven
saving.result()
dcp.load(get_model_state_dict(model), checkpoint_id="saved")
dist.destroy_process_group()
