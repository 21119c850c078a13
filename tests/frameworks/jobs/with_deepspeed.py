import sys

import deepspeed
import torch

CASE = sys.argv[1]
deepspeed.init_distributed("gloo")
model = torch.nn.Sequential(torch.nn.Linear(4, 8), torch.nn.Linear(8, 1))
engine, *_ = deepspeed.initialize(
    model=model,
    optimizer=torch.optim.Adam(model.parameters()),
    config={"train_micro_batch_size_per_gpu": 2, "zero_optimization": {"stage": 2}},
)
for step in range(5 if CASE == "uneven" and engine.global_rank == 1 else 6):
    engine.backward(engine(torch.randn(2, 4)).square().mean())
    engine.step()
    if step == 2 and (CASE != "save" or engine.global_rank == 0):
        engine.save_checkpoint("saved")  # save
deepspeed.comm.barrier()  # uneven
deepspeed.comm.destroy_process_group()
