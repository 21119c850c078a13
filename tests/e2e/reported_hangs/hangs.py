"""Hangs that people have reported, each reduced to its mechanism in plain PyTorch.

The first argument names the one to run. The line that explains a hang ends in `# blamed`.
"""

import fcntl
import multiprocessing.util
import os
import socket
import sys
import threading
import time

import torch
import torch.distributed as dist
from torch import nn
from torch.nn.parallel import DistributedDataParallel as DDP


def network(width=8):
    return nn.Sequential(nn.Linear(4, width), nn.BatchNorm1d(width), nn.Linear(width, 1))


def batch():
    return torch.randn(2, 4)


def train(model, steps):
    for _ in range(steps):
        model(batch()).sum().backward()


def validate_on_one_rank_with_gradients(rank):
    model = DDP(network())
    for _ in range(3):
        train(model, 3)
        if rank == 0:
            model(batch())  # blamed
        dist.barrier()


def evaluate_before_training_on_one_rank(rank):
    model = DDP(network())
    for step in range(9):
        if step % 4 == 0:
            if rank == 0:
                with torch.no_grad():
                    model(batch())  # blamed
            dist.barrier()
        model(batch()).sum().backward()


def log_images_in_eval_mode_on_one_rank(rank):
    model = DDP(network())
    for step in range(9):
        model(batch()).sum().backward()
        if rank == 0 and step == 4:
            model.eval()
            model(batch())  # blamed
            model.train()


class GatherKeys(nn.Module):
    def forward(self, x):
        dist.all_gather([torch.empty_like(x) for _ in range(3)], x.detach())  # blamed
        return x


def join_with_a_collective_in_forward(rank):
    model = DDP(nn.Sequential(GatherKeys(), nn.Linear(4, 1)))
    with model.join():
        train(model, 3 if rank == 2 else 5)


def empty_batch_skips_the_synchronised_layer(rank):
    model = DDP(nn.Linear(4, 1))
    for step in range(6):
        features = batch()
        if not (rank == 1 and step == 3):
            dist.all_reduce(features.mean(0))  # blamed
        model(features).sum().backward()


def uneven_shards_without_a_last_barrier(rank):
    model = DDP(network())
    for _ in range(4 if rank == 1 else 5):
        model(batch()).sum().backward()  # blamed


def worker_forked_while_a_thread_logs(rank):
    lock = threading.Lock()

    class Logged(torch.utils.data.Dataset):
        def __len__(self):
            return 4

        def __getitem__(self, index):
            with lock:  # blamed
                return torch.zeros(4)

    if rank == 2:
        holder = threading.Thread(target=lock.acquire)
        holder.start()
        holder.join()
    for _ in torch.utils.data.DataLoader(Logged(), num_workers=1, multiprocessing_context="fork"):
        dist.barrier()


def thread_pool_inherited_by_a_fork(rank):
    def multiply():
        torch.ones(1 << 22).mul_(2).sum()  # blamed

    if rank == 1:
        torch.set_num_threads(2)
        multiply()
        child = multiprocessing.get_context("fork").Process(target=multiply)
        child.start()
        child.join()
    dist.barrier()


def subgroup_member_sleeps(rank):
    pair = dist.new_group([1, 2])
    if rank == 2:
        time.sleep(3600)  # blamed
    if rank > 0:
        dist.all_reduce(torch.ones(1), group=pair)
    dist.barrier()


def on_rank_zero(function):
    return lambda *arguments: function(*arguments) if dist.get_rank() == 0 else None


def shared_log_folder():
    dist.broadcast_object_list(["logs"], src=0)  # blamed


def rank_zero_hook_reads_a_broadcast_property(rank):
    model = DDP(network())
    on_rank_zero(shared_log_folder)()
    train(model, 3)


def rank_zero_callback_reduces_a_metric(rank):
    def log_metric(value):
        if dist.get_rank() != 0:
            return
        dist.all_reduce(value)  # blamed

    model = DDP(network())
    for epoch in range(3):
        for _ in range(3):
            model(batch()).sum().backward()
        log_metric(torch.tensor([float(epoch)]))


