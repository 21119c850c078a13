"""Two ranks of mp.spawn both receive first."""

import torch
import torch.distributed as dist
import torch.multiprocessing as mp


def exchange(rank: int) -> None:
    dist.init_process_group("gloo", "tcp://127.0.0.1:29500", rank=rank, world_size=2)
    activations = torch.zeros(8)
    dist.broadcast(activations, 0)
    dist.recv(activations, 1 - rank)
    dist.send(activations, 1 - rank)


if __name__ == "__main__":
    mp.spawn(exchange, nprocs=2)
