"""Runs a script as one rank, on a GPU that it may share: on_gpu.py GPUS auto|sockets SCRIPT...

NCCL refuses two ranks on one GPU of one host, so ranks that share a GPU each claim their own host.
"""

from __future__ import annotations

import os
import runpy
import sys

LOOPBACK = {
    "NCCL_SOCKET_IFNAME": "lo",
    "NCCL_NET": "Socket",
    "NCCL_IB_DISABLE": "1",
    "NCCL_NVLS_ENABLE": "0",
    "NCCL_MNNVL_ENABLE": "0",
}


def main() -> None:
    gpus, transport, script = int(sys.argv[1]), sys.argv[2], sys.argv[3]
    rank = int(os.environ["RANK"])
    if transport == "sockets" or int(os.environ["WORLD_SIZE"]) > gpus:
        os.environ.update(LOOPBACK, NCCL_HOSTID=f"rank{rank}")
    os.environ["LOCAL_RANK"] = str(rank % gpus)
    sys.argv = sys.argv[3:]
    sys.path.insert(0, os.path.dirname(script))
    runpy.run_path(script, run_name="__main__")


if __name__ == "__main__":
    main()
