"""Three forked ranks that reach NCCL through ctypes, as inference engines do. No PyTorch."""

import ctypes
import os
import re
import sys
import time
from ctypes import byref, c_size_t, c_void_p
from pathlib import Path

from forked_ranks import fork_ranks, linked, nccl, ok

SIZE = 3
INT32, FLOAT32, SUM = 2, 7, 0
TO_DEVICE, TO_HOST = 1, 2


class Rank:
    def __init__(self, rank, ids):
        self.rank, self.ids = rank, ids
        self.data, self.out, self.stream = c_void_p(), c_void_p(), c_void_p()
        ok(linked.cudaSetDevice(rank))
        ok(linked.cudaMalloc(byref(self.data), c_size_t(4096)))
        ok(linked.cudaMalloc(byref(self.out), c_size_t(4096)))
        ok(linked.cudaStreamCreate(byref(self.stream)))
        values = (ctypes.c_float * 64)(*[0.1 * rank + index for index in range(64)])
        ok(linked.cudaMemcpy(self.data, values, c_size_t(256), TO_DEVICE))

    def join(self, library=nccl):
        comm = c_void_p()
        ok(library.ncclCommInitRank(byref(comm), SIZE, self.ids.pop(), self.rank))
        return comm

    def sum(self, comm, count, library=nccl):
        arguments = self.data, self.out, c_size_t(count), FLOAT32, SUM, comm, self.stream
        ok(library.ncclAllReduce(*arguments))  # sum

    def wait(self):
        ok(linked.cudaDeviceSynchronize())

    def show(self):
        self.wait()
        values = (ctypes.c_float * 8)()
        ok(linked.cudaMemcpy(values, self.out, c_size_t(32), TO_HOST))
        os.write(1, f"rank {self.rank}: {bytes(values).hex()}\n".encode())


def calls(me):
    comm = me.join()
    where = comm, me.stream
    me.sum(comm, 8)
    me.show()
    ok(nccl.ncclBroadcast(me.data, me.out, c_size_t(2), INT32, 1, *where))
    ok(nccl.ncclAllGather(me.data, me.out, c_size_t(5), FLOAT32, *where))
    for _ in range(2):
        ok(nccl.ncclGroupStart())
        ok(nccl.ncclSend(me.data, c_size_t(4), FLOAT32, (me.rank + 1) % SIZE, *where))
        ok(nccl.ncclRecv(me.out, c_size_t(4), FLOAT32, (me.rank - 1) % SIZE, *where))
        ok(nccl.ncclGroupEnd())
    me.show()
    ok(nccl.ncclCommDestroy(comm))


def wakeups(me):
    """Prints how many of rank 0's threads ran for most calls, and how many did not."""

    def switches():
        statuses = {
            task.name: (task / "status").read_text() for task in Path("/proc/self/task").iterdir()
        }
        return {
            tid: sum(map(int, re.findall(r"ctxt_switches:\s+(\d+)", text)))
            for tid, text in statuses.items()
        }

    comm = me.join()
    me.sum(comm, 8)
    before = switches()
    for _ in range(100):
        me.sum(comm, 8)
        me.wait()
    woken = [count - before.get(tid, 0) > 50 for tid, count in switches().items()]
    if me.rank == 0:
        os.write(1, f"[{sum(woken)}, {len(woken) - sum(woken)}]".encode())


def both_ways(me):
    hooked, unhooked = me.join(linked), me.join()
    for _ in range(3):
        me.sum(hooked, 1, linked)
        me.sum(unhooked, 2)
    me.wait()


def graph(me):
    comm, made, executable = me.join(), c_void_p(), c_void_p()
    me.sum(comm, 1)
    me.wait()
    ok(linked.cudaStreamBeginCapture(me.stream, 0))
    me.sum(comm, 2)
    ok(linked.cudaStreamEndCapture(me.stream, byref(made)))
    ok(linked.cudaGraphInstantiateWithFlags(byref(executable), made, ctypes.c_ulonglong(0)))
    for _ in range(3):
        ok(linked.cudaGraphLaunch(executable, me.stream))
    me.wait()


def skips_last(me):
    comm = me.join()
    for step in range(4):
        if (me.rank, step) != (2, 3):
            me.sum(comm, 32)
        me.wait()
    ok(nccl.ncclBroadcast(me.data, me.out, c_size_t(1), INT32, 0, comm, me.stream))
    me.wait()


def skips_first(me):
    comm = me.join()
    if me.rank == 1:
        time.sleep(600)  # asleep
    me.sum(comm, 8)


fork_ranks(SIZE, lambda rank, ids: globals()[sys.argv[1]](Rank(rank, ids)))
sys.exit(any([os.wait()[1] for _ in range(SIZE)]))
