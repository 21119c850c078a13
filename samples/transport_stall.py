"""The links go dead in mid-training: every rank makes the same call, and it never finishes.

The ranks drop all that reaches their TCP sockets, so NCCL must use sockets too.
"""

import contextlib
import ctypes
import os
import socket
import struct
import time

import torch.distributed as dist

from common import distributed, small_model, train

SO_ATTACH_FILTER = 26
BPF_RETURN = 6


def pull_the_cable() -> None:
    os.environ["SIMULATED_DEVICE_FAULT"] = "stall-link 0 1"
    drop_all = ctypes.create_string_buffer(struct.pack("HBBI", BPF_RETURN, 0, 0, 0))
    program = struct.pack("HP", 1, ctypes.addressof(drop_all))
    for name in os.listdir("/proc/self/fd"):
        with contextlib.suppress(OSError), socket.socket(fileno=os.dup(int(name))) as link:
            if link.family in (socket.AF_INET, socket.AF_INET6):
                link.setsockopt(socket.SOL_SOCKET, SO_ATTACH_FILTER, program)


with distributed() as job:
    model = small_model(job)
    train(job, model, steps=3)
    dist.barrier()
    if not job.fixed:
        time.sleep(1)  # until every rank has left the barrier
        pull_the_cable()
    train(job, model, steps=3)
