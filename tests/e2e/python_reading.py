"""What the tool's Python reader sees of a process."""

import json
import subprocess

from harness import BUILD, PATIENCE

READ_PYTHON = BUILD / "tests/programs/read_python/read_python"


def read_all(pids):
    output = subprocess.check_output([READ_PYTHON, *map(str, pids)], timeout=PATIENCE)
    return [json.loads(line) for line in output.splitlines()]


def read(pid):
    return read_all([pid])[0]
