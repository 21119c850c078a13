"""What the shim adds to a DDP step of a small model, on two ranks.

Identical runs differ by more than the shim costs, so it samples the ranks
with perf. The shim's share is its CPU time, in all threads, over the time that the steps took.
"""

import subprocess
import sys
import tempfile
import time

from harness import ON_DEVICE
from measuring import SAMPLES_PER_SECOND, Profile, Row, environment, print_shares

RANKS = 2
STEPS = 2000


def train(rank, backend, store):
    import torch
    import torch.distributed as dist
    from torch import nn

    device = torch.device("cuda", rank) if backend == "nccl" else torch.device("cpu")
    if backend == "nccl":
        torch.cuda.set_device(device)
    dist.init_process_group(backend, init_method=f"file://{store}", rank=rank, world_size=RANKS)
    layers = [nn.Linear(128, 256), nn.ReLU(), nn.Linear(256, 256), nn.ReLU(), nn.Linear(256, 10)]
    model = nn.parallel.DistributedDataParallel(nn.Sequential(*layers).to(device))
    optimizer = torch.optim.AdamW(model.parameters())
    batch = torch.randn(32, 128).to(device)
    for step in range(-200, STEPS):
        if step == 0:
            start = time.monotonic()
        optimizer.zero_grad()
        model(batch).square().mean().backward()
        optimizer.step()
    if rank == 0:
        print(start, time.monotonic(), flush=True)
    dist.barrier()
    dist.destroy_process_group()


def run(backend, prefix):
    """When the steps began and ended."""
    with environment(True) as env, tempfile.TemporaryDirectory() as folder:
        device = [ON_DEVICE] if backend == "nccl" else []
        command = [*prefix, *device, sys.executable, __file__, backend, f"{folder}/store"]
        return [*map(float, subprocess.check_output(command, env=env).split())]


def rows():
    for backend, name in (("gloo", "Gloo"), ("nccl", "NCCL on the simulated device")):
        with tempfile.TemporaryDirectory() as folder:
            profile = Profile(folder)
            start, end = run(backend, profile.prefix)
            samples = profile.samples("--time", f"{start:.6f},{end:.6f}")
        possible = (end - start) * SAMPLES_PER_SECOND * RANKS
        step = f"{name}, {(end - start) / STEPS * 1e3:.1f} ms"
        yield Row("Recording a DDP step", step, text=f"{len(samples) / possible:.2%}")
        print_shares(samples, possible)


if __name__ == "__main__":
    import torch._dynamo
    import torch.multiprocessing

    torch.multiprocessing.start_processes(train, sys.argv[1:], RANKS, start_method="fork")
