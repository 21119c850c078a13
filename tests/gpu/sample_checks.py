"""What ddpdiag must say of each NCCL sample: fixed, under `run`, and under a bare `attach`."""

from __future__ import annotations

import contextlib
import time
from dataclasses import dataclass
from enum import Enum, auto

from harness import SAMPLES as FOLDER
from jobs import Report, Runner, Words, require


class Attach(Enum):
    """What is asked of `attach`, which has no shim to help it."""

    NAMES_CAUSE = auto()
    # Or the job ends by itself: NCCL may pair the wrong calls and go on, or fail.
    BLAMES_FAIRLY = auto()
    # The job never hangs, or `attach` would find the rank that is meant to be unseen.
    NOTHING = auto()


@dataclass(frozen=True)
class Sample:
    cause: str
    culprits: tuple[int, ...] | None  # None if any may be named.
    attach: Attach = Attach.NAMES_CAUSE
    ranks: int = 3
    transport: str = "auto"
    unseen_rank: bool = False

    def is_told_by(self, found: tuple[str, tuple[int, ...]]) -> bool:
        return found[0] == self.cause and self.culprits in (None, found[1])


SAMPLES = {
    "uneven_steps": Sample("uneven-steps", (2,), Attach.BLAMES_FAIRLY),
    "order_cycle": Sample("order-cycle", (0, 1, 2)),
    "rank_blocked": Sample("rank-blocked", (0,)),
    "rank_busy": Sample("rank-busy", (1,)),
    "rank_stopped": Sample("rank-stopped", (1,)),
    "collective_mismatch": Sample("collective-mismatch", (2,), Attach.BLAMES_FAIRLY),
    "skipped_collective": Sample("skipped-collective", (0,), Attach.BLAMES_FAIRLY),
    "interleaved_models": Sample("interleaved-models", (2,), Attach.BLAMES_FAIRLY),
    "unused_parameters": Sample("unused-parameters", (1,), Attach.BLAMES_FAIRLY),
    "thread_race": Sample("thread-race", (2,), Attach.BLAMES_FAIRLY),
    "group_creation_mismatch": Sample("group-creation-mismatch", (2,), Attach.BLAMES_FAIRLY),
    "constructor_freeze": Sample("group-creation-mismatch", (0,), Attach.BLAMES_FAIRLY),
    "fork_after_init": Sample("fork-after-init", (0, 1, 2), Attach.BLAMES_FAIRLY),
    # All links are cut, and NCCL's algorithm decides which of them holds data.
    "transport_stall": Sample("transport-stall", None, Attach.BLAMES_FAIRLY, transport="sockets"),
    "silent_interleaving": Sample("interleaved-models", (2,), Attach.NOTHING),
    "rank_exited": Sample("rank-exited", (1,), Attach.NOTHING),
    "rank_killed": Sample("rank-killed", (1,), Attach.NOTHING),
    "device_error": Sample("device-error", (2,), Attach.NOTHING),
    "rank_absent": Sample("rank-absent", (2,), Attach.NOTHING, unseen_rank=True),
    "slow_drift": Sample("skipped-collective", (0,), Attach.BLAMES_FAIRLY, ranks=2),
}
# Ranks that share a GPU take turns on it for each of this sample's 36,000 collectives.
SLOW_ON_ONE_GPU = "slow_drift"


def command_of(runner: Runner, name: str, *flags: str) -> Words:
    script = [FOLDER / f"{name}.py", "--backend", "nccl", *flags]
    return runner.forked(SAMPLES[name].ranks, script, SAMPLES[name].transport)


def first_finding(report: Report) -> tuple[str, tuple[int, ...]]:
    if not report["findings"]:
        return f"no finding ({report['verdict']})", ()
    finding = report["findings"][0]
    return finding["cause"], tuple(sorted(finding["culprit_ranks"]))


def describe(cause: str, culprits: tuple[int, ...]) -> str:
    return f"{cause} {list(culprits)}" if culprits else cause


def check_fixed(runner: Runner, name: str) -> str:
    runner.healthy(f"{name}/fixed", command_of(runner, name, "--fixed"))
    return "healthy"


def check_run(runner: Runner, name: str) -> str:
    sample, command = SAMPLES[name], command_of(runner, name)
    with contextlib.ExitStack() as others:
        if sample.unseen_rank:
            *seen, last = range(sample.ranks)
            others.enter_context(runner.started(f"{name}/unseen", [*command, "--only", last]))
            command = [*command, "--only", *seen]
        _, report = runner.watched(f"{name}/run", command, runner.stall)
    found = first_finding(report)
    require(sample.is_told_by(found), describe(*found))
    return describe(*found)


def check_attach(runner: Runner, name: str) -> str:
    """A job that is still starting gets other answers, so only one that lasts is judged."""
    sample = SAMPLES[name]
    if sample.attach is Attach.NOTHING:
        return "-"
    # After an NCCL error PyTorch lingers for 15 s, which is no hang and only costs time.
    command = ["env", "TORCH_NCCL_WAIT_TIMEOUT_DUMP_MILSEC=250", *command_of(runner, name)]
    with runner.started(f"{name}/attach", command) as job:
        give_up = time.monotonic() + runner.patience()
        lasting, since = None, 0.0
        while job.process.poll() is None:
            require(time.monotonic() < give_up, "attach saw no hang")
            time.sleep(1)
            report = runner.attach(job) if "NCCL INFO" in job.output() else None
            found = first_finding(report) if report and report["verdict"] != "healthy" else None
            if found and sample.is_told_by(found):
                return describe(*found)
            if found != lasting:
                lasting, since = found, time.monotonic()
            elif found and report and time.monotonic() - since > runner.stall:
                fair = report["findings"] and set(found[1]) <= set(sample.culprits or ())
                require(sample.attach is Attach.BLAMES_FAIRLY and fair, describe(*found))
                return describe(*found)
    require(sample.attach is Attach.BLAMES_FAIRLY, "the job ended")
    return "- (no hang)"
