"""Times `ddpdiag report` on long logs, beside `grep -ciE 'error|timeout'`, and on many runs.

logs.py [MIB]    The size of each long log: 1,024 by default.
"""

import itertools
import json
import resource
import sys
import tempfile
from pathlib import Path

from harness import DDPDIAG
from log_lines import call, init, labelled, summary, timeout, traceback, warning, watchdog
from measuring import measure

SIZE = int(sys.argv[1] if sys.argv[1:] else 1024) << 20
WORLD = 512


def training():
    yield warning(3, "NET/IB : mlx5_0:1 Got async event : port error")
    for step in itertools.count():
        yield "".join(
            f"2026-06-14 08:15:00,123 INFO rank {rank} step {step} loss 2.{step} lr 0.0003\n"
            for rank in range(64)
        )
        yield watchdog(step % WORLD, "A warning that means nothing")


def collectives():
    yield init(range(WORLD), WORLD)
    for number in itertools.count():
        yield "".join(call(rank, number) for rank in range(WORLD))


def docker():
    for text in training():
        yield "".join(
            json.dumps({"log": line, "stream": "stderr", "time": "2026-06-14T08:15:00Z"}) + "\n"
            for line in text.splitlines(True)
        )


def runs():
    for number in itertools.count():
        yield labelled(1, traceback(f"KeyError: {number}")) + summary(1, 1, [0])


def cpu_seconds():
    usage = resource.getrusage(resource.RUSAGE_CHILDREN)
    return usage.ru_utime + usage.ru_stime


def timed(command, status):
    before = cpu_seconds()
    seconds, memory, _ = measure(command, status)
    return seconds, cpu_seconds() - before, memory


with tempfile.TemporaryDirectory() as scratch:
    path = Path(scratch) / "job.log"
    print(f"{'log':14}{'s':>7}{'CPU s':>7}{'MiB':>6}{'x grep':>8}{'in CPU':>8}")
    for pieces in (training, collectives, docker, runs):
        with path.open("w") as log:
            size = 0
            for piece in pieces():
                if (size := size + log.write(piece)) >= SIZE:
                    break
            log.write(timeout(0) + timeout(2))
        seconds, cpu, memory = timed([DDPDIAG, "report", path], 1)
        grep, grep_cpu, _ = timed(["grep", "-ciE", "error|timeout", path], 0)
        print(
            f"{pieces.__name__:14}{seconds:7.1f}{cpu:7.1f}{memory:6.0f}"
            f"{seconds / grep:8.1f}{cpu / grep_cpu:8.1f}",
            flush=True,
        )
    for count in (300, 3000):
        path.write_text("".join(itertools.islice(runs(), count)))
        seconds, cpu, memory = timed([DDPDIAG, "report", path], 1)
        print(f"{f'{count} runs':14}{seconds:7.2f}{cpu:7.2f}{memory:6.0f}")
