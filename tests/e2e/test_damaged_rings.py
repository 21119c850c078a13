"""Damage to a ring is named, and never moves the blame. DDPDIAG_DAMAGES sets how much is tried."""

import json
import os
import random
import re
import subprocess
import sys
from collections import Counter
from pathlib import Path

import pytest
from attaching import ddpdiag
from harness import SAMPLES, wait_until
from running import (  # noqa: F401  The fixture.
    DEADLOCK,
    NEVER,
    finish,
    in_own_folder,
    quoted,
    start,
)
from saved_jobs import DATA, diagnosis, report

DAMAGES = int(os.environ.get("DDPDIAG_DAMAGES", 30))
FORK_RANKS = Path(__file__).with_name("fork_ranks.py")
COPY_RINGS = "mkdir copy && cp rings/*/*.ring copy"
JOBS = {
    "nccl": DEADLOCK,
    **{
        name: [sys.executable, FORK_RANKS, "--job", size, SAMPLES / f"{name}.py"]
        for name, size in (
            ("uneven_steps", 5),
            ("order_cycle", 3),
            ("rank_exited", 3),
            ("rank_killed", 3),
        )
    },
}


def damaged(intact, used, draw):
    """Most of a ring is zeroes, so the place is drawn near what is in use."""
    data, place = bytearray(intact), draw.choice(used)
    kind = draw.choice(["bit", "bits", "byte", "noise", "zeroes", "page", "cut"])
    if kind in ("bit", "bits"):
        for at in [place] if kind == "bit" else draw.sample(used, 8):
            data[at] ^= 1 << draw.randrange(8)
    elif kind == "cut":
        del data[place:]
    else:
        size = {"byte": 1, "page": 4096}.get(kind, draw.randrange(2, 200))
        place = place // size * size if kind == "page" else place + draw.randrange(8)
        data[place : place + size] = (draw.randbytes if kind in ("byte", "noise") else bytes)(size)
    return data, f"{kind} at {place}"


def blamed(found):
    return found["findings"][0]["culprit_ranks"] if found["findings"] else None


def try_damages(folder):
    """Returns the damage that went unnoticed and changed the blame."""
    culprits = blamed(diagnosis(folder))
    assert culprits and not report(folder).stderr
    rings = {path: path.read_bytes() for path in sorted(folder.glob("*.ring"))}
    used = {path: [at.start() for at in re.finditer(rb"[^\0]", rings[path])] for path in rings}
    outcomes, wrong = Counter(), []
    for seed in range(DAMAGES):
        draw = random.Random(seed)
        path = draw.choice(list(rings))
        data, what = damaged(rings[path], used[path], draw)
        path.write_bytes(data)
        found = diagnosis(folder)
        path.write_bytes(rings[path])
        is_named = any("damaged" in note and path.name in note for note in found["unknowns"])
        outcomes["named" if is_named else "unnoticed", blamed(found) == culprits] += 1
        assert not is_named or blamed(found) in (culprits, []), (seed, what)
        if not is_named and blamed(found) != culprits:
            wrong.append((seed, what, found["verdict"], blamed(found)))
    print(dict(outcomes), wrong)
    assert outcomes["named", True] + outcomes["named", False] > DAMAGES / 8
    return wrong


@pytest.mark.parametrize("job", JOBS)
def test_copied_rings(job):
    script = f"{quoted(JOBS[job])}; {COPY_RINGS}"
    finish(["sh", "-c", script], "--kill", "--on-hang", COPY_RINGS)
    # Each run's rings differ, and a few of their bytes have no check.
    assert len(try_damages(Path("copy"))) <= 2


def test_rings_without_checks(tmp_path):
    subprocess.run(["tar", "-xf", DATA / "releases/954e22b/rings.tzst", "-C", "rings"], check=True)
    assert not try_damages(tmp_path / "rings")


def test_a_living_ranks_ring():
    with start(DEADLOCK, "--stall", NEVER, "--out", "out") as job:
        wait_until(Path("out/report.json").exists, "the deadlock")
        ring = min(Path("rings").glob("*/*.ring"))
        with ring.open("r+b") as file:
            file.seek(ring.read_bytes().index(b"scripted_job"))
            file.write(b"?")
        found = json.loads(ddpdiag("attach", "--watch", 0.5, "--format", "json", job.pid).stdout)

    assert any("damaged" in note and ring.name in note for note in found["unknowns"])
    assert found["verdict"] != "healthy" and blamed(found) in ([2], [], None)
