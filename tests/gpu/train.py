"""A healthy DDP job on NCCL. Rank 0 writes its median step time and a hash of its weights."""

from __future__ import annotations

import hashlib
import json
import os
import statistics
import sys
import time
from pathlib import Path

import torch
import torch.distributed as dist
from torch import nn
from torch.nn.parallel import DistributedDataParallel

WIDTH = 256  # So small that the CPU sets the pace, where a hook's cost shows most.


def main(result: Path, steps: int) -> None:
    gpu = torch.device("cuda", int(os.environ["LOCAL_RANK"]))
    torch.cuda.set_device(gpu)
    dist.init_process_group("nccl", device_id=gpu)
    torch.manual_seed(dist.get_rank())
    layers = [layer for _ in range(8) for layer in (nn.Linear(WIDTH, WIDTH), nn.ReLU())]
    model = DistributedDataParallel(nn.Sequential(*layers).to(gpu), bucket_cap_mb=1)
    optimizer = torch.optim.SGD(model.parameters(), lr=0.01)
    batch = torch.randn(32, WIDTH).to(gpu)

    times = []
    for _ in range(steps):
        start = time.perf_counter()
        optimizer.zero_grad()
        model(batch).pow(2).mean().backward()
        optimizer.step()
        torch.cuda.synchronize()
        times.append(time.perf_counter() - start)

    if dist.get_rank() == 0:
        weights = repr([parameter.tolist() for parameter in model.parameters()])
        digest = hashlib.sha256(weights.encode()).hexdigest()
        result.write_text(json.dumps({"step": statistics.median(times), "weights": digest}))
    dist.destroy_process_group()


if __name__ == "__main__":
    main(Path(sys.argv[1]), int(sys.argv[2]))
