"""NCCL ranks pass a tensor round a ring, until rank 1 falls asleep."""

import ctypes
import os
import time

import torch
import torch.distributed as dist

PR_SET_PTRACER = 0x59616D61
LAST_STEP = 20

ctypes.CDLL(None).prctl(PR_SET_PTRACER, ctypes.c_long(-1), 0, 0, 0)  # Only matters under Yama.
rank, size = int(os.environ["RANK"]), int(os.environ["WORLD_SIZE"])
torch.cuda.set_device(rank)
dist.init_process_group("nccl")
mine, theirs = torch.ones(4).cuda(), torch.ones(4).cuda()
shift = [
    dist.P2POp(dist.isend, mine, (rank + 1) % size),
    dist.P2POp(dist.irecv, theirs, (rank - 1) % size),
]
for step in range(LAST_STEP + 1):
    torch.cuda.synchronize()
    if rank == 1 and step == LAST_STEP:
        break
    for work in dist.batch_isend_irecv(shift):
        work.wait()
    dist.all_reduce(theirs)
os.write(1, f"rank {rank} has made its calls\n".encode())
if rank == 1:
    time.sleep(3600)
torch.cuda.synchronize()
