"""Three discriminators of one size, in another order on one rank.

Nothing hangs: the gradients of different models are averaged together.
"""

from torch import nn
from torch.nn.parallel import DistributedDataParallel

from common import FEATURES, distributed

with distributed() as job:
    critics = {
        "image": DistributedDataParallel(nn.Linear(FEATURES, 1).to(job.device)),
        "patch": DistributedDataParallel(nn.Linear(FEATURES, 1).to(job.device)),
        "video": DistributedDataParallel(nn.Linear(FEATURES, 1).to(job.device)),
    }
    for step in range(8):
        # As if the names came from a set, whose order differs between processes.
        names = sorted(critics, reverse=job.is_last and step >= 4)
        for name in sorted(names) if job.fixed else names:
            critics[name](job.batch()).sum().backward()