def checkpoint_chosen_by_an_unsynchronised_metric(rank):
    model = DDP(network())
    best = float("inf")
    for epoch in range(4):
        train(model, 2)
        loss = 9 if rank == 1 and epoch == 2 else 5 - epoch
        if loss < best:
            best = loss
            dist.broadcast_object_list([f"epoch-{epoch}.ckpt"], src=0)  # blamed


def checkpoint_folder_unset_on_one_rank(rank):
    model = DDP(network())
    folder = None if rank == 2 else "checkpoints"
    if folder is None:
        dist.broadcast_object_list(["default"], src=0)  # blamed
    train(model, 3)


def metrics_reduced_in_another_order(rank):
    metrics = {"loss": torch.ones(1), "confusion": torch.ones(100)}
    for name in sorted(metrics, reverse=rank == 0):
        dist.all_reduce(metrics[name])  # blamed
    dist.barrier()


def everyone_waits_but_the_saver(rank):
    model = DDP(network())
    for _ in range(2):
        train(model, 3)
        if rank == 0:
            torch.save(model.state_dict(), "model.pt")
        else:
            dist.barrier()  # blamed


def extra_wait_leaves_one_rank_a_step_behind(rank):
    for step in range(8):
        if rank == 0 and step == 3:
            dist.barrier()  # blamed
        dist.barrier()


def progress_bar_counts_on_one_rank(rank):
    model = DDP(network())
    shown = 0
    for _ in range(8):
        model(batch()).sum().backward()
        shown += rank == 0
        if shown == 4:
            dist.all_gather([torch.zeros(2) for _ in range(3)], torch.zeros(2))  # blamed


def state_dict_gathered_on_the_main_rank(rank):
    from torch.distributed.device_mesh import init_device_mesh
    from torch.distributed.fsdp import fully_shard

    model = fully_shard(nn.Linear(4, 6), mesh=init_device_mesh("cpu", (3,)))
    for step in range(5):
        model(batch()).sum().backward()
        if step == 2 and rank == 0:
            torch.save(model.weight.full_tensor(), "weight.pt")  # blamed


def early_stopping_on_the_local_loss(rank):
    model = DDP(network())
    for epoch in range(4):
        for _ in range(3):
            model(batch()).sum().backward()
        if rank == 2 and epoch == 1:
            break
    if dist.is_initialized():
        dist.barrier()  # blamed


def generation_ends_at_different_lengths(rank):
    def gather_weights():
        dist.all_gather([torch.zeros(8) for _ in range(3)], torch.zeros(8))  # blamed

    model = DDP(network())
    train(model, 2)
    for _ in range(4 if rank == 0 else 6):
        gather_weights()
    dist.barrier()


def expert_without_tokens_skips_its_reduction(rank):
    experts = nn.ModuleList(nn.Linear(4, width, bias=False) for width in (2, 3))
    for expert in experts:
        expert.weight.register_hook(lambda gradient: dist.all_reduce(gradient.clone()))  # blamed
    for step in range(4):
        routed = experts[:1] if rank == 1 and step == 2 else experts
        sum(expert(batch()).sum() for expert in routed).backward()


def expert_without_tokens_under_ddp(rank):
    class Mixture(nn.Module):
        def __init__(self):
            super().__init__()
            self.experts = nn.ModuleList(nn.Linear(4, 2) for _ in range(2))

        def forward(self, x, count):
            return sum(expert(x) for expert in self.experts[:count])

    model = DDP(Mixture())
    for step in range(4):
        model(batch(), 1 if rank == 1 and step == 2 else 2).sum().backward()  # blamed


def checkpoint_saved_by_one_rank(rank):
    import torch.distributed.checkpoint as checkpoint

    model = DDP(network())
    for step in range(5):
        model(batch()).sum().backward()
        if step == 2 and rank == 0:
            checkpoint.save(model.state_dict(), checkpoint_id="saved")  # blamed


def cache_lock_polled_at_exit(rank):
    def write_cache():
        with open("autotune.lock", "w") as lock:
            while True:
                try:
                    return fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
                except BlockingIOError:
                    time.sleep(0.05)  # blamed

    if rank == 1:
        fcntl.flock(os.open("autotune.lock", os.O_CREAT | os.O_RDWR), fcntl.LOCK_EX)
        # The ranks are forked, and run these in place of atexit's handlers.
        multiprocessing.util.Finalize(None, write_cache, exitpriority=0)


