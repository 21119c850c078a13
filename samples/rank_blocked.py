"""Rank 0 waits for an upload tool, which waits for someone to empty the pipe of its output."""

import subprocess

from common import distributed, small_model, train

CHATTY_TOOL = ["seq", "100000"]

with distributed() as job:
    model = small_model(job)
    train(job, model, steps=3)
    if job.rank == 0:
        upload = subprocess.Popen(CHATTY_TOOL, stdout=subprocess.PIPE)
        if job.fixed:
            upload.communicate()
        upload.wait()
    train(job, model, steps=3)
