"""Runs a healthy DDP job and the NCCL samples on this machine's GPUs, with and without ddpdiag.

Exits with 0 if all passed, 1 if something failed, and 2 if there is no GPU.
"""

from __future__ import annotations

import argparse
import json
import os
import statistics
import subprocess
import sys
import tempfile
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

HERE = Path(__file__).resolve().parent
PATIENCE = 600

# A sample, its cause, and the ranks that it takes. With two, neither side is the odd one out.
SAMPLES = {
    "uneven_steps": ("uneven-steps", 3),
    "collective_mismatch": ("collective-mismatch", 3),
    "skipped_collective": ("skipped-collective", 3),
    "interleaved_models": ("interleaved-models", 3),
    "order_cycle": ("order-cycle", 2),
    "fork_after_init": ("fork-after-init", 2),
    "rank_blocked": ("rank-blocked", 2),
    "rank_exited": ("rank-exited", 2),
}


class Failure(Exception):
    pass


def require(holds: bool, otherwise: str) -> None:
    if not holds:
        raise Failure(otherwise)


@dataclass
class Runner:
    ddpdiag: Path
    folder: Path

    def torchrun(self, name: str, prefix: list[object], ranks: int, *script: object) -> int:
        launcher = [sys.executable, "-m", "torch.distributed.run", "--standalone"]
        options = ["--local-addr", "127.0.0.1", "--nproc-per-node", ranks]
        words = [str(word) for word in (*prefix, *launcher, *options, *script)]
        environment = {"OMP_NUM_THREADS": "1", **os.environ}
        with open(self.folder / f"{name}.log", "wb") as log:
            job = subprocess.Popen(words, stdout=log, stderr=log, env=environment)
        try:
            return job.wait(PATIENCE)
        except subprocess.TimeoutExpired:
            job.terminate()  # torchrun then ends its ranks.
            job.wait()
            raise Failure(f"{name} was still running after {PATIENCE} s") from None

    def plain(self, name: str, ranks: int, *script: object) -> None:
        require(self.torchrun(name, [], ranks, *script) == 0, f"{name} fails without ddpdiag")

    def watched(self, name: str, stall: int, ranks: int, *script: object) -> tuple[int, Any]:
        out = self.folder / name
        prefix = [self.ddpdiag, "run", "--kill", "--stall", stall, "--out", out, "--"]
        status = self.torchrun(name, prefix, ranks, *script)
        require((out / "report.json").exists(), f"{name} left no report")
        return status, json.loads((out / "report.json").read_text())

    def healthy(self, name: str, ranks: int, *script: object) -> None:
        status, report = self.watched(name, 300, ranks, *script)
        require(status == 0, f"{name} ended with status {status} under ddpdiag")
        require(report["verdict"] == "healthy", f"{name} was called {report['verdict']}")
        require(not report["findings"], f"{name} is healthy, but got a finding")
        seen = sum(rank["nccl_calls"] > 0 for rank in report["ranks"])
        require(seen == ranks, f"NCCL calls were seen on {seen} of {ranks} ranks")


def check_training(runner: Runner, ranks: int, rounds: int, steps: int) -> str:
    results: dict[str, list[Any]] = {"plain": [], "watched": []}
    for index in range(rounds):
        for form, run in (("plain", runner.plain), ("watched", runner.healthy)):
            path = runner.folder / f"train-{form}-{index}.json"
            run(path.stem, ranks, HERE / "train.py", path, steps)
            results[form].append(json.loads(path.read_text()))
    bare, shimmed = (statistics.median(run["step"] for run in runs) for runs in results.values())
    before, after = ({run["weights"] for run in runs} for runs in results.values())
    require(len(before) > 1 or before == after, "the weights differ under ddpdiag")
    weights = "equal weights" if len(before) == 1 else "weights vary even without ddpdiag"
    times = f"{bare * 1e3:.2f} ms a step without, {shimmed * 1e3:.2f} ms with"
    return f"{weights}; {times}: overhead {shimmed / bare - 1:+.1%}"


def check_sample(runner: Runner, name: str) -> str:
    cause, ranks = SAMPLES[name]
    script = [HERE.parents[1] / f"samples/{name}.py", "--backend", "nccl"]
    runner.plain(f"{name}-fixed-plain", ranks, *script, "--fixed")
    runner.healthy(f"{name}-fixed", ranks, *script, "--fixed")
    _, report = runner.watched(name, 60, ranks, *script)
    found = report["findings"][0]["cause"] if report["findings"] else "no finding"
    require(found == cause, f"expected {cause}, got {found} ({report['verdict']})")
    return f"{cause} found; the fixed form is healthy"


def passes(name: str, check: Callable[[], str]) -> bool:
    try:
        print(f"pass  {name}: {check()}", flush=True)
    except Failure as failure:
        print(f"FAIL  {name}: {failure}", flush=True)
        return False
    return True


def parse_options() -> argparse.Namespace:
    parser = argparse.ArgumentParser("tests/gpu/check", description=__doc__)
    parser.add_argument("ddpdiag", type=Path, help=argparse.SUPPRESS)
    parser.add_argument("--gpus", type=int, default=64, help="use at most this many")
    parser.add_argument("--rounds", type=int, default=3, help="pairs of timed runs (default 3)")
    parser.add_argument("--steps", type=int, default=2000, help="steps in each (default 2000)")
    parser.add_argument("--samples", nargs="*", choices=SAMPLES, metavar="NAME", help="only these")
    options = parser.parse_args()
    if min(options.gpus, options.rounds, options.steps) < 1:
        parser.error("--gpus, --rounds and --steps must be at least 1")
    return options


def main() -> int:
    options = parse_options()
    import torch  # Slow, so only once the options are known to be good.

    if not torch.cuda.is_available():
        print(f"PyTorch {torch.__version__} finds no GPU, so nothing was checked.")
        return 2
    gpus = min(torch.cuda.device_count(), options.gpus)
    runner = Runner(options.ddpdiag, Path(tempfile.mkdtemp(prefix="ddpdiag-gpu-check-")))
    print(f"PyTorch {torch.__version__}, {gpus} x {torch.cuda.get_device_name(0)}")
    print(f"Logs and reports are in {runner.folder}", flush=True)

    training = partial(check_training, runner, gpus, options.rounds, options.steps)
    outcomes = [passes("training", training)]
    for name in SAMPLES if options.samples is None else options.samples:
        if (ranks := SAMPLES[name][1]) > gpus:
            print(f"not run  {name}: needs {ranks} GPUs")
        else:
            outcomes.append(passes(name, partial(check_sample, runner, name)))
    print(f"{sum(outcomes)} of {len(outcomes)} passed")
    return 0 if all(outcomes) else 1


if __name__ == "__main__":
    sys.exit(main())
