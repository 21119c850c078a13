"""What the shim adds to a DDP step of a small model, on two ranks.

Identical runs differ by more than the shim costs, so beside the step times it samples the ranks
with perf. The shim's share is its CPU time, in all threads, over the time that the steps took.
"""

import re
import statistics
import subprocess
import sys
import tempfile
import time
from collections import Counter
from pathlib import Path

from harness import ON_DEVICE
from measuring import environment

RANKS = 2
STEPS = 2000
SAMPLES_PER_SECOND = 10_000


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


def run(backend, shim, prefix=()):
    """When the steps began and ended."""
    with environment(shim) as env, tempfile.TemporaryDirectory() as folder:
        device = [ON_DEVICE] if backend == "nccl" else []
        command = [*prefix, *device, sys.executable, __file__, backend, f"{folder}/store"]
        return [*map(float, subprocess.check_output(command, env=env).split())]


def profile(backend):
    """The shim's share of the time, by function."""
    with tempfile.TemporaryDirectory() as folder:
        data = Path(folder) / "data"
        record = ["perf", "record", "-q", "-N", "-e", "cpu-clock", "-k", "monotonic", "-o", data]
        start, end = run(backend, True, [*record, "-F", str(SAMPLES_PER_SECOND)])
        fields = ["-F", "ip,sym,dso", "--time", f"{start:.6f},{end:.6f}"]
        samples = subprocess.check_output(["perf", "script", "-i", data, *fields], text=True)
    counts = Counter(re.findall(r"^ *\w+ (.*) \(.*/libddpdiag\.so\)$", samples, re.M))
    possible = (end - start) * SAMPLES_PER_SECOND * RANKS
    return Counter({function: count / possible for function, count in counts.items()})


def main():
    for backend in ("gloo", "nccl"):
        times = {False: [], True: []}
        for shim in (False, True, True, False, False, True):
            start, end = run(backend, shim)
            times[shim].append((end - start) / STEPS * 1e6)
        for shim, name in ((False, "without"), (True, "with")):
            spread = f"{min(times[shim]):.0f} to {max(times[shim]):.0f}"
            print(f"{backend}, {name} the shim: {statistics.median(times[shim]):.0f} us ({spread})")
        shares = profile(backend)
        print(f"{backend}, the shim's share: {sum(shares.values()):.2%}")
        for function, share in shares.most_common(5):
            print(f"    {share:.3%} {function[:80]}")


if __name__ == "__main__":
    if sys.argv[1:]:
        import torch._dynamo
        import torch.multiprocessing

        torch.multiprocessing.start_processes(train, sys.argv[1:], RANKS, start_method="fork")
    else:
        main()
