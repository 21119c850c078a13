"""OpenRLHF's weight sync: a trainer's rank 0 sends to the two workers of an engine.

Trainers and engine each have a world of their own. The engine is only OpenRLHF's worker class,
without a model behind it, and a driver ends it when training is over.
"""

import multiprocessing
import runpy
import sys
import time
from pathlib import Path
from types import SimpleNamespace

import openrlhf
import torch
import torch.distributed as dist
import vllm.distributed.device_communicators.pynccl  # noqa: F401  Once, before the forks.
from openrlhf.utils.distributed_util import stateless_init_process_group

# Its package would import Ray and all of vLLM.
WRAP = runpy.run_path(Path(openrlhf.__file__).parent / "trainer/ray/vllm_worker_wrap.py")
FORK = multiprocessing.get_context("fork")
HOST, SYNC_PORT, SHAPE = "127.0.0.1", 29602, (2048, 2048)  # Too large for NCCL to buffer.


def join(port, rank, gpu):
    torch.cuda.set_device(gpu)
    torch.cuda.set_stream(torch.cuda.Stream())
    dist.init_process_group("gloo", init_method=f"tcp://{HOST}:{port}", rank=rank, world_size=2)
    return torch.device("cuda", gpu)


def train(rank, inboxes):
    device = join(29600, rank, rank)
    group = stateless_init_process_group(HOST, SYNC_PORT, 0, 3, device) if rank == 0 else None
    for step in range(6):
        dist.all_reduce(torch.ones(8))
        if rank == 0:
            for inbox in inboxes:
                inbox.put(step)
            group.broadcast(torch.ones(SHAPE).cuda(), src=0, stream=torch.cuda.current_stream())
            torch.cuda.synchronize()
        dist.barrier()


def serve(rank, inbox, case):
    worker = WRAP["WorkerWrap"]()
    worker.device = join(29601, rank, 2 + rank)
    worker.model_config = SimpleNamespace(dtype=torch.float32)
    model = SimpleNamespace(load_weights=lambda weights: torch.cuda.synchronize())
    worker.model_runner = SimpleNamespace(model=model)
    worker.init_process_group(HOST, SYNC_PORT, 1, 3, "openrlhf")
    while True:
        step = inbox.get()
        if (rank, step) == (1, 3):
            time.sleep(3600 if case == "stalls" else 8)  # stalls
        worker.update_weight("weight", torch.float32, SHAPE)
        dist.barrier()


inboxes = [FORK.Queue(), FORK.Queue()]
engine = [FORK.Process(target=serve, args=(rank, inboxes[rank], sys.argv[1])) for rank in (0, 1)]
trainers = [FORK.Process(target=train, args=(rank, inboxes)) for rank in (0, 1)]
for process in engine + trainers:
    process.start()
for process in trainers:
    process.join()
for process in engine:
    process.terminate()
sys.exit(any(process.exitcode for process in trainers))
