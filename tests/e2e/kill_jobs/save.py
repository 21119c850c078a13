"""Jobs that write while they hang, or seem to. The argument is the job's name."""

import multiprocessing
import os
import subprocess
import sys
import threading
import time
from pathlib import Path

import torch.distributed as dist

PARTS, PART = 16, bytes(1 << 20)


def write_slowly(path, parts=PARTS, part=PART):
    with open(path, "wb", buffering=0) as file:
        Path("begun").touch()
        for _ in range(parts):
            file.write(part)
            time.sleep(0.25)


def write_then_rename():
    write_slowly("tmp81xq")
    time.sleep(1)
    os.rename("tmp81xq", "saved")


def shards_in_turn():
    for shard in range(4):
        Path(f"shard{shard}").write_bytes(PART)
        Path("begun").touch()
        time.sleep(1.5)
    Path("saved").touch()


def deadlock_beside(writer):
    if dist.get_rank() == 1:
        writer()
        while not Path("begun").exists():
            time.sleep(0.01)
    dist.barrier()
    dist.broadcast_object_list([1], 1 - dist.get_rank())


def in_child(function, *arguments):
    return multiprocessing.get_context("fork").Process(target=function, args=arguments).start


def child_saves():
    deadlock_beside(in_child(write_then_rename))


def child_saves_shards():
    deadlock_beside(in_child(shards_in_turn))


def shell_saves():
    copy = "for _ in $(seq 16); do head -c 1M /dev/zero; touch begun; sleep 0.25; done >last.tar"
    deadlock_beside(lambda: subprocess.Popen(f"{copy}; mv last.tar saved", shell=True))


def thread_saves_beside_a_stall():
    if dist.get_rank() == 1:
        threading.Thread(target=write_then_rename).start()
        time.sleep(3600)
    dist.barrier()


def child_never_finishes():
    deadlock_beside(in_child(write_slowly, "endless.pt", 10**6, bytes(1 << 16)))


def child_logs():
    deadlock_beside(in_child(write_slowly, "train.log", 10**6, b"loss 0.5\n"))


def rank_saves():
    if dist.get_rank() == 1:
        write_slowly("saved", 2 * PARTS)
    dist.barrier()


def rank_spins_printing():
    dist.barrier()
    while dist.get_rank() == 1:
        print("retrying " * 1000)
        time.sleep(0.01)
    time.sleep(3600)


dist.init_process_group("gloo")
globals()[sys.argv[1]]()
