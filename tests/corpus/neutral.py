"""Namespaces in which a job sees no path, host name or network of this machine."""

import os
import shutil
import socket
import subprocess
import sys
import sysconfig
from pathlib import Path

from harness import LOOPBACK_ONLY, ON_DEVICE, ROOT, SAMPLES

# A command under this is process 1, and all that it starts ends with it.
NAMESPACES = [*LOOPBACK_ONLY, "unshare", "--uts", "--pid", "--fork", "--mount-proc", "--kill-child"]
HOST = "node1"
PYTHON = "/opt/python/bin/python3"
JOB = Path("/srv/job")
ENVIRONMENT = {
    "PATH": "/usr/bin:/bin",
    "PYTHONPATH": "/opt/site-packages",
    "LD_LIBRARY_PATH": "/opt/python/lib",
    "OMP_NUM_THREADS": "1",
    "GLOO_SOCKET_IFNAME": "lo",
    "TORCH_DISABLE_SHARE_RDZV_TCP_STORE": "1",
}


def move_to_neutral_paths(more_places, scripts):
    """Mounts each of `more_places` at its value, and fills JOB with the samples and `scripts`."""
    socket.sethostname(HOST)
    places = {
        sys.base_prefix: "/opt/python",
        sysconfig.get_path("purelib"): "/opt/site-packages",
        str(ON_DEVICE.resolve().parent): "/opt/device",
        **{str(real): neutral for real, neutral in more_places.items()},
    }
    for folder in ("/opt", "/srv", "/dev/shm"):
        subprocess.run(["mount", "-t", "tmpfs", "none", folder], check=True)
    on_device = ON_DEVICE.read_text()
    for real, neutral in places.items():
        os.mkdir(neutral)
        subprocess.run(["mount", "--bind", real, neutral], check=True)
        on_device = on_device.replace(real, neutral)
    # Compiled files name the folder that they were compiled in.
    shutil.copytree(SAMPLES, JOB, ignore=shutil.ignore_patterns("__pycache__"))
    for script in (ROOT / "tests/e2e/fork_ranks.py", ROOT / "tests/e2e/harness.py", *scripts):
        shutil.copy(script, JOB)
    # Otherwise the device's libraries find each other by the run paths that they were built with.
    search = 'export LD_LIBRARY_PATH="$LD_LIBRARY_PATH:/opt/device/lib"\n'
    (JOB / "on-device.sh").write_text(search + on_device)
