"""A metrics thread shares the default group with the main thread, and wins the race on one rank."""

import threading

import torch
import torch.distributed as dist

from common import distributed

with distributed() as job:
    made = dist.new_group() if job.fixed else dist.group.WORLD
    assert isinstance(made, dist.ProcessGroup)
    metrics_group = made
    # These only make the race end the same way in every run. With NCCL, even calls in different
    # groups must be made in one order on every rank.
    metrics_first = job.is_last and not job.fixed
    main_called, metrics_called = threading.Event(), threading.Event()

    def report_metrics() -> None:
        seen = torch.ones(1).to(job.device)
        if not metrics_first:
            main_called.wait()
        work = dist.all_reduce(seen, group=metrics_group, async_op=True)
        metrics_called.set()
        assert work is not None
        work.wait()

    reporter = threading.Thread(target=report_metrics)
    reporter.start()
    weights = job.batch()
    if metrics_first:
        metrics_called.wait()
    work = dist.broadcast(weights, src=0, async_op=True)
    main_called.set()
    assert work is not None
    work.wait()
    reporter.join()
