"""What the tests of attach, collect and doctor share."""

import contextlib
import json
import re
import subprocess
import sys
from pathlib import Path

from harness import BUILD, DDPDIAG, PATIENCE, Command, free_port

TARGETS = Path(__file__).parent / "attach_targets"
DENY_PTRACE = BUILD / "tests/programs/deny_ptrace/deny-ptrace"
CONTAINER = ["unshare", "--user", "--map-root-user", "--pid", "--fork", "--mount-proc"]


def ddpdiag(*arguments, prefix=(), program=DDPDIAG, **options):
    words = [str(word) for word in (*prefix, program, *arguments)]
    return subprocess.run(words, capture_output=True, text=True, timeout=PATIENCE, **options)


def is_held_by(cause, report):
    """A job that mispaired its calls during the watch has moved, and so is still healthy."""
    findings = report.get("findings")
    return bool(findings) and findings[0]["cause"] == cause and report["verdict"] != "healthy"


def collect(*pids, **options):
    """The snapshot, with its processes by pid and their threads' stacks in place."""
    result = ddpdiag("collect", "--watch", 0, *pids, **options)
    assert result.returncode == 0, result.stderr
    document = json.loads(result.stdout)
    snapshot = document["snapshots"][0]
    snapshot["processes"] = {process["pid"]: process for process in snapshot.get("processes", [])}
    for process in snapshot["processes"].values():
        for thread in process.get("threads", []):
            for kind in ("python", "native"):
                thread[kind] = document["stacks"][thread[kind]] if kind in thread else []
    return snapshot


def rank_variables(rank, port):
    master = {"MASTER_ADDR": "127.0.0.1", "MASTER_PORT": str(port)}
    return {"RANK": str(rank), "WORLD_SIZE": "2", **master}


@contextlib.contextmanager
def idler(folder, *words, env=None, python=(sys.executable,), script=None, **options):
    arguments = [*python, script or TARGETS / "idler.py", *words]
    with Command(arguments, folder, env or rank_variables(0, free_port()), **options) as command:
        command.wait_for_output("ready")
        yield command


@contextlib.contextmanager
def trainer(folder, scenario, prefix=()):
    """The command, and its ranks' pids in order."""
    arguments = [*prefix, sys.executable, TARGETS / "trainer.py", scenario, free_port()]
    with Command(arguments, folder, {"DDPDIAG_TMPDIR": str(folder)}) as command:
        for rank in (0, 1):
            command.wait_for_output(f"rank {rank} is process")
        found = sorted(re.findall(r"rank (\d) is process (\d+)", command.output()))
        yield command, [int(pid) for _, pid in found]
