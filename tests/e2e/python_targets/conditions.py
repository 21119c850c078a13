"""Parks a thread behind conditions on each kind of variable."""

import argparse
import collections
import dataclasses
import sys
import threading
import time
from types import SimpleNamespace

LIMIT = 12


@dataclasses.dataclass
class Config:
    every: int
    unset: object = None


class Slotted:
    __slots__ = ("count", "missing")


class Tricky(list):
    plain = 5

    def __len__(self):
        return 99

    @property
    def hidden(self):
        return 1


class Metrics:
    def __init__(self, config):
        self.config, self.writes = config, []

    def log(self, step, limit=0):
        count = len(self.writes)
        if step % self.config.every != 0 or count > limit or LIMIT < 0:
            return
        park()


def park():
    print("parked", flush=True)
    time.sleep(3600)


def kinds(argument, shared):
    def inner():
        local, ratio, flag, text, pin = -3, 0.25, True, "hunter2", 4242
        config, spaces = Config(7), SimpleNamespace(inner=argparse.Namespace(n=2))
        slotted, tricky, options = Slotted(), Tricky(), {"k": 8, 1: 9}
        slotted.count, tricky.__dict__["hidden"] = 4, 2
        items, queue, seen, turns = [6, 5], collections.deque([1]), {1, 2, 3}, range(2, 6)
        api_token = 987654
        if local and ratio and flag and text and shared and LIMIT and api_token:
            if config.every and config.unset is None and spaces.inner.n and slotted.count:
                if items and queue and seen and turns and options["k"] and options[1] and items[1]:
                    if tricky and tricky.hidden and tricky.plain or slotted.missing:
                        park()
        return pin

    if argument:
        inner()


def overwritten(kept, stale):
    if kept and stale:
        stale += 1
        park()


def leaves_out_a_call(metrics):
    step = 2
    metrics.log(step, limit=step)
    park()


def tensors():
    import torch

    class Net(torch.nn.Module):
        def __init__(self):
            super().__init__()
            self.width = 3
            self.register_buffer("mask", torch.ones(2, 3, 1, 1, 1, 2))

        def forward(self, boxes):
            if boxes.numel() == 0 and self.width and self.training and self.mask.dim():
                park()

    data = torch.utils.data
    rows = data.TensorDataset(torch.ones(10))
    loader = data.DataLoader(data.Subset(rows, range(7)), batch_size=2, shuffle=True)
    shard = data.DataLoader(rows, 2, sampler=data.DistributedSampler(rows, 2, 0), drop_last=True)
    whole = data.DataLoader(rows, batch_size=None)
    for _ in zip(loader, shard, whole, strict=False):
        Net()(torch.empty(0, 4))


scene = sys.argv[1]
if scene == "kinds":
    threading.Thread(target=overwritten, args=(1, 2), daemon=True).start()
    kinds(1, 11)
elif scene == "tensors":
    tensors()
else:
    leaves_out_a_call(Metrics(Config(int(scene))))
