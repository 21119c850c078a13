"""What the benchmarks share. scripts/bench puts tests/e2e on their path."""

import contextlib
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from harness import BUILD, SHIM

PROGRAMS = BUILD / "tests/bench"


@contextlib.contextmanager
def environment(shim):
    """With or without the shim, and a folder for its rings."""
    with tempfile.TemporaryDirectory(dir="/dev/shm") as rings:
        plain = {**os.environ, "OMP_NUM_THREADS": "1", "GLOO_SOCKET_IFNAME": "lo"}
        yield {**plain, "LD_PRELOAD": str(SHIM), "DDPDIAG_RINGS": rings} if shim else plain


def measure(command, status):
    """Seconds, the peak of resident memory in MiB, and stdout."""
    with tempfile.TemporaryFile("w+") as output, tempfile.NamedTemporaryFile("r") as usage:
        # A child's peak starts at its parent's size, so a small program stands in between.
        timed = ["/usr/bin/time", "--quiet", "--format=%M", f"--output={usage.name}", *command]
        start = time.monotonic()
        result = subprocess.run([*map(str, timed)], stdout=output, stderr=subprocess.DEVNULL)
        seconds = time.monotonic() - start
        if result.returncode != status:
            sys.exit(f"{Path(command[0]).name} ended with status {result.returncode}")
        output.seek(0)
        return seconds, int(usage.read()) / 1024, output.read()
