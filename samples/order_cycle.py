"""The ranks pass activations round a ring, and each receives before it sends."""

import torch.distributed as dist

from common import distributed

with distributed() as job:
    previous, following = (job.rank - 1) % job.world_size, (job.rank + 1) % job.world_size
    outgoing, incoming = job.batch(), job.batch()
    sends_first = job.fixed and job.rank == 0
    if sends_first:
        dist.send(outgoing, following)
    dist.recv(incoming, previous)
    if not sends_first:
        dist.send(outgoing, following)
