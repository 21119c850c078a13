"""Starts the jobs of a check, with or without ddpdiag, and ends them when time is up."""

from __future__ import annotations

import contextlib
import json
import shlex
import subprocess
import sys
import time
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from harness import ROOT, Command, free_port

Report = dict[str, Any]
Words = Sequence[object]

# One job that neither ends nor is diagnosed must leave time for the others.
JOB_SECONDS = 150
ATTACH_SECONDS = 45
ENVIRONMENT = {"NCCL_DEBUG": "INFO", "NCCL_SOCKET_IFNAME": "lo"}


class Failure(Exception):
    pass


def require(holds: object, otherwise: str) -> None:
    if not holds:
        raise Failure(otherwise)


@dataclass
class Runner:
    ddpdiag: Path
    folder: Path
    gpus: int
    stall: int
    deadline: float

    def on_gpu(self, script: Words, transport: str = "auto") -> list[str]:
        words = (Path(__file__).with_name("on_gpu.py"), self.gpus, transport, *script)
        return [str(word) for word in words]

    def torchrun(self, ranks: int, script: Words) -> Words:
        launcher = [sys.executable, "-m", "torch.distributed.run", "--nproc-per-node", ranks]
        master = ["--master-addr", "127.0.0.1", "--master-port", free_port()]
        return [*launcher, *master, *self.on_gpu(script)]

    def forked(self, ranks: int, script: Words, transport: str) -> Words:
        """Quicker than torchrun, because it imports PyTorch only once."""
        launcher = [sys.executable, ROOT / "tests/e2e/fork_ranks.py", "--port", free_port()]
        return [*launcher, "--job", ranks, shlex.join(self.on_gpu(script, transport))]

    def patience(self) -> float:
        left = self.deadline - time.monotonic()
        require(left > 0, "out of time: see --minutes")
        return min(left, JOB_SECONDS)

    @contextlib.contextmanager
    def started(self, name: str, command: Words) -> Iterator[Command]:
        """The job runs in a folder of this name, and its output is kept there as job.log."""
        self.patience()
        folder = self.folder / name
        folder.mkdir(parents=True)
        job = Command(command, folder, ENVIRONMENT)
        job.log = job.log.rename(folder / "job.log")
        try:
            yield job
        finally:
            job.kill_all()
            job.process.wait()

    def finish(self, job: Command) -> int:
        patience = self.patience()
        try:
            return job.wait(patience)
        except subprocess.TimeoutExpired:
            self.attach(job)  # for the stacks
            raise Failure(f"still running after {patience:.0f} s") from None

    def attach(self, job: Command) -> Report | None:
        """None if there was no answer, as when the job has just ended."""
        words = [self.ddpdiag, "attach", "--verbose", "--out", job.folder, str(job.pid)]
        with open(job.folder / "stacks.txt", "wb") as stacks:
            try:
                status = subprocess.call(
                    words, stdout=stacks, stderr=stacks, timeout=ATTACH_SECONDS
                )
            except subprocess.TimeoutExpired:
                raise Failure(f"attach gave no answer in {ATTACH_SECONDS} s") from None
        require(status >= 0, f"attach died of signal {-status}")
        return None if status == 2 else read_report(job)

    def plain(self, name: str, command: Words) -> None:
        with self.started(name, command) as job:
            require(self.finish(job) == 0, "it fails without ddpdiag")

    def watched(self, name: str, command: Words, stall: int) -> tuple[int, Report]:
        options = ["--kill", "--verbose", "--stall", stall, "--out", "."]
        with self.started(name, [self.ddpdiag, "run", *options, "--", *command]) as job:
            return self.finish(job), read_report(job)

    def healthy(self, name: str, command: Words) -> None:
        status, report = self.watched(name, command, 2 * JOB_SECONDS)
        require(status == 0, f"exit status {status}")
        require(report["verdict"] == "healthy", f"called {report['verdict']}")
        require(not report["findings"], "healthy, but got a finding")
        calls = [rank["nccl_calls"] for rank in report["ranks"]]
        require(calls and all(calls), "a rank's NCCL calls were not seen")


def read_report(job: Command) -> Report:
    path = job.folder / "report.json"
    require(path.exists(), "ddpdiag left no report")
    return json.loads(path.read_text())
