"""Keeps a race of PyTorch's out of the tests' jobs.

A Gloo thread needs the GIL to free a call's tensors, after it has woken the caller. On busy cores,
a healthy job then aborts if Python has begun to finalize, or hangs if the DDP model is being freed.
Both happen without ddpdiag too.
"""

import contextlib
import os
import sys
import time


def is_gloo_busy():
    # PyTorch 2.4 does not name its threads.
    is_named = not sys.modules["torch"].__version__.startswith("2.4.")
    running = b"(pt_gloo_runloop) R" if is_named else b") R"
    for task in set(os.listdir("/proc/self/task")) - {str(os.getpid())}:
        with contextlib.suppress(OSError), open(f"/proc/self/task/{task}/stat", "rb") as stat:
            if running in stat.read():
                return True
    return False


def let_gloo_rest():
    # Some jobs end with a call in flight, on purpose.
    deadline = time.monotonic() + 2
    while "torch.distributed" in sys.modules and time.monotonic() < deadline:
        time.sleep(0.01)  # A thread that waits for the GIL gets it.
        if not is_gloo_busy():
            return
