"""Runs the commands of the README and the guide as written, and compares what they print."""

import os
import re
import shutil
import sys
from pathlib import Path

import pytest
from harness import DDPDIAG, LOOPBACK_ONLY, ROOT, SAMPLES, Command, wait_until

README, GUIDE = ((ROOT / name).read_text() for name in ("README.md", "docs/guide.md"))
# CI calls the scripts, and tests/packages installs from the checkout.
RUN_ELSEWHERE = {"scripts/demo", "scripts/test", "pip install ."}


def blocks(page, language):
    found = re.findall(r"^```(\w*)\n(.*?)^```", page, re.M | re.S)
    return [text for kind, text in found if kind == language]


def commands(page):
    lines = (
        line.partition("#")[0].strip() for text in blocks(page, "sh") for line in text.splitlines()
    )
    return [line for line in lines if line and line not in RUN_ELSEWHERE]


def gist(text):
    """Times, shares, builds and the rank that waits most differ from run to run."""
    return " ".join(re.sub(r"[\d.]+( s\b|%)|torch [^)]*|Rank [01] waits", "", text).split())


@pytest.fixture
def shell(tmp_path):
    shutil.copytree(SAMPLES, tmp_path / "samples")
    shutil.copy(ROOT / "docs/example/train.py", tmp_path)
    shutil.copy(ROOT / "tests/data/logs/exception.log", tmp_path / "slurm-4242.out")
    path = f"{DDPDIAG.parent}:{Path(sys.executable).parent}:{os.environ['PATH']}"

    def start(line, job=None):
        # torchrun's usual port is then free.
        prefix = LOOPBACK_ONLY if "torchrun" in line else []
        words = re.sub(r" 4242$", f" {job.pid}", line) if job else line
        return Command([*prefix, "sh", "-c", f"exec {words}"], tmp_path, {"PATH": path})

    return start


def finish(command, status):
    with command:
        assert command.wait() == status
    return command.output()


def test_the_readme(shell):
    attach, top, report, run = commands(README)
    with shell(run) as job:
        job.wait_for_output("Proof:")
        [shown] = blocks(README, "")
        for paragraph in shown.split("\n\n"):
            assert gist(paragraph) in gist(job.output())
        for asked in (attach, top):
            assert "rank 2 skipped" in finish(shell(asked, job), 1)
    assert "rank-exited" in finish(shell(report), 1)


def test_the_guide(shell):
    hung, mended, attach, slow, top, fast = commands(GUIDE)
    printed = finish(shell(hung), 124)
    assert "ddpdiag" not in finish(shell(mended), 0)
    with shell(hung.replace("ddpdiag run --kill -- ", "")) as job:

        def is_explained():
            with shell(attach, job) as asked:
                return asked.wait() == 1 and "uneven-steps" in asked.output()

        wait_until(is_explained, "the hang")
    with shell(slow) as job:
        job.wait_for_output("Fix:")
        assert re.search(r"LINE\n +2 ", finish(shell(top, job), 0))
        printed += job.output()
    assert "ddpdiag" not in finish(shell(fast), 0)
    for excerpt in blocks(GUIDE, ""):
        for paragraph in excerpt.split("\n\n"):
            assert gist(paragraph) in gist(printed)