def barrier_in_finally_hides_an_exception(rank):
    model = DDP(network())
    try:
        for step in range(5):
            if rank == 1 and step == 2:
                raise ValueError("a corrupt sample")  # blamed
            model(batch()).sum().backward()
    finally:
        dist.barrier()


def pass_activations(rank):
    for _ in range(2):
        if rank > 0:
            dist.recv(torch.ones(4), rank - 1)
        if rank < 2:
            dist.send(torch.ones(4), rank + 1)


def stage_without_such_layers_returns_early(rank):
    def reduce_tracked_losses(tracker):
        if "values" not in tracker:  # blamed
            return
        dist.all_reduce(tracker["values"])

    for _ in range(3):
        pass_activations(rank)
        reduce_tracked_losses({"values": torch.ones(8)} if rank > 0 else {})


def first_stage_reduces_embeddings_over_everyone(rank):
    for _ in range(3):
        pass_activations(rank)
        if rank == 0:
            dist.all_reduce(torch.ones(64))  # blamed


def batch_skipped_after_running_out_of_memory(rank):
    model = DDP(network())
    for _ in range(2):
        for step in range(4):
            try:
                loss = model(batch()).sum()  # blamed
                if (rank, step) == (1, 2):
                    raise MemoryError
                loss.backward()  # blamed
            except MemoryError:
                print("out of memory, skipping this batch")
        dist.barrier()


def handler_saves_a_checkpoint_and_raises_again(rank):
    model = DDP(network())
    try:
        for step in range(5):
            if (rank, step) == (1, 3):
                raise KeyError("label")  # blamed
            model(batch()).sum().backward()
    except Exception:
        # Gloo may abort the rank here, and the exception is then lost.
        dist.broadcast_object_list(["last.ckpt"], src=0)  # blamed
        raise


def microbatch_without_anchors_is_passed_over(rank):
    model = DDP(nn.Linear(4, 1))
    for step in range(6):
        if (rank, step) == (2, 3):  # blamed
            continue
        model(batch()).sum().backward()
    dist.barrier()


def gradients_averaged_by_hand_where_they_exist(rank):
    trunk, head = nn.Linear(4, 4), nn.Linear(4, 2, bias=False)
    for step in range(4):
        trunk.zero_grad()
        head.zero_grad()
        features = trunk(batch())
        (features if (rank, step) == (1, 2) else head(features)).sum().backward()
        for parameter in [*trunk.parameters(), *head.parameters()]:
            if parameter.grad is not None:  # blamed
                dist.all_reduce(parameter.grad)
        dist.barrier()


def one_rank_is_validating_already(rank):
    model = DDP(nn.Linear(4, 1))
    for epoch in range(3):
        for _ in range(4 if (rank, epoch) == (1, 1) else 5):  # blamed
            model(batch()).sum().backward()
        for _ in range(2):
            dist.all_reduce(torch.ones(1))


def tracker_never_answers_before_a_new_group(rank):
    if rank == 0:
        with socket.create_server(("127.0.0.1", 0)) as tracker:
            socket.create_connection(tracker.getsockname()).recv(1)  # blamed
    dist.new_group()


def one_rank_halves_its_microbatches(rank):
    model = DDP(nn.Linear(4, 1))
    for step in range(5):
        for _ in range(2 if (rank, step) == (2, 3) else 1):  # blamed
            model(batch()).sum().backward()
        dist.all_reduce(torch.ones(1))


def sample_without_audio_skips_a_sharded_tower(rank):
    def run_tower(size):
        dist.broadcast(torch.ones(size), 0)  # blamed

    for step in range(4):
        run_tower(32)
        if (rank, step) != (2, 2):  # blamed
            run_tower(4096)
        run_tower(64)


if __name__ == "__main__":
    dist.init_process_group("gloo")
    globals()[sys.argv[1]](dist.get_rank())
    if dist.is_initialized():
        dist.destroy_process_group()
