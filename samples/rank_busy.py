"""Rank 1 draws negatives until it finds another label, and its shard has only one."""

import random

from common import distributed, small_model, train


def draw_negative(labels: list[int], positive: int) -> int:
    label = positive
    while label == positive:
        label = random.choice(labels)
    return label


with distributed() as job:
    model = small_model(job)
    train(job, model, steps=3)
    shard = [7] if job.rank == 1 else [3, 7]
    draw_negative(list(range(10)) if job.fixed else shard, positive=7)
    train(job, model, steps=3)
