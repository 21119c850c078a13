"""Megatron-Core's GPT in two pipeline stages of two tensor-parallel ranks. Rank 1 has the fault."""

# ruff: noqa: E402

import argparse
import os
import sys
import threading

parser = argparse.ArgumentParser()
parser.add_argument("case")
parser.add_argument("--stats-every", type=int)
args = parser.parse_args()
HAS_FAULT = os.environ["RANK"] == "1"
if args.stats_every is None:  # As if each host had its own copy of the launch script.
    every = "3" if HAS_FAULT and args.case == "stale" else "2"
    os.execv(sys.executable, [sys.executable, *sys.argv, "--stats-every", every])

import megatron_on_cpu  # noqa: F401
import torch
import torch.distributed as dist
from megatron.core import parallel_state
from megatron.core.models.gpt import GPTModel
from megatron.core.models.gpt.gpt_layer_specs import get_gpt_layer_local_spec
from megatron.core.pipeline_parallel import get_forward_backward_func
from megatron.core.transformer import TransformerConfig
from megatron.core.transformer.mlp import MLP

LENGTH, BATCH = 8, 2
step = 0


class WatchedMLP(MLP):
    passes = 0

    def fails_now(self, case):
        is_time = self.passes == (15 if case == "drift" else 19)
        return HAS_FAULT and args.case == case and self is last_mlp and is_time

    def forward(self, hidden, **kwargs):
        self.passes += 1
        if self.fails_now("blocked"):
            threading.Event().wait()  # blocked
        if self.fails_now("drift"):  # drift
            return hidden, None
        if self is last_mlp and step % args.stats_every == 0:  # stale
            if not self.fails_now("skip"):  # skip
                peaks = [torch.empty(LENGTH, BATCH) for _ in range(2)]
                dist.all_gather(peaks, hidden.detach().amax(-1), self.tp_group)
        return super().forward(hidden, **kwargs)


def forward_step(batches, model):
    tokens = torch.randint(64, (BATCH, LENGTH))
    positions = torch.arange(LENGTH).expand(BATCH, -1)
    losses = model(tokens, positions, None, labels=tokens)
    return losses, lambda losses: (losses.mean(), {})


dist.init_process_group("gloo")
parallel_state.initialize_model_parallel(
    tensor_model_parallel_size=2, pipeline_model_parallel_size=2
)
torch.manual_seed(0)
config = TransformerConfig(
    num_layers=4,
    hidden_size=16,
    num_attention_heads=2,
    tensor_model_parallel_size=2,
    pipeline_model_parallel_size=2,
    pipeline_dtype=torch.float32,
    use_cpu_initialization=True,
)
spec = get_gpt_layer_local_spec()
spec.submodules.mlp.module = WatchedMLP
is_first = parallel_state.is_pipeline_first_stage()
model = GPTModel(config, spec, 64, LENGTH, pre_process=is_first, post_process=not is_first)
last_mlp = model.decoder.layers[-1].mlp
optimizer = torch.optim.SGD(model.parameters(), lr=0.01)
train_step = get_forward_backward_func()
for step in range(6):  # noqa: B007
    optimizer.zero_grad()
    train_step(
        forward_step_func=forward_step,
        data_iterator=None,
        model=model,
        num_microbatches=4,
        seq_length=LENGTH,
        micro_batch_size=BATCH,
    )
    optimizer.step()
dist.barrier()
dist.destroy_process_group()
