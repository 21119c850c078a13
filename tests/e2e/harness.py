"""Paths of the build under test, and commands that are always cleaned up."""

import contextlib
import os
import random
import signal
import socket
import subprocess
import sys
import time
import uuid
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
BUILD = Path(os.environ.get("DDPDIAG_BUILD", ROOT / "build/release"))
DDPDIAG = BUILD / "ddpdiag"
SHIM = BUILD / "libddpdiag.so"
ON_DEVICE = BUILD / "tests/device/on-device"
# Trackers and frameworks look for updates and cloud services. Under this they find only loopback.
LOOPBACK_ONLY = [
    "unshare",
    "--map-root-user",
    "--net",
    "sh",
    "-c",
    'ip link set lo up && exec "$@"',
    "-",
]
SAMPLES = ROOT / "samples"
JOB_SITE = ROOT / "tests/e2e/job_site"
# This interpreter, which has PyTorch, and others without it.
PYTHONS = [sys.executable, *filter(None, os.environ.get("DDPDIAG_TEST_PYTHONS", "").split(":"))]
# Only ends a test that is already broken: nothing is asserted about time.
PATIENCE = 300


def free_port():
    """Below the range from which the kernel gives out ports, so that nobody gets it meanwhile."""
    while True:
        port = random.SystemRandom().randrange(10_000, 29_000)
        with socket.socket() as probe, contextlib.suppress(OSError):
            probe.bind(("127.0.0.1", port))
            return port


def wait_until(condition, what):
    deadline = time.monotonic() + PATIENCE
    while not (result := condition()):
        assert time.monotonic() < deadline, f"gave up waiting for {what}"
        time.sleep(0.05)
    return result


class Command:
    """A command in its own session. On exit, every process that it started is killed."""

    def __init__(self, arguments, folder, env=None, **options):
        self.token = uuid.uuid4().hex
        self.folder = Path(folder)
        self.log = self.folder / f"{self.token}.log"
        base = {"OMP_NUM_THREADS": "1", "GLOO_SOCKET_IFNAME": "lo", "DDPDIAG_TEST": self.token}
        inherited = {
            name: value for name, value in os.environ.items() if not name.startswith("GITHUB_")
        }
        base["PYTHONPATH"] = ":".join(filter(None, [str(JOB_SITE), os.environ.get("PYTHONPATH")]))
        with open(self.log, "wb") as log:
            streams = {"stdin": subprocess.DEVNULL, "stdout": log, "stderr": log}
            self.process = subprocess.Popen(
                [str(argument) for argument in arguments],
                cwd=folder,
                env={**inherited, **base, **(env or {})},
                start_new_session=True,
                **{**streams, **options},
            )
        self.pid = self.process.pid

    def __enter__(self):
        return self

    def __exit__(self, error_type, *_):
        self.kill_all()
        self.process.kill()
        self.process.wait()
        if error_type:
            print(self.output())

    def kill_all(self):
        """All are stopped first, so that none reacts to another's death."""
        while pids := self.pids():
            for number in (signal.SIGSTOP, signal.SIGKILL):
                for pid in pids:
                    with contextlib.suppress(ProcessLookupError):
                        os.kill(pid, number)
            time.sleep(0.05)

    def pids(self):
        """The living processes that it started, known by a token in their environment."""
        found = []
        for entry in Path("/proc").glob("[0-9]*"):
            with contextlib.suppress(OSError):
                if self.token.encode() in (entry / "environ").read_bytes():
                    found.append(int(entry.name))
        return found

    def output(self):
        return self.log.read_text(errors="replace")

    def wait(self, patience=PATIENCE):
        return self.process.wait(patience)

    def wait_for_output(self, text):
        def printed():
            ended = self.process.poll() is not None
            found = text in self.output()
            assert found or not ended, f"the command ended without printing {text!r}"
            return found

        wait_until(printed, repr(text))
