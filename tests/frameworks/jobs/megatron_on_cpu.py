"""Megatron-Core takes a GPU for granted. Importing this gives it the CPU under that name."""

import contextlib

import torch

# Its small fused functions need no compiler here.
torch.jit.script = torch.compile = lambda function, **_: function

from megatron.core.tensor_parallel.random import CudaRNGStatesTracker  # noqa: E402


def on_cpu(make):
    return lambda *sizes, **options: make(*sizes, **{**options, "device": "cpu"})


torch.zeros, torch.ones = on_cpu(torch.zeros), on_cpu(torch.ones)
torch.cuda.current_device = lambda: "cpu"
torch.cuda.synchronize = lambda: None
CudaRNGStatesTracker.fork = lambda *_: contextlib.nullcontext()
