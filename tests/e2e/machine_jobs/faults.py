"""faults.py FAULT [CGROUP]: two ranks on Gloo, of which rank 1 meets a real fault of its machine.

Run it as root, in mount and network namespaces of its own.
"""

import ctypes
import os
import subprocess
import sys
from pathlib import Path

import torch
import torch.distributed as dist
from harness import wait_until

CLONE_NEWNET = 0x40000000
libc = ctypes.CDLL(None)
rank = int(os.environ["RANK"])
fault = sys.argv[1]


def shell(script):
    subprocess.run(["sh", "-ec", script], check=True)


def connect_by_cable():
    if rank == 1:
        assert libc.unshare(CLONE_NEWNET) == 0
        outside = f"nsenter --target {os.getppid()} --net"
        shell(f"""
            ip link add data1 type veth peer name data0 netns {os.getppid()}
            ip address add 10.78.0.2/24 dev data1; ip link set data1 up; ip link set lo up
            {outside} ip address add 10.78.0.1/24 dev data0; {outside} ip link set data0 up
            until ip link show data1 | grep -q 'state UP'; do sleep 0.05; done
            touch cabled""")
    wait_until(Path("cabled").exists, "the cable")
    os.environ.update(MASTER_ADDR="10.78.0.1", GLOO_SOCKET_IFNAME=f"data{rank}")


def link():
    shell("ip link set data1 down")


def quota():
    Path(sys.argv[2], "cgroup.procs").write_text(str(os.getpid()))
    sum(number for number in range(10**9))


def full():
    shell("mkdir scratch; mount -t tmpfs -o size=1m tmpfs scratch")
    Path("scratch/checkpoint").write_bytes(bytes(2 << 20))


def mount():
    os.mkdir("data")
    options = f"fd={os.open('/dev/fuse', os.O_RDWR)},rootmode=40000,user_id=0,group_id=0"
    assert libc.mount(b"dead", b"data", b"fuse", 0, options.encode()) == 0
    Path("data/shard-7").read_bytes()


if fault == "link":
    connect_by_cable()
dist.init_process_group("gloo")
for step in range(5):
    if step == 3 and rank == 1:
        globals()[fault]()
    dist.all_reduce(torch.ones(8))
