"""`report` on the cores of a hung Gloo job, with warm caches, beside `pystack core --native`."""

import subprocess
import sys

from attach import JOB
from dumping import abort
from measuring import Row, ddpdiag, gloo_job, measure

RANKS = 10


def size_of(cores):
    return f"{sum(core.stat().st_size for core in cores) / 2**30:.1f} GiB"


def rows():
    with gloo_job(JOB, RANKS) as (job, pids):
        cores = abort(job, pids)
        cost = ddpdiag("report", "--verbose", *cores, says="rank 0 ")
        tenth = ddpdiag("report", "--verbose", cores[0])
        peer = measure(*(["pystack", "core", "--native", core, sys.executable] for core in cores))
        what = "`report` on cores"
        yield Row(what, f"{RANKS} ranks, {size_of(cores)}", cost, tenth, {"pystack": peer.seconds})

        subprocess.run(["zstd", "-q", "-1", *cores[:2]], check=True)
        packed = [f"{core}.zst" for core in cores[:2]]
        peers = {"`zstd -t`": measure(["zstd", "-t", *packed]).seconds}
        yield Row(
            what, f"2 ranks, {size_of(cores[:2])}, in zstd", ddpdiag("report", *packed), peers=peers
        )
