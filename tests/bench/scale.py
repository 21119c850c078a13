"""`report` on the bundles of generated jobs of a million ranks."""

from measuring import Row, ddpdiag, faulty_rank, generate_job, scratch

RANKS = 1_024_000


def cost_of(ranks, fault):
    with scratch() as folder:
        bundle = generate_job(ranks, fault, folder / "bundle")
        return ddpdiag("report", bundle, says=faulty_rank(ranks))


def rows():
    for fault, name in (("late", "one late"), ("mismatch", "one with another size")):
        costs = cost_of(RANKS, fault), cost_of(RANKS // 10, fault)
        yield Row("`report` on a bundle", f"{RANKS:,} ranks, {name}", *costs)
