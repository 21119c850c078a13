"""ddpdiag's reader of NVML, against what NCCL says of a healthy job's GPUs."""

from __future__ import annotations

import json
import subprocess
import time
from pathlib import Path
from typing import Any

from harness import Command
from jobs import ATTACH_SECONDS, Runner, require

ENDLESS = 10**9
# A GPU that works may be held at a limit, and may have had errors before the job.
BROKEN = {"gpu_lost", "gpu_silent", "xid", "nvlink_failures"}


def snapshot_with_gpus(runner: Runner, job: Command) -> dict[str, Any]:
    """Once a rank has started NCCL, whose memory names its GPU."""
    deadline = time.monotonic() + runner.patience()
    words = [str(runner.ddpdiag), "collect", str(job.pid)]
    while True:
        require(job.process.poll() is None, "the job ended")
        require(time.monotonic() < deadline, "no rank's GPU was found in NCCL's memory")
        result = subprocess.run(words, capture_output=True, text=True, timeout=ATTACH_SECONDS)
        require(result.returncode == 0, f"collect failed: {result.stderr.strip()}")
        (job.folder / "snapshot.json").write_text(result.stdout)
        snapshot = json.loads(result.stdout)["snapshots"][0]
        if sum("gpu" in process for process in snapshot.get("processes", [])) >= runner.gpus:
            return snapshot


def check_nvml(runner: Runner) -> str:
    script = [Path(__file__).with_name("train.py"), "result.json", ENDLESS]
    with runner.started("nvml", runner.torchrun(runner.gpus, script)) as job:
        snapshot = snapshot_with_gpus(runner, job)
    readings = snapshot.get("readings", [])
    broken = sorted({one["sign"] for one in readings} & BROKEN)
    require(not broken, f"a healthy job's GPUs read as {', '.join(broken)}")
    answered = {one["part"] for one in readings if one["sign"] == "gpu_use"}
    used = {process["gpu"] for process in snapshot["processes"] if "gpu" in process}
    require(used <= answered, f"NVML gave no reading of {', '.join(sorted(used - answered))}")
    return f"it answered for each GPU that NCCL names: {', '.join(sorted(used))}"
