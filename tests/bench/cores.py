"""Times `ddpdiag report` beside `pystack core` on the cores of one hung Gloo job.

cores.py [--ranks 8] [--ballast 2048]

Both read the Python and native stacks of every rank. Then one more job shows whether memory grows
with a core: each of its two ranks holds no ballast, or that many MiB.
"""

import argparse
import json
import shutil
import statistics
import subprocess
import sys
import tempfile
from pathlib import Path

from attaching import ddpdiag
from dumping import abort
from harness import DDPDIAG, ROOT, Command, wait_until
from measuring import measure

JOB = """
import sys, torch, torch.distributed as dist
dist.init_process_group("gloo")
ballast = torch.ones(int(sys.argv[1]) << 18)
model = torch.nn.parallel.DistributedDataParallel(torch.nn.Linear(64, 64))
for step in range(100):
    model(torch.randn(8, 64)).sum().backward()
if dist.get_rank() > 0:
    model(torch.randn(8, 64)).sum().backward()
dist.barrier()
"""


def cores_of(folder, ranks, ballast):
    (folder / "train.py").write_text(JOB)
    script = f"{folder / 'train.py'} {ballast}"
    words = [sys.executable, ROOT / "tests/e2e/fork_ranks.py", "--job", ranks, script]
    with Command(words, folder) as job:

        def deadlock():
            found = json.loads(ddpdiag("attach", "--format", "json", job.pid).stdout or "{}")
            return found.get("verdict") == "deadlock" and found

        job.wait_for_output("is process")
        return abort(job, [rank["pid"] for rank in wait_until(deadlock, "the hang")["ranks"]])


def timed(commands, status, repeats):
    """The median seconds for all commands, after a run that warms the cache, and the peak MiB."""
    runs = [[measure(command, status) for command in commands] for _ in range(repeats + 1)][1:]
    seconds = statistics.median(sum(one[0] for one in run) for run in runs)
    return seconds, max(one[1] for run in runs for one in run)


def report_on(cores, repeats):
    return timed([[DDPDIAG, "report", "--verbose", *cores]], 1, repeats)


def compare(cores, repeats):
    print(f"{len(cores)} cores, {sum(core.stat().st_size for core in cores) >> 20} MiB in all")
    print(f"{'':26}{'seconds':>9}{'ratio':>8}{'peak MiB':>10}")
    rows = {"ddpdiag report": report_on(cores, repeats)}
    for flags in ([], ["--native"]):
        commands = [["pystack", "core", *flags, core, sys.executable] for core in cores]
        rows[" ".join(["pystack core", *flags])] = timed(commands, 0, repeats)
    for name, (seconds, mib) in rows.items():
        print(f"{name:26}{seconds:9.2f}{seconds / rows['ddpdiag report'][0]:8.1f}{mib:10.0f}")


def show_memory(cores):
    size = cores[0].stat().st_size >> 20
    subprocess.run(["zstd", "-q", "-1", *cores], check=True)
    for kind, paths in (("plain", cores), ("zstd", [f"{core}.zst" for core in cores])):
        seconds, mib = report_on(paths, 1)
        print(f"{f'2 x {size} MiB, {kind}':26}{seconds:9.2f}{'':8}{mib:10.0f}")


def main():
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("--ranks", type=int, default=8)
    parser.add_argument("--ballast", type=int, default=2048)
    parser.add_argument("--repeats", type=int, default=3)
    options = parser.parse_args()
    if not shutil.which("pystack"):
        parser.error("pystack is not on PATH")

    with tempfile.TemporaryDirectory() as folder:
        compare(cores_of(Path(folder), options.ranks, 0), options.repeats)
    for ballast in (0, options.ballast):
        with tempfile.TemporaryDirectory() as folder:
            show_memory(cores_of(Path(folder), 2, ballast))


if __name__ == "__main__":
    main()
