"""Three-rank jobs that hang, and leave Flight Recorder dumps in FOLDER/FAULT/{pickle,json}.

dump_when_hung.py BACKEND FOLDER FAULT...
"""

import json
import os
import sys
import time
from collections.abc import Callable
from pathlib import Path

import torch
import torch._inductor.codecache  # Dumping stacks needs it: import it once, before the fork
import torch.distributed as dist
import torch.multiprocessing as mp

WORLD = 3
c10d = torch._C._distributed_c10d


def train(rank: int, fault: str, device: str) -> object:
    """Returns the call that never finishes, if this rank makes one."""
    gradient = torch.ones(1024, device=device)
    pair = dist.new_group([1, 2])
    for _ in range(5):
        dist.all_reduce(gradient)
        if rank > 0:
            dist.all_reduce(gradient, group=pair)
    gradient.cpu()
    if rank == 2 and fault in ("absent", "chain"):
        return None
    if rank == 1 and fault == "chain":
        return dist.all_reduce(gradient, group=pair, async_op=True)  # chain
    if rank == 2 and fault == "operation":
        return dist.broadcast(gradient, src=0, async_op=True)  # operation
    if fault == "size":
        return dist.all_reduce(gradient[: 512 if rank == 2 else None], async_op=True)  # size
    return dist.all_reduce(gradient, async_op=True)  # absent


def wait_until(condition: Callable[[], bool]) -> None:
    while not condition():
        time.sleep(0.05)


def run_rank(rank: int, backend: str, folder: Path) -> None:
    device = "cpu" if backend == "gloo" else f"cuda:{rank}"
    if backend != "gloo":
        torch.cuda.set_device(rank)
    dist.init_process_group(backend, f"file://{folder}/store", rank=rank, world_size=WORLD)
    unfinished = train(rank, folder.name, device)

    def has_settled() -> bool:
        entries = json.loads(c10d._dump_fr_trace_json(backend=backend))["entries"]
        return all(entry["retired"] for entry in entries[: -1 if unfinished else None])

    wait_until(has_settled)
    (folder / f"pickle/trace_{rank}").write_bytes(c10d._dump_fr_trace(backend=backend))
    (folder / f"json/trace_{rank}.json").write_bytes(c10d._dump_fr_trace_json(backend=backend))
    (folder / f"done{rank}").touch()
    wait_until(lambda: len(list(folder.glob("done*"))) == WORLD)
    os._exit(0)


def main() -> None:
    backend, root, *faults = sys.argv[1:]
    for fault in faults:
        folder = Path(root).resolve() / fault
        for kind in ("pickle", "json"):
            (folder / kind).mkdir(parents=True)
        mp.start_processes(run_rank, (backend, folder), nprocs=WORLD, start_method="fork")


if __name__ == "__main__":
    main()
