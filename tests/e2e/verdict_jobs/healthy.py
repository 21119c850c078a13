"""How trainers save, evaluate and log. Each looks hung for a while on 2 ranks, and then ends."""

import asyncio
import contextlib
import ctypes
import datetime
import fcntl
import multiprocessing
import queue
import signal
import subprocess
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import torch
import torch.distributed as dist
import torch.distributed.checkpoint as dcp
from torch.utils.data import DataLoader

# Longer than it takes to call a cycle a likely deadlock.
LONG = 8


def _cross(rank, arrange):
    """The ranks wait in each other's groups, until what `arrange` set up on rank 0 makes a call."""
    metrics = dist.new_group()

    def flush(*_):
        dist.all_reduce(torch.ones(1), group=metrics)

    with arrange(flush) if rank == 0 else contextlib.nullcontext(flush()):
        dist.barrier()


def checkpoint_written_in_the_background(rank):
    class SlowDisk(dcp.FileSystemWriter):
        def write_data(self, plan, planner):
            time.sleep(LONG * rank)
            return super().write_data(plan, planner)

    state = {"weight": torch.ones(4)}
    saved = dcp.async_save(state, storage_writer=SlowDisk("saved"), process_group=dist.new_group())
    if rank == 0:
        saved.result()
    dist.barrier()
    saved.result()


def evaluation_in_a_subprocess(rank):
    if rank == 0:
        subprocess.run(["sleep", str(LONG)], check=True)
    dist.broadcast_object_list([rank])


def scoring_in_a_pool_of_processes(rank):
    if rank == 0:
        with multiprocessing.get_context("fork").Pool(1) as pool:
            pool.map(time.sleep, [LONG])
    dist.barrier()


def log_queue_drained_before_the_epoch_ends(rank):
    lines = queue.Queue()

    def upload():
        time.sleep(lines.get())
        lines.task_done()

    threading.Thread(target=upload).start()
    lines.put(LONG * rank)
    lines.join()
    dist.barrier()


def uploads_awaited_in_an_event_loop(rank):
    async def upload():
        await asyncio.gather(asyncio.sleep(1), asyncio.to_thread(time.sleep, LONG))

    if rank == 0:
        asyncio.run(upload())
    dist.barrier()


def dataset_prepared_under_a_file_lock(rank):
    with open("dataset.lock", "w") as lock:
        if rank == 0:
            fcntl.flock(lock, fcntl.LOCK_EX)
        dist.barrier()
        time.sleep(LONG) if rank == 0 else fcntl.flock(lock, fcntl.LOCK_SH)
    dist.barrier()


def marker_file_polled_while_a_thread_saves(rank):
    if rank == 0:
        threading.Timer(LONG, Path("saved.marker").touch).start()
    while rank == 1 and not Path("saved.marker").exists():
        time.sleep(0.1)
    dist.barrier()


def run_name_shared_through_the_store(rank):
    store = dist.distributed_c10d._get_default_store()
    if rank == 0:
        threading.Timer(LONG, store.clone().set, ["run", "quiet-fog-7"]).start()
    else:
        store.get("run")
    dist.barrier()


def first_batch_that_a_worker_downloads(rank):
    for _ in DataLoader([LONG * rank], num_workers=1, collate_fn=lambda one: time.sleep(*one)):
        dist.all_reduce(torch.ones(1))


def metrics_flushed_by_a_timer(rank):
    def arrange(flush):
        threading.Timer(LONG, flush).start()
        return contextlib.nullcontext()

    _cross(rank, arrange)


def metrics_flushed_by_the_next_task_of_a_pool(rank):
    def arrange(flush):
        pool = ThreadPoolExecutor(1)
        pool.submit(time.sleep, LONG)
        pool.submit(flush)
        return pool

    _cross(rank, arrange)


def metrics_flushed_by_a_native_thread(rank):
    """glibc starts the thread, which has no Python frame until the timer fires."""

    def arrange(flush):
        libc, timer, sigev_thread = ctypes.CDLL("librt.so.1"), ctypes.c_void_p(), 2
        callback = ctypes.CFUNCTYPE(None, ctypes.c_void_p)(flush)
        address = ctypes.cast(callback, ctypes.c_void_p).value
        event = (ctypes.c_long * 8)(0, sigev_thread << 32, address)
        assert libc.timer_create(time.CLOCK_MONOTONIC, event, ctypes.byref(timer)) == 0
        assert libc.timer_settime(timer, 0, (ctypes.c_long * 4)(0, 0, LONG, 0), None) == 0
        return contextlib.nullcontext(callback)

    _cross(rank, arrange)


def checkpoint_taken_by_a_signal_handler(rank):
    saving = dist.new_group()
    if rank == 1:
        dist.barrier(saving)
        dist.barrier()
        return
    signal.signal(signal.SIGALRM, lambda *_: dist.barrier(saving))
    signal.alarm(LONG)
    training = threading.Thread(target=dist.barrier)
    training.start()
    training.join()


def callback_of_a_future_that_reduces_again(rank):
    first, second = dist.new_group(), dist.new_group()
    if rank == 1:
        time.sleep(1)
        dist.barrier(first)
        dist.barrier(second)
    else:
        future = dist.barrier(first, async_op=True).get_future()
        future.then(lambda _: (time.sleep(LONG), dist.barrier(second)))
    dist.barrier()


def health_check_that_times_out(rank):
    health = dist.new_group(timeout=datetime.timedelta(seconds=LONG))
    if rank == 0:
        with contextlib.suppress(RuntimeError):
            dist.barrier(health)
    dist.barrier()


if __name__ == "__main__":
    dist.init_process_group("gloo")
    globals()[sys.argv[1]](dist.get_rank())
    dist.destroy_process_group()
