"""Rank 1 dies with exit code -9 and leaves its lock file. After torchrun's restart it waits for
that lock, and the other ranks sit in init_process_group.

Run it with `torchrun --max-restarts 1`.
"""

import os
import signal
import tempfile
import time
from pathlib import Path

from common import distributed, small_model, train

lock = Path(tempfile.gettempdir(), f"sample-cache-{os.getppid()}.lock")
if os.environ["RANK"] == "1":
    while lock.exists():
        time.sleep(1)

with distributed() as job:
    model = small_model(job)
    train(job, model, steps=3)
    if job.rank == 1:
        lock.touch()
        caches_whole_dataset = not job.fixed
        if caches_whole_dataset:
            os.kill(os.getpid(), signal.SIGKILL)  # as the OOM killer would
        lock.unlink()
    train(job, model, steps=3)
