"""What the benchmarks share. scripts/bench puts tests/e2e on their path."""

import contextlib
import os
import re
import subprocess
import sys
import tempfile
import time
from collections import Counter
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple, Optional

from harness import BUILD, DDPDIAG, ROOT, SHIM, Command, wait_until

PROGRAMS = BUILD / "tests/bench"
SAMPLES_PER_SECOND = 10_000


class Cost(NamedTuple):
    seconds: float = 0
    mib: float = 0  # The peak of resident memory.


@dataclass
class Row:
    what: str
    input: str
    cost: Cost = Cost()
    tenth: Optional[Cost] = None  # With a tenth of the input.
    peers: dict = field(default_factory=dict)  # Their seconds. The table shows the fastest.
    text: str = ""  # In place of the time.


@contextlib.contextmanager
def environment(shim):
    """With or without the shim, and a folder for its rings."""
    with tempfile.TemporaryDirectory(dir="/dev/shm") as rings:
        plain = {**os.environ, "OMP_NUM_THREADS": "1", "GLOO_SOCKET_IFNAME": "lo"}
        yield {**plain, "LD_PRELOAD": str(SHIM), "DDPDIAG_RINGS": rings} if shim else plain


def run_once(command, status, says):
    with tempfile.TemporaryFile() as output, tempfile.NamedTemporaryFile("r") as usage:
        # A child's peak starts at its parent's size, so a small program stands in between.
        timed = ["/usr/bin/time", "--quiet", "--format=%M", f"--output={usage.name}", *command]
        start = time.monotonic()
        result = subprocess.run([*map(str, timed)], stdout=output, stderr=subprocess.STDOUT)
        seconds = time.monotonic() - start
        output.seek(0)
        text = output.read().decode(errors="replace")
        if result.returncode != status or not re.search(says, text):
            sys.exit(f"{command[:3]} ended with {result.returncode}, and said:\n{text[:3000]}")
        return Cost(seconds, int(usage.read()) / 1024)


def measure(*commands, status=0, says=""):
    """The median of five runs of the commands, one after another, or of as many as begin in 3 s.

    A quick answer counts only if it is right: it must have that status, and match `says`.
    """
    runs = []
    while len(runs) < 5 and sum(run.seconds for run in runs) < 3:
        costs = [run_once(command, status, says) for command in commands]
        runs.append(Cost(sum(one.seconds for one in costs), max(one.mib for one in costs)))
    return sorted(runs)[(len(runs) - 1) // 2]


def ddpdiag(*arguments, status=1, says=""):
    return measure([DDPDIAG, *arguments], status=status, says=says)


@contextlib.contextmanager
def scratch():
    with tempfile.TemporaryDirectory() as folder:
        yield Path(folder)


def launcher(folder, script, ranks, *arguments):
    (folder / "train.py").write_text(script)
    words = " ".join(map(str, [folder / "train.py", *arguments]))
    return [sys.executable, ROOT / "tests/e2e/fork_ranks.py", "--job", ranks, words]


def wait_for_files(folder, pattern, count):
    wait_until(lambda: len(list(folder.glob(pattern))) == count, pattern)
    time.sleep(3)  # Nobody attaches sooner.


@contextlib.contextmanager
def gloo_job(script, ranks, *arguments):
    """The job and its ranks' pids, once each has made the file PID.pid."""
    with scratch() as folder, Command(launcher(folder, script, ranks, *arguments), folder) as job:
        wait_for_files(folder, "*.pid", ranks)
        yield job, sorted(int(path.stem) for path in folder.glob("*.pid"))


def generate_job(ranks, fault, path):
    subprocess.run([PROGRAMS / "generate_job", str(ranks), fault, path], check=True)
    return path


def faulty_rank(ranks):
    """Of a generated job, as a report names it."""
    return rf"[Rr]ank {ranks // 2 + 27}\b"


def stack_dumpers(pids):
    """The seconds in which each peer prints the Python and native stacks of these processes."""
    commands = {"py-spy": ["py-spy", "dump", "-p"], "pystack": ["pystack", "remote"]}
    return {
        name: measure(*([*command, pid, "--native"] for pid in pids)).seconds
        for name, command in commands.items()
    }


class Profile:
    """Where a command that is started with `prefix` spends its time inside the shim."""

    def __init__(self, folder):
        self.data = Path(folder) / "perf.data"
        options = ["-q", "-N", "-e", "cpu-clock", "-k", "monotonic", "-F", str(SAMPLES_PER_SECOND)]
        self.prefix = ["perf", "record", *options, "-o", self.data]

    @staticmethod
    def seconds(sample_count):
        return sample_count / SAMPLES_PER_SECOND

    def samples(self, *options):
        """The function of each, and the offset in it."""
        script = ["perf", "script", "-i", self.data, "-F", "ip,sym,symoff,dso", *options]
        text = subprocess.check_output(script, text=True)
        found = re.findall(r"^ *\w+ (.*)\+0x(\w+) \(.*/libddpdiag\.so\)$", text, re.M)
        return [(function, int(offset, 16)) for function, offset in found]


def print_shares(samples, whole):
    for function, count in Counter(function for function, _ in samples).most_common(5):
        name = re.sub(r"ddpdiag::inject::|\(anonymous namespace\)::", "", function)
        print(f"    {count / whole:7.2%} {name[:80]}", file=sys.stderr)
