"""Runs a healthy DDP job and the NCCL samples on this machine's GPUs. One GPU is enough.

Exits with 0 if all passed, 1 if something failed, and 2 if there is no GPU or no ddpdiag.
"""

from __future__ import annotations

import argparse
import os
import platform
import shutil
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from harness import DDPDIAG
from jobs import Failure, Runner
from nvml_check import check_nvml
from sample_checks import SAMPLES, SLOW_ON_ONE_GPU, check_attach, check_fixed, check_run
from training_checks import check_overhead, check_weights

FAILED = "**FAIL**"
FORMS = {"Fixed form": check_fixed, "`run`": check_run, "Bare `attach`": check_attach}
# A job has three ranks, and each may have two threads that spin.
CORES_PER_JOB = 5


def outcome(title: str, check: Callable[..., str], *arguments: object) -> str:
    try:
        text = check(*arguments)
    except Failure as failure:
        text = f"{FAILED} {failure}"
    print(f"{title}: {text}", flush=True)
    return text


def check_samples(runner: Runner, names: list[str], at_once: int) -> list[list[str]]:
    def row(name: str) -> list[str]:
        cells = [outcome(f"{name}, {form}", check, runner, name) for form, check in FORMS.items()]
        return [name, *cells]

    with ThreadPoolExecutor(at_once) as pool:
        try:
            return list(pool.map(row, names))
        finally:
            runner.deadline = 0  # after Ctrl-C, start nothing more


def table(header: list[str], rows: list[list[str]]) -> str:
    widths = [max(map(len, column)) for column in zip(header, *rows)]
    lines = [header, ["-" * width for width in widths], *rows]
    return "\n".join(f"| {' | '.join(map(str.ljust, line, widths))} |" for line in lines)


def describe_machine(runner: Runner) -> str:
    import torch

    version = subprocess.run([runner.ddpdiag, "--version"], capture_output=True, text=True).stdout
    nccl = ".".join(map(str, torch.cuda.nccl.version()))
    return (
        f"{version.strip()} on {runner.gpus} x {torch.cuda.get_device_name(0)}, PyTorch "
        f"{torch.__version__}, NCCL {nccl}, CPython {platform.python_version()}, "
        f"Linux {platform.release()} ({platform.machine()})"
    )


def positive(text: str) -> int:
    if int(text) < 1:
        raise argparse.ArgumentTypeError("it must be at least 1")
    return int(text)


def parse_options() -> argparse.Namespace:
    parser = argparse.ArgumentParser("tests/gpu/check", description=__doc__)
    parser.add_argument("--ddpdiag", help="the program (default: this checkout's, or from PATH)")
    parser.add_argument("--out", type=Path, help="a new folder for logs, stacks and bundles")
    parser.add_argument("--samples", nargs="*", choices=SAMPLES, metavar="NAME", help="only these")
    for flag, default, meaning in (
        ("--gpus", 8, "use at most this many"),
        ("--jobs", max(len(os.sched_getaffinity(0)) // CORES_PER_JOB, 1), "samples at a time"),
        ("--minutes", 9, "what has not finished by then fails"),
        ("--stall", 10, "seconds without progress that count as a hang"),
        ("--rounds", 3, "pairs of timed runs"),
        ("--steps", 1000, "steps in each"),
    ):
        parser.add_argument(flag, type=positive, default=default, help=f"{meaning} ({default})")
    options = parser.parse_args()
    found = shutil.which(options.ddpdiag or (DDPDIAG if DDPDIAG.exists() else "ddpdiag"))
    if not found:
        parser.error("ddpdiag was not found: install its wheel, or name it with --ddpdiag")
    options.ddpdiag = Path(found).absolute()
    if options.out and options.out.exists() and (options.out.is_file() or os.listdir(options.out)):
        parser.error(f"{options.out} is in use: --out needs a new or empty folder")
    return options


def main() -> int:
    began = time.monotonic()
    options = parse_options()
    try:
        import torch  # Slow, so only once the options are known to be good.
    except ImportError as error:
        print(f"{sys.executable} cannot import PyTorch ({error}). Set DDPDIAG_PYTHON.")
        return 2
    if not torch.cuda.is_available():
        print(f"PyTorch {torch.__version__} finds no GPU, so nothing was checked.")
        return 2
    gpus = min(torch.cuda.device_count(), options.gpus)
    folder = (options.out or Path(tempfile.mkdtemp(prefix="ddpdiag-gpu-check-"))).absolute()
    runner = Runner(options.ddpdiag, folder, gpus, options.stall, began + 60 * options.minutes)
    folder.mkdir(parents=True, exist_ok=True)
    print(f"Logs, stacks and bundles are in {folder}", flush=True)

    weights = outcome("Weights", check_weights, runner)
    overhead = outcome("Overhead", check_overhead, runner, options.rounds, options.steps)
    nvml = outcome("NVML", check_nvml, runner)
    usual = [name for name in SAMPLES if gpus > 1 or name != SLOW_ON_ONE_GPU]
    names = usual if options.samples is None else list(dict.fromkeys(options.samples))
    rows = check_samples(runner, names, options.jobs)

    results = f"{table(['Sample', *FORMS], rows)}\n\n- Weights: {weights}\n- Overhead: {overhead}"
    results += f"\n- NVML: {nvml}"
    failures = results.count(FAILED)
    ending = f"{failures or 'None'} failed, in {time.monotonic() - began:.0f} s."
    summary = f"{describe_machine(runner)}\n\n{results}\n\n{ending}\n"
    (folder / "summary.md").write_text(summary)
    print(f"\n{summary}", end="")
    return 1 if failures else 0


if __name__ == "__main__":
    sys.exit(main())
