"""The jobs of the corpus and their right answers, from the tables of the tests that run them."""

import os
import subprocess
import sys
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Optional

HERE = Path(__file__).resolve().parent
sys.path.insert(0, str(HERE.parent / "e2e"))

import test_reported_hangs as reported  # noqa: E402
import test_samples as samples  # noqa: E402
from harness import DDPDIAG, PATIENCE  # noqa: E402

RECORDINGS = Path(os.environ.get("DDPDIAG_CORPUS", HERE / "recordings")).resolve()
# What a case's folder may hold.
FILES = {
    "run": "run.tar.zst",
    "attach": "attach.tar.zst",
    "log": "log.txt",
    "dumps": "dumps.tar.zst",
}
ALSO_ON_NCCL = [
    "collective_mismatch",
    "group_creation_mismatch",
    "order_cycle",
    "rank_blocked",
    "rank_exited",
    "rank_killed",
    "skipped_collective",
    "transport_stall",
    "uneven_steps",
    "unused_parameters",
]


@dataclass
class Case:
    name: str
    script: str  # With its arguments.
    cause: str
    culprits: list
    lines: tuple = ()  # The finding shows a line with one of these texts.
    says: tuple = ()
    never: tuple = ()
    world_size: int = 3  # 0 for a script that starts its own ranks.
    on_device: bool = False
    restarts: int = 0
    unseen_rank: Optional[int] = None
    stall: int = 4
    ways: tuple = ("run", "attach", "log")  # The log's job also leaves the dumps.

    def file(self, part):
        return RECORDINGS / self.name / FILES[part]

    def parts(self):
        return [part for part in FILES if self.file(part).exists()]


def sample_cases():
    special = {
        "device_error": {"on_device": True},
        # A forked child has none of Gloo's threads, so its call never times out.
        "fork_after_init": {"ways": ("run", "attach")},
        # Another interpreter's start-up must not pass for the stall.
        "killed_and_restarted": {
            "world_size": 2,
            "restarts": 1,
            "stall": 20,
            "ways": ("run", "log"),
        },
        "rank_absent": {"unseen_rank": 2, "stall": 10, "ways": ("run",)},
        "silent_interleaving": {"ways": ("run",)},
    }
    for name, story in samples.STORIES.items():
        case = Case(name, f"{name}.py", story.cause, story.culprits, (story.line,), story.says)
        case = replace(case, **{"world_size": story.world_size, **special.get(name, {})})
        yield case
        if name in ALSO_ON_NCCL:
            script = f"{case.script} --backend nccl"
            case = replace(case, name=f"{name}_nccl", script=script, on_device=True, stall=8)
            # NCCL connects ranks with no timeout, and may finish a call whose sizes differ.
            never_fails = name in ("order_cycle", "group_creation_mismatch", "collective_mismatch")
            yield replace(case, ways=("run", "attach")) if never_fails else case
    yield Case("slow_rank", "slow_rank.py", "slow-rank", [2], ways=("run",))


def reported_cases():
    source = reported.SCRIPT.read_text().splitlines()
    for _, name, cause, culprit in reported.HANGS:
        lines = tuple(source[n - 1].split("#")[0].strip() for n in reported.blamed_lines(name))
        case = Case(name, f"hangs.py {name}", cause, [culprit], lines)
        # No rank is left in a call, so nothing times out, and attach sees no hang.
        yield replace(case, ways=("run",)) if name == "cache_lock_polled_at_exit" else case
    for name, cause, culprits, says, never in reported.STORIES:
        yield Case(name, f"stories.py {name}", cause, culprits, says=(says,), never=(never,))


CASES = {case.name: case for case in (*sample_cases(), *reported_cases())}


def chosen(parser, names):
    if unknown := set(names) - CASES.keys():
        parser.error(f"no such case: {', '.join(sorted(unknown))}")
    return [CASES[name] for name in names or CASES]


def report(*words, **options):
    """What `ddpdiag report` prints, whatever the caller's time zone, terminal or CI."""
    return subprocess.run(
        [DDPDIAG.resolve(), "report", *words],
        capture_output=True,
        text=True,
        timeout=PATIENCE,
        env={"TZ": "UTC"},
        **options,
    )
