"""A healthy DDP job with and without ddpdiag: its weights, and its time for a step."""

from __future__ import annotations

import json
import statistics
from pathlib import Path
from typing import Any

from jobs import Failure, Runner

WEIGHT_STEPS = 20


def train(runner: Runner, name: str, ranks: int, steps: int, watched: bool) -> dict[str, Any]:
    name = f"training/{name}-{'watched' if watched else 'plain'}"
    script = [Path(__file__).with_name("train.py"), "result.json", steps]
    (runner.healthy if watched else runner.plain)(name, runner.torchrun(ranks, script))
    return json.loads((runner.folder / name / "result.json").read_text())


def check_weights(runner: Runner) -> str:
    ranks = max(runner.gpus, 2)

    def weights(name: str, watched: bool) -> str:
        return train(runner, name, ranks, WEIGHT_STEPS, watched)["weights"]

    plain = weights("weights", watched=False)
    if weights("weights", watched=True) == plain:
        return f"equal with and without ddpdiag, on {ranks} ranks"
    if weights("weights-again", watched=False) == plain:
        raise Failure("they differ under ddpdiag")
    return "not compared: they vary even without ddpdiag"


def check_overhead(runner: Runner, rounds: int, steps: int) -> str:
    """One rank on each GPU: ranks that took turns on one would hide the hooks' cost."""
    times: dict[bool, list[float]] = {False: [], True: []}
    for index in range(rounds):
        for watched, found in times.items():
            found.append(train(runner, f"overhead-{index}", runner.gpus, steps, watched)["step"])
    bare, shimmed = (statistics.median(found) for found in times.values())
    spans = [f"{1e3 * min(found):.2f} to {1e3 * max(found):.2f} ms" for found in times.values()]
    # Runs of one program can differ by more than the shim costs.
    is_clear = rounds > 1 and min(times[True]) > max(times[False])
    cost = f"{shimmed / bare - 1:+.1%}" if is_clear else "not told from noise"
    return f"{cost}: {spans[0]} a step without ddpdiag, {spans[1]} with"
