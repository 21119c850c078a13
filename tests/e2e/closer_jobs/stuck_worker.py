"""Rank 1's DataLoader worker never returns from its third sample."""

import signal

import torch
import torch.distributed as dist


class Samples(torch.utils.data.Dataset):
    def __len__(self):
        return 8

    def __getitem__(self, index):
        if (rank, index) == (1, 2):
            signal.pause()
        return index


dist.init_process_group("gloo")
rank = dist.get_rank()
for batch in torch.utils.data.DataLoader(Samples(), num_workers=1):
    dist.all_reduce(batch)
