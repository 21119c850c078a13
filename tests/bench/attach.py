"""Times `ddpdiag attach` beside py-spy, pystack and gdb on one hung Gloo job.

attach.py [--ranks 8] [--gdb] [--busy]

Each tool reads the Python and native stacks of every rank. Stops are measured in a run of their
own, by reading every thread's state as fast as this script can.
"""

from __future__ import annotations

import argparse
import os
import shutil
import statistics
import subprocess
import sys
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path

from harness import DDPDIAG, Command, free_port, wait_until

JOB = """
import os, sys, torch, torch.distributed as dist
dist.init_process_group("gloo")
model = torch.nn.parallel.DistributedDataParallel(torch.nn.Linear(64, 64))
for step in range(100):
    model(torch.randn(8, 64)).sum().backward()
open(f"{os.getpid()}.pid", "w").close()
if dist.get_rank() > 0:
    model(torch.randn(8, 64)).sum().backward()
while "busy" in sys.argv:
    pass
dist.barrier()
"""


@dataclass
class Tool:
    name: str
    commands: list[list[str]]
    status: int = 0
    repeats: int = 1


def run(tool: Tool) -> tuple[float, float]:
    """Seconds for all its commands, and the peak MiB of the largest."""
    began, peak = time.perf_counter(), 0
    for command in tool.commands:
        process = subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)
        _, status, usage = os.wait4(process.pid, 0)
        process.returncode = os.waitstatus_to_exitcode(status)
        if process.returncode != tool.status:
            sys.exit(f"{' '.join(command)} ended with status {process.returncode}")
        peak = max(peak, usage.ru_maxrss)
    return time.perf_counter() - began, peak / 1024


def longest_stop(tool: Tool, pids: list[int]) -> tuple[float, float]:
    """The longest time a thread was seen stopped, and the longest between two looks at it."""
    paths = [path for pid in pids for path in Path(f"/proc/{pid}/task").glob("*/stat")]
    files = [os.open(path, os.O_RDONLY) for path in paths]
    since: dict[int, float] = {}
    longest, sweeps = 0.0, []
    with ThreadPoolExecutor(1) as pool:
        running = pool.submit(run, tool)
        while not running.done():
            began = time.perf_counter()
            for file in files:
                now = time.perf_counter()
                if os.pread(file, 512, 0).rpartition(b")")[2][1:2] in (b"t", b"T"):
                    longest = max(longest, now - since.setdefault(file, now))
                else:
                    since.pop(file, None)
            sweeps.append(time.perf_counter() - began)
        running.result()
    for file in files:
        os.close(file)
    return longest, max(sweeps)


def tools(options: argparse.Namespace, pids: list[int]) -> list[Tool]:
    def each(*command: str) -> list[list[str]]:
        return [[*command, str(pid)] for pid in pids]

    # A rank that spins gives no proof, so the watch would last as long as it is told to.
    watch = ["--watch", "0"] if options.busy else []
    attach = [str(DDPDIAG), "attach", "--verbose", *watch, str(pids[0])]
    chosen = [
        Tool("ddpdiag attach", [attach], status=1, repeats=options.repeats),
        Tool("py-spy dump --native", each("py-spy", "dump", "--native", "-p"), 0, options.repeats),
        Tool("pystack remote --native", each("pystack", "remote", "--native"), 0, options.repeats),
    ]
    if options.gdb:
        gdb = ["gdb", "-nx", "-batch", "-iex", "set debuginfod enabled off"]
        chosen.append(Tool("gdb, all threads", each(*gdb, "-ex", "thread apply all bt", "-p")))
    return chosen


def measure(options: argparse.Namespace, pids: list[int]) -> None:
    print(f"{'':26}{'seconds':>9}{'ratio':>8}{'peak MiB':>10}{'longest stop':>15}")
    ours = None
    for tool in tools(options, pids):
        stop, resolution = longest_stop(tool, pids)  # This also warms the page cache.
        runs = [run(tool) for _ in range(tool.repeats)]
        seconds = statistics.median(seconds for seconds, _ in runs)
        ours = ours or seconds
        print(
            f"{tool.name:26}{seconds:9.2f}{seconds / ours:8.1f}{max(mib for _, mib in runs):10.0f}"
            f"{stop * 1000:12.1f} ms (looks up to {resolution * 1000:.1f} ms apart)",
            flush=True,
        )


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("--ranks", type=int, default=8)
    parser.add_argument("--repeats", type=int, default=5)
    parser.add_argument("--gdb", action="store_true", help="also gdb, which takes minutes")
    parser.add_argument("--busy", action="store_true", help="rank 0 spins, so it is sampled")
    options = parser.parse_args()
    for program in ["py-spy", "pystack", *(["gdb"] if options.gdb else [])]:
        if not shutil.which(program):
            parser.error(f"{program} is not on PATH")

    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        (folder / "train.py").write_text(JOB)
        launch = [
            *(sys.executable, "-m", "torch.distributed.run", f"--nproc-per-node={options.ranks}"),
            *("--master-addr=127.0.0.1", f"--master-port={free_port()}", "train.py"),
            *(["busy"] if options.busy else []),
        ]
        with Command(launch, folder):
            wait_until(lambda: len(list(folder.glob("*.pid"))) == options.ranks, "the hang")
            time.sleep(3)  # Nobody attaches in a hang's first second.
            measure(options, sorted(int(path.stem) for path in folder.glob("*.pid")))


if __name__ == "__main__":
    main()
