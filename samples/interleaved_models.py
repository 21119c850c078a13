"""A generator and two discriminators share the default group. One rank swaps their order."""

from torch import nn
from torch.nn.parallel import DistributedDataParallel

from common import FEATURES, distributed

with distributed() as job:
    generator = DistributedDataParallel(nn.Linear(FEATURES, FEATURES).to(job.device))
    coarse = DistributedDataParallel(nn.Linear(FEATURES, 1).to(job.device))
    fine = DistributedDataParallel(nn.Linear(FEATURES, 16).to(job.device))

    for step in range(8):
        fake = generator(job.batch())
        fake.sum().backward()
        # As if each rank trained the discriminator with the worse local loss first.
        fine_is_worse = job.is_last and step == 5
        order = [fine, coarse] if fine_is_worse and not job.fixed else [coarse, fine]
        for discriminator in order:
            discriminator(fake.detach()).sum().backward()
