"""Each rank takes its own machine and a port of its own for the master, so they never meet.

It starts its own ranks, where mpirun would: run it with `python`.
"""

import torch.multiprocessing as mp

from common import become_rank, distributed, free_port, parse_options, small_model, train

# What each machine calls itself. Debian gives a host's own name the address 127.0.1.1.
OWN_NAMES = ["localhost", "127.0.1.1"]


def run_rank(rank: int, ports: list[int]) -> None:
    master = 0 if parse_options().fixed else rank
    become_rank(rank, len(OWN_NAMES), OWN_NAMES[master], ports[master])
    with distributed() as job:
        train(job, small_model(job), steps=3)


first_port = free_port()
while (second_port := free_port()) == first_port:
    pass
mp.start_processes(run_rank, ([first_port, second_port],), len(OWN_NAMES), start_method="fork")
