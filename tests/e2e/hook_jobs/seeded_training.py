"""Two Gloo ranks train from a fixed seed and print their weights. The file `hold` pauses them."""

import hashlib
import os
import time

import torch
import torch._dynamo  # DDP would import it in each rank.
import torch.distributed as dist
import torch.multiprocessing as mp


def main(rank, store):
    # If the model were freed after its group is destroyed, it would join Gloo's threads with the
    # GIL held, and one of them may still need the GIL.
    global model
    dist.init_process_group("gloo", init_method=f"file://{store}", rank=rank, world_size=2)
    torch.manual_seed(rank)
    model = torch.nn.parallel.DistributedDataParallel(torch.nn.Linear(32, 32))
    optimizer = torch.optim.SGD(model.parameters(), lr=0.01)
    for step in range(40):
        optimizer.zero_grad()
        (model(torch.randn(8, 32)) - 1).square().mean().backward()
        optimizer.step()
        while step == 20 and os.path.exists("hold"):
            os.write(1, b"holding\n")
            time.sleep(0.1)
    weights = hashlib.sha256(model.module.weight.detach().numpy()).hexdigest()
    os.write(1, f"weights {weights}\n".encode())
    dist.destroy_process_group()


mp.start_processes(main, (os.path.abspath("store"),), nprocs=2, start_method="fork")
