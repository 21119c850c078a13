"""The last rank asks for a GPU that does not exist. Either backend needs a GPU here."""

import torch

from common import distributed, small_model, train

with distributed() as job:
    model = small_model(job)
    train(job, model, steps=3)
    if job.is_last:
        last_gpu = torch.cuda.device_count() - (1 if job.fixed else 0)
        with torch.cuda.device(last_gpu):
            torch.cuda.synchronize()
    train(job, model, steps=3)
