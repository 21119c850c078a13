"""The replay of a simulated job with a slow rank and a heavy stage."""

import subprocess

from measuring import PROGRAMS, Cost, Row

RANKS = 3840


def cost_of(ranks):
    return Cost(float(subprocess.check_output([PROGRAMS / "replay_job", str(ranks)])))


def rows():
    costs = cost_of(RANKS), cost_of(RANKS // 10)
    yield Row("Replaying a slow job", f"{RANKS:,} ranks of 1,932 calls", *costs)
