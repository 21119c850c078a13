"""What the shim adds to a real one-rank Gloo all_reduce, beside what the Flight Recorder adds.

A plain process, one with the recorder and one with the shim take short turns on one core, so all
meet the same caches and the same noise. Fresh processes differ a little, so there are several sets.
"""

import os
import statistics
import subprocess
import sys
import tempfile
import time
from contextlib import ExitStack

from measuring import Cost, Profile, Row, environment, print_shares, scratch

SETS, TURNS, CALLS = 5, 150, 200
DEPTHS = (3, 10, 40)
PIPES = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}

# all_reduce and its wrapper are two frames, so calls from the top of a script have three.
RANK = f"""
import os, sys, time, torch, torch.distributed as dist
os.sched_setaffinity(0, [max(os.sched_getaffinity(0))])
dist.init_process_group("gloo", store=dist.HashStore(), rank=0, world_size=1)
tensor = torch.zeros(1)

def at_depth(depth):
    if depth > 4:
        return at_depth(depth - 1)
    start = time.process_time_ns()
    for _ in range({CALLS}):
        dist.all_reduce(tensor)
    return time.process_time_ns() - start

for _ in range(40_000):  # Until both rings have wrapped.
    dist.all_reduce(tensor)
for depth in map(int, sys.stdin):
    if depth == 3:
        start = time.process_time_ns()
        for _ in range({CALLS}):
            dist.all_reduce(tensor)
        spent = time.process_time_ns() - start
    else:
        spent = at_depth(depth)
    print(spent / {CALLS}e9, flush=True)
"""


def start(stack, python, shim, recorder, prefix=()):
    env = stack.enter_context(environment(shim)) | {"TORCH_FR_BUFFER_SIZE": str(2000 * recorder)}
    script = stack.enter_context(scratch()) / "rank.py"
    script.write_text(RANK)
    command = [*map(str, prefix), python, script]
    return stack.enter_context(subprocess.Popen(command, env=env, **PIPES))


def take_turn(process, depth):
    """The CPU time of a call, in all threads."""
    print(depth, file=process.stdin, flush=True)
    return float(process.stdout.readline())


def measure_set(python, depths):
    """By depth: what the recorder and the shim add to a plain call."""
    with ExitStack() as stack:
        kinds = ((False, False), (False, True), (True, False))
        processes = [start(stack, python, *kind) for kind in kinds]
        figures = {}
        for depth in depths:
            turns = [[take_turn(process, depth) for process in processes] for _ in range(TURNS)]
            added = [(theirs - plain, ours - plain) for plain, theirs, ours in turns]
            figures[depth] = [statistics.median(column) for column in zip(*added)]
        return figures


def print_profile():
    with tempfile.TemporaryDirectory() as folder:
        profile = Profile(folder)
        with ExitStack() as stack:
            process = start(stack, sys.executable, True, False, profile.prefix)
            take_turn(process, DEPTHS[0])
            began = time.monotonic()
            for _ in range(10 * TURNS):
                take_turn(process, DEPTHS[0])
            ended = time.monotonic()
        samples = profile.samples("--time", f"{began:.6f},{ended:.6f}")
    each = profile.seconds(len(samples)) / (10 * TURNS * CALLS) * 1e9
    print(f"by perf, {each:.0f} ns of a call are in the shim's own code:", file=sys.stderr)
    print_shares(samples, len(samples))


def rows_of(python, depths):
    ask = "from importlib.metadata import version; print(version('torch'))"
    torch = subprocess.check_output([python, "-c", ask], text=True).strip()
    sets = [measure_set(python, depths) for _ in range(SETS)]
    for depth in depths:
        theirs, ours = map(statistics.median, zip(*(one[depth] for one in sets)))
        yield Row(
            "Recording a c10d call",
            f"{depth} Python frames, PyTorch {torch}",
            Cost(ours),
            peers={"Flight Recorder": theirs},
        )


def rows():
    yield from rows_of(sys.executable, DEPTHS)
    yield from rows_of(os.environ["DDPDIAG_TEST_CLASSIC_PYTHON"], DEPTHS[:1])
    print_profile()
