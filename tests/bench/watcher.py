"""How soon `run` names a deadlock of 8 Gloo ranks, and the CPU time that it takes until then.

That includes sampling the ranks' stacks, which are 40 frames deep, and keeping a metrics file.
"""

import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from harness import DDPDIAG, ROOT, Command
from measuring import Cost, Row

RUNS = 3
JOB = """
import os, sys, time, torch, torch.distributed as dist
dist.init_process_group("gloo")
other = dist.new_group()
step, steps = map(float, sys.argv[1:])
for depth in range(30):
    exec(f"def layer{depth}(): " + (f"layer{depth - 1}()" if depth else "time.sleep(step)"))
for index in range(int(steps)):
    layer29()
    dist.all_reduce(torch.ones(4))
    if index == 0 and dist.get_rank() == 0:
        os.write(2, b"under way\\n")
os.write(2, f"entering {time.monotonic()}\\n".encode())
dist.barrier(other if dist.get_rank() == 0 else None)
"""


def cpu_seconds(pid):
    return time.clock_gettime((~pid << 3) | 2)  # As clock_getcpuclockid makes it.


def watch(step, seconds):
    """The watcher's share of a core while the job trains, and its delay after the last rank."""
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "job.py").write_text(JOB)
        launcher = [sys.executable, ROOT / "tests/e2e/fork_ranks.py"]
        job = [*launcher, "--job", 8, f"job.py {step} {seconds / step}"]
        with Command(
            [DDPDIAG, "run", "--metrics", "job.prom", "--", *job], folder, stderr=subprocess.PIPE
        ) as run:
            marks, formed = {}, 0
            for line in run.process.stderr:
                if b"DEADLOCK" in line:
                    delay = time.monotonic() - formed
                    (began, before), (ended, after) = marks[b"under"], marks[b"entering"]
                    return (after - before) / (ended - began), delay
                word = line.partition(b" ")[0]
                marks.setdefault(word, (time.monotonic(), cpu_seconds(run.pid)))
                if word == b"entering":
                    formed = max(formed, float(line.split()[1]))
    sys.exit("no deadlock was reported")


def rows():
    share, _ = watch(0.05, 30)
    yield Row("`run`, watching", "8 ranks, steps of 50 ms", text=f"{share:.2%} of a core")
    delay = statistics.median(watch(0.05, 2 + run / 20)[1] for run in range(RUNS))
    yield Row("`run`, naming a deadlock", "8 ranks", Cost(delay))
