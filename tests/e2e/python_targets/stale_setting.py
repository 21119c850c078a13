"""The last rank logs at another interval, and so returns before a call that the others make."""

from types import SimpleNamespace

import torch
import torch.distributed as dist


class Reporter:
    def __init__(self, options):
        self.options = options

    def report(self, step):
        if step % self.options.interval:
            return
        if dist.is_initialized():
            dist.all_reduce(torch.ones(1))


dist.init_process_group("gloo")
reporter = Reporter(SimpleNamespace(interval=5 if dist.get_rank() == 2 else 4))
for step in range(1, 9):
    reporter.report(step)
    dist.barrier()
