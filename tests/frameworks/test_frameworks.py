"""Under each framework a healthy job has no finding, and a known hang gets the user's line and a
fix in that framework's terms. The line that explains a case ends in a comment with its name."""

import json
import os
import sys
from pathlib import Path

import pytest
from harness import DDPDIAG, LOOPBACK_ONLY, Command
from saved_jobs import line_marked

JOBS = Path(__file__).parent / "jobs"
# How many ranks torchrun starts. The others start their own.
RANKS = {
    "megatron": 4,
    "accelerate": 2,
    "transformers": 2,
    "fsdp2": 4,
    "compile": 2,
    "deepspeed": 2,
}
SKIPPED, UNEVEN = "skipped-collective", "uneven-steps"
HANGS = [
    ("lightning", "log", SKIPPED, [0], ["rank_zero_only=True"]),
    ("lightning", "save", SKIPPED, [0], ["trainer.save_checkpoint()"]),
    ("lightning", "uneven", UNEVEN, [1], ["limit_train_batches"]),
    ("accelerate", "gather", SKIPPED, [0], ["gather_for_metrics()"]),
    ("accelerate", "ragged", "collective-mismatch", [0, 1], ["pad_across_processes()"]),
    ("transformers", "evaluate", SKIPPED, [0], ["is_world_process_zero()"]),
    ("fsdp2", "gather", SKIPPED, [0], ["full_tensor()", "mesh dimension shard"]),
    ("fsdp2", "save", SKIPPED, [0], ["dcp.save()"]),
    ("fsdp2", "uneven", UNEVEN, [3], ["every rank", "mesh dimension"]),
    ("compile", "branch", SKIPPED, [0], ["torch.compile"]),
    ("deepspeed", "save", SKIPPED, [0], ["engine.save_checkpoint()"]),
    ("deepspeed", "uneven", UNEVEN, [1], ["the same number of turns"]),
    ("ray", "report", "rank-blocked", [0], ["ray.train.report()"]),
    ("ray_actors", "one", "rank-blocked", [1], ["idle in Ray's worker loop", "every actor"]),
]


def run(folder, framework, case, *options):
    script = JOBS / f"with_{framework}.py"
    launcher = [sys.executable]
    if framework in RANKS:
        launcher += ["-m", "torch.distributed.run", "--nproc-per-node", RANKS[framework]]
    env = {
        "PATH": f"{Path(sys.executable).parent}:{os.environ['PATH']}",
        "DS_ACCELERATOR": "cpu",
        "HF_HUB_OFFLINE": "1",
        "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",
        "RAY_USAGE_STATS_ENABLED": "0",
    }
    watched = [DDPDIAG, "run", "--kill", *options, "--out", "out", "--", *launcher, script, case]
    with Command([*LOOPBACK_ONLY, *watched], folder, env) as job:
        status = job.wait(900)
        print(job.output()[-5000:])
    return status, json.loads((folder / "out/report.json").read_text())


@pytest.mark.parametrize("framework", dict.fromkeys(row[0] for row in HANGS))
def test_healthy(tmp_path, framework):
    status, report = run(tmp_path, framework, "healthy")
    assert (status, report["verdict"], report["findings"]) == (0, "healthy", [])
    assert all(rank["collectives"] > 5 for rank in report["ranks"])


@pytest.mark.parametrize("row", HANGS, ids=lambda row: "-".join(row[:2]))
def test_hang(tmp_path, row):
    framework, case, cause, culprits, words = row
    # Ray's hangs have no proof, nor have DeepSpeed's, whose groups have a short timeout.
    is_unproven = framework.startswith(("ray", "deepspeed"))
    status, report = run(tmp_path, framework, case, *(["--stall", 20] if is_unproven else []))

    finding = report["findings"][0]
    assert status != 0
    assert (finding["cause"], finding["culprit_ranks"]) == (cause, culprits)
    # The condition before it may come first, and so may a compiled function's own line.
    marked = line_marked(JOBS / f"with_{framework}.py", case)
    assert marked in [(Path(one["file"]).name, one["line"]) for one in finding["locations"][:3]]
    assert {Path(place["file"]).parent for place in finding["locations"]} == {JOBS}
    assert all(part in json.dumps(finding) for part in words)
    assert "join()" not in finding["fix"]
