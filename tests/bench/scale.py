"""`report` on the bundle of a generated job of a million ranks, of which one is late."""

from measuring import Row, ddpdiag, faulty_rank, generate_job, scratch

RANKS = 1_024_000


def cost_of(ranks):
    with scratch() as folder:
        bundle = generate_job(ranks, "late", folder / "bundle")
        return ddpdiag("report", bundle, says=faulty_rank(ranks))


def rows():
    yield Row("`report`", f"A bundle of {RANKS:,} ranks", cost_of(RANKS), cost_of(RANKS // 10))
