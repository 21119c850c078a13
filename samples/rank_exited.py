"""Rank 1 raises on a damaged record, and the other ranks fail or hang for want of it."""

import json

from common import distributed, small_model, train


def read_weight(record: str, forgiving: bool) -> float:
    fields = json.loads(record)
    return float(fields.get("weight", 1) if forgiving else fields["weight"])


with distributed() as job:
    model = small_model(job)
    train(job, model, steps=3)
    read_weight("{}" if job.rank == 1 else '{"weight": 2}', forgiving=job.fixed)
    train(job, model, steps=3)
