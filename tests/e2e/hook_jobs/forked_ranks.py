"""Starts ranks that reach NCCL through ctypes, without PyTorch or a launcher."""

import ctypes
import os

# A library's own handle passes the hooks by. The program's finds them first.
nccl, linked = ctypes.CDLL("libnccl.so.2"), ctypes.CDLL(None)


class UniqueId(ctypes.Structure):
    _fields_ = [("bytes", ctypes.c_byte * 128)]


def ok(result):
    assert result == 0, result


def fork_ranks(size, work):
    """Each child calls `work(rank, ids)` with the ids of two communicators, and then exits."""
    reader, writer = os.pipe()
    for rank in range(size):
        if os.fork() == 0:
            both = os.read(reader, 256)
            work(rank, [UniqueId.from_buffer_copy(both, offset) for offset in (0, 128)])
            os._exit(0)
    # After the forks: this starts a thread, whose locks a child would inherit.
    ids = (UniqueId * 2)()
    for one in ids:
        ok(nccl.ncclGetUniqueId(ctypes.byref(one)))
    os.write(writer, bytes(ids) * size)
