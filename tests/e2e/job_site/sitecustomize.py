"""Keeps a race of PyTorch's out of the tests' jobs, which have this folder in their PYTHONPATH.

A Gloo thread frees a call's tensors after it has woken the caller. If Python has begun to finalize
by then, as happens on busy cores, a healthy job aborts, with or without ddpdiag.
"""

import atexit
import contextlib
import os
import sys
import time


def is_gloo_busy():
    for task in os.listdir("/proc/self/task"):
        with contextlib.suppress(OSError), open(f"/proc/self/task/{task}/stat", "rb") as stat:
            if b"(pt_gloo_runloop) R" in stat.read():
                return True
    return False


@atexit.register
def let_gloo_rest():
    # Some jobs end with a call in flight, on purpose.
    deadline = time.monotonic() + 2
    while "torch.distributed" in sys.modules and time.monotonic() < deadline:
        time.sleep(0.01)  # A thread that waits for the GIL gets it.
        if not is_gloo_busy():
            return
