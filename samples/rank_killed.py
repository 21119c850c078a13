"""A native decoder returns a null pointer on rank 1, which reads it and dies of SIGSEGV."""

import ctypes
import resource

from common import distributed, small_model, train

resource.setrlimit(resource.RLIMIT_CORE, (0, 0))  # This crash needs no core file.

with distributed() as job:
    model = small_model(job)
    train(job, model, steps=3)
    pixels = ctypes.create_string_buffer(b"pixels")
    address = 0 if job.rank == 1 else ctypes.addressof(pixels)
    if address or not job.fixed:
        ctypes.string_at(address)
    train(job, model, steps=3)
