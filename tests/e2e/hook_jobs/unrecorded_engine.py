"""Two forked ranks that meet through the hooks, and then work through ctypes. No PyTorch.

`unrecorded_engine.py STYLE SECONDS` works for that long, says so, and then hangs.
"""

import ctypes
import os
import sys
import threading
import time
from ctypes import byref, c_size_t, c_void_p

from forked_ranks import fork_ranks, linked, nccl, ok

SIZE = 2
FLOAT32, SUM = 7, 0
unhooked_cuda = ctypes.CDLL("libcudart.so.13")


class Communicator:
    def __init__(self, library, unique, rank):
        self.library = library
        self.comm, self.data, self.stream = c_void_p(), c_void_p(), c_void_p()
        ok(linked.cudaMalloc(byref(self.data), c_size_t(4096)))
        ok(linked.cudaStreamCreateWithFlags(byref(self.stream), 1))
        ok(library.ncclCommInitRank(byref(self.comm), SIZE, unique, rank))

    def sum(self):
        arguments = self.data, self.data, c_size_t(8), FLOAT32, SUM, self.comm, self.stream
        ok(self.library.ncclAllReduce(*arguments))  # sum

    def wait(self, cuda=linked):
        ok(cuda.cudaStreamSynchronize(self.stream))

    def captured_sum(self):
        graph, executable = c_void_p(), c_void_p()
        ok(linked.cudaStreamBeginCapture(self.stream, 0))
        self.sum()
        ok(linked.cudaStreamEndCapture(self.stream, byref(graph)))
        ok(linked.cudaGraphInstantiateWithFlags(byref(executable), graph, ctypes.c_ulonglong(0)))
        return lambda: ok(linked.cudaGraphLaunch(executable, self.stream))


def beat(control, rank):
    ok(linked.cudaSetDevice(rank))
    while True:
        control.sum()
        control.wait()
        time.sleep(0.1)


def work(rank, ids, style, until):
    ok(linked.cudaSetDevice(rank))
    control, engine = Communicator(linked, ids[0], rank), Communicator(nccl, ids[1], rank)
    for one in [engine, *[control] * 10]:
        one.sum()
        one.wait()
    if style == "heartbeat":
        threading.Thread(target=beat, args=(control, rank), daemon=True).start()
    request = engine.captured_sum() if style == "graph" else engine.sum
    for _ in [None] * int(until / 0.05):
        request()
        engine.wait(linked if style == "graph" else unhooked_cuda)
        time.sleep(0.05)
    os.write(1, f"rank {rank} has done its work\n".encode())
    if rank == 0:
        engine.sum()
        engine.wait()
    time.sleep(3600)  # away


fork_ranks(SIZE, lambda rank, ids: work(rank, ids, sys.argv[1], float(sys.argv[2])))
os.wait()
