"""Secrets that a job meets as ordinary jobs do reach no file, and the error keeps its meaning."""

import json
import subprocess
import sys
from pathlib import Path

from attaching import ddpdiag
from harness import Command
from running import finish, in_own_folder, saved  # noqa: F401  The fixture.
from saved_jobs import diagnosis, report, write_mismatch

# No value looks random or has a telling name before it, so only the environment gives it away.
JOB = """
import os, sys, time, torch, torch.distributed as dist
os.environ["DB_PASSWORD"] = "early-tulips"
dist.init_process_group("gloo", store=dist.HashStore(), rank=0, world_size=1)
dist.all_reduce(torch.ones(1))
os.environ["ALERTS"] = "https://chat.test/rooms/late-owls"
print("plain chatter\\n" * 2000, file=sys.stderr)
try:
    raise OSError(f"chat.test refused {os.environ['DB_PASSWORD']} for {os.environ['ALERTS'][17:]}")
finally:
    print("raised", flush=True)
    time.sleep(int(sys.argv[1]))
"""
MEANING = b"chat.test refused *** for /***"


def all_of(folder):
    bundle = subprocess.check_output(["tar", "-xOf", Path(folder, "bundle.tar.zst")])
    return bundle + b"".join(path.read_bytes() for path in Path(folder).glob("report.*"))


def check(kept):
    assert MEANING in kept
    assert not [word for word in (b"tulips", b"owls", b"chatter") if word in kept]


def test_what_a_dead_rank_had_set_for_itself_is_masked():
    Path("job.py").write_text(JOB)
    finish([sys.executable, "job.py", 0], "--out", "out")

    assert saved()["verdict"] == "failed"
    check(all_of("out"))


def test_the_same_for_a_living_rank_without_the_shim():
    Path("job.py").write_text(JOB)
    with Command([sys.executable, "job.py", 1000], Path.cwd()) as job:
        job.wait_for_output("raised")
        ddpdiag("attach", "--watch", 0.1, "--out", Path("out").absolute(), job.pid)

    check(all_of("out"))


def test_an_earlier_releases_stderr_is_read_and_not_stored_again():
    path = write_mismatch(Path("job.json"), 3)
    document = json.loads(path.read_text())
    document["snapshots"][0]["processes"][2]["stderr_tail"] = (
        "the rest of a key\n-----END PRIVATE KEY-----\nTraceback (most recent call last):\n"
        '  File "/src/train.py", line 7, in main\n    load()\nValueError: no shard\n'
    )
    path.write_text(json.dumps(document))
    report("--out", "out", path)

    assert b"no shard" in subprocess.check_output(["tar", "-xOf", "out/bundle.tar.zst"])
    assert b"rest of a key" not in all_of("out")
    assert diagnosis("out") == diagnosis(path)
