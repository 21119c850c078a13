"""The shim's memory, and what it adds to a process's start."""

import os
import re
import statistics
import subprocess
import time
from pathlib import Path

from measuring import PROGRAMS, Cost, Row, environment


def memory_of(pid, rings):
    """In MiB: the whole ring, touched or not, and everything else that is resident."""
    status = Path(f"/proc/{pid}/status").read_text()
    resident = sum(map(int, re.findall(r"^Rss(?:Anon|File):\s*(\d+)", status, re.M)))
    return resident / 1024 + sum(ring.stat().st_size for ring in Path(rings).glob("*.ring")) / 2**20


def memory():
    stages = [("nccl", 10**6), ("nccl", 99 * 10**6), ("group", 1000), ("group", 9000)]
    figures = {}
    for shim in (False, True):
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
        with (
            environment(shim) as env,
            subprocess.Popen(PROGRAMS / "nccl_loop", env=env, **pipes) as job,
        ):
            for name, turns in stages:
                print(name, turns, file=job.stdin, flush=True)
                job.stdout.readline()
                figures[shim, turns] = memory_of(job.pid, env.get("DDPDIAG_RINGS", "/nowhere"))
    for label, turns in (("1 million calls", 10**6), ("100 million, and 10,000 groups", 9000)):
        mib = figures[True, turns] - figures[False, turns]
        yield Row("The shim in a rank", label, Cost(mib=mib))


def start():
    times = {False: [], True: []}
    with environment(False) as plain, environment(True) as shimmed:
        for shim in (False, True) * 1000:
            began = time.perf_counter()
            os.waitpid(os.posix_spawn("/bin/true", ["true"], shimmed if shim else plain), 0)
            times[shim].append(time.perf_counter() - began)
    added = statistics.median(times[True]) - statistics.median(times[False])
    return Row("The shim in any other process", "Its start", Cost(added))


def rows():
    yield from memory()
    yield start()
