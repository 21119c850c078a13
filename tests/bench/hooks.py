"""What one recorded call costs, beside the floor and beside PyTorch's Flight Recorder."""

import ctypes
import inspect
import json
import os
import re
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from harness import SHIM
from measuring import PROGRAMS, Profile, environment, print_shares

DEPTHS = (10, 60)
ROUNDS = 15
COUNTED_TURNS = 2500  # More than the Flight Recorder holds.


def at_depth(depth, action):
    """The action runs with this many Python frames, its own included."""
    return action() if len(inspect.stack(0)) + 1 >= depth else at_depth(depth, action)


def loops_in_python(mode):
    """Prints a figure for each depth: the hooks alone, or whole one-rank calls."""
    import torch
    import torch.distributed as dist

    loops = ctypes.CDLL(str(PROGRAMS / "libhook_loops.so"))
    loops.gloo_loop.restype = ctypes.c_double
    tensor = torch.zeros(1)

    def hooks(turns):
        return loops.gloo_loop(ctypes.c_long(turns), ctypes.c_void_p(tensor._cdata))

    def whole_calls(turns):
        start = time.perf_counter_ns()
        for _ in range(turns):
            dist.group.WORLD.allreduce([tensor]).wait()
        return (time.perf_counter_ns() - start) / turns

    if "TORCH_FR_BUFFER_SIZE" in os.environ:
        dist.init_process_group("gloo", store=dist.HashStore(), rank=0, world_size=1)
    loop, turns = (whole_calls, 5000) if dist.is_initialized() else (hooks, 200_000)

    def run():
        if mode != "count":
            return min(loop(turns) for _ in range(ROUNDS))
        loop(COUNTED_TURNS)
        loops.start_counting()
        loop(COUNTED_TURNS)
        loops.stop_counting()

    depths = DEPTHS[:1] if mode == "profile" else DEPTHS
    print(json.dumps([at_depth(depth - 2, run) for depth in depths]))


def run(command, shim, variables=None, script=""):
    with environment(shim) as env:
        words = [*map(str, command)]
        return subprocess.check_output(words, env=env | (variables or {}), input=script, text=True)


def instructions(command, *options):
    with tempfile.TemporaryDirectory() as folder:
        tool = ["--tool=callgrind", "--instr-atstart=no", f"--callgrind-out-file={folder}/n"]
        run(["valgrind", "--quiet", *tool, *command], *options)
        dumps = [path.read_text() for path in sorted(Path(folder).glob("n.*"))]
    return [int(re.search(r"^totals: (\d+)", dump, re.M)[1]) / COUNTED_TURNS for dump in dumps]


def added(measure):
    return [with_it - without for with_it, without in zip(measure(True), measure(False))]


def recorder(on):
    return {"TORCH_FR_BUFFER_SIZE": "2000" if on else "0"}


def without_python(shim):
    times = run(
        [PROGRAMS / "nccl_loop"], shim, None, "floor 500000\nnccl 500000\n" * ROUNDS
    ).split()
    return [min(map(float, times[start::2])) for start in (0, 1)]


def after_atomics():
    """Where a sample lands that fell due during one of x86-64's atomic instructions."""
    listing = subprocess.check_output(["objdump", "-dC", "--no-show-raw-insn", SHIM], text=True)
    places = set()
    for start, name, body in re.findall(r"^(\w+) <(.*)>:\n((?:.+\n)*)", listing, re.M):
        function = re.split(r"\((?!anonymous)", name)[0]
        for address in re.findall(r"\tlock .*\n *(\w+):", body):
            places.add((function, int(address, 16) - int(start, 16)))
    return places


def print_profile(name, command, script=""):
    with tempfile.TemporaryDirectory() as folder:
        profile = Profile(folder)
        run([*profile.prefix, *command], True, None, script)
        samples = profile.samples()
    atomic = after_atomics()
    share = sum(sample in atomic for sample in samples) / len(samples)
    print(f"{name}: {share:.0%} of the shim's time is in atomic instructions. By function:")
    print_shares(samples, len(samples))


def main():
    timing, counting = ([sys.executable, __file__, mode] for mode in ("time", "count"))
    script = f"nccl 100\nfloor {COUNTED_TURNS}\nnccl {COUNTED_TURNS}\n"
    bare_counts, counts = (
        instructions([PROGRAMS / "nccl_loop"], on, None, script) for on in (0, 1)
    )
    our_counts = added(lambda shim: instructions(counting, shim))
    their_counts = added(lambda on: instructions(counting, False, recorder(on)))

    floor, bare = without_python(False)
    nccl = without_python(True)[1] - bare
    ours = added(lambda shim: json.loads(run(timing, shim)))
    pairs = [added(lambda on: json.loads(run(timing, False, recorder(on)))) for _ in range(3)]
    theirs = [statistics.median(column) for column in zip(*pairs)]

    def row(name, nanoseconds, count, ratios=""):
        print(f"{name:30}{nanoseconds:7.0f} ns{count:7.0f} instructions  {ratios}")

    row("floor", floor, counts[1])
    row("NCCL hook alone", nccl, counts[2] - bare_counts[2], f"{nccl / floor:.1f} x floor")
    for index, depth in enumerate(DEPTHS):
        row(f"Flight Recorder, depth {depth}", theirs[index], their_counts[index])
        shares = ours[index] / theirs[index], our_counts[index] / their_counts[index]
        ratios = (
            f"{ours[index] / floor:.1f} x floor, {shares[0]:.3f} and {shares[1]:.3f} x recorder"
        )
        row(f"c10d hooks, depth {depth}", ours[index], our_counts[index], ratios)
    print_profile("NCCL hook alone", [PROGRAMS / "nccl_loop"], "nccl 20000000\n")
    print_profile(f"c10d hooks, depth {DEPTHS[0]}", [sys.executable, __file__, "profile"])


if __name__ == "__main__":
    loops_in_python(sys.argv[1]) if sys.argv[1:] else main()
