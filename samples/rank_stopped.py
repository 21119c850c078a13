"""A profiling script pauses rank 1 to look at it, and forgets to let it go on."""

import os
import subprocess

from common import distributed, small_model, train

with distributed() as job:
    model = small_model(job)
    train(job, model, steps=3)
    if job.rank == 1:
        script = "kill -STOP $0; kill -CONT $0" if job.fixed else "kill -STOP $0"
        subprocess.run(["sh", "-c", script, str(os.getpid())], check=True)
    train(job, model, steps=3)
