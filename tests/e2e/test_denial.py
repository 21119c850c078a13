"""When access is denied, ddpdiag uses what it can read and says what would allow the rest."""

import json
import os
import shutil
import tempfile
from pathlib import Path

import pytest
from attaching import DENY_PTRACE, TARGETS, collect, ddpdiag, idler, trainer
from harness import DDPDIAG

IS_ROOT = os.getuid() == 0
NOBODY = ["setpriv", "--reuid=65534", "--regid=65534", "--clear-groups"] if IS_ROOT else []


@pytest.fixture(scope="module")
def public():
    """Copies of ddpdiag and its target that any user can run."""
    with tempfile.TemporaryDirectory(dir="/tmp") as name:
        os.chmod(name, 0o777)
        for path in (DDPDIAG, TARGETS / "idler.py"):
            os.chmod(shutil.copy(path, name), 0o755)
        yield Path(name)


def unprivileged_idler(public, *words):
    return idler(public, *words, python=[*NOBODY, "/usr/bin/python3"], script=public / "idler.py")


def test_an_unprivileged_user_reads_their_own_process(public):
    with unprivileged_idler(public) as target:
        process = collect(target.pid, prefix=NOBODY, program=public / "ddpdiag")["processes"][
            target.pid
        ]
    assert "gaps" not in process
    assert process["threads"][0]["native"][-1]["file"] == str(public / "idler.py")


def test_an_undumpable_process_is_unknown_and_the_reason_is_given(public):
    with unprivileged_idler(public, "undumpable") as target:
        result = ddpdiag(
            "attach", "--watch", 0, target.pid, prefix=NOBODY, program=public / "ddpdiag"
        )
    assert result.returncode == 3
    assert f"cannot read process {target.pid}" in result.stdout.lower()


def test_of_a_strangers_process_the_public_facts_are_kept(public):
    # Without root there is no second user, but a user namespace is just as much of a stranger.
    stranger = NOBODY or ["unshare", "--user"]
    with idler(public) as target:
        snapshot = collect(target.pid, prefix=stranger, program=public / "ddpdiag")
    process = snapshot["processes"][target.pid]
    assert process["command"][-1].endswith("idler.py")
    assert "environment" not in process
    (gap,) = process["gaps"]
    assert ("it belongs to user root" if IS_ROOT else "cannot read process") in gap


def test_a_seccomp_filter_costs_only_the_native_stacks(tmp_path):
    with idler(tmp_path) as target:
        process = collect(target.pid, prefix=[DENY_PTRACE])["processes"][target.pid]
    assert process["threads"][0]["python"]
    assert "Native stacks are missing" in process["gaps"][0]


def test_a_debugger_that_is_already_attached_is_named_and_no_obstacle(tmp_path):
    with idler(tmp_path, "spin") as target, idler(tmp_path, f"trace:{target.pid}") as debugger:
        process = collect(target.pid)["processes"][target.pid]
    assert process["tracer_pid"] == debugger.pid
    assert process["threads"][0]["python"]
    assert not process.get("gaps")


def test_a_denied_attach_gets_the_stacks_from_the_jobs_run(tmp_path):
    with trainer(tmp_path, "sleeper", prefix=[DDPDIAG, "run", "--"]) as (_, pids):
        processes = collect(pids[0], prefix=[DENY_PTRACE])["processes"]
        result = ddpdiag("attach", "--watch", 1, "--format", "json", pids[0], prefix=[DENY_PTRACE])
    for pid in pids:
        assert processes[pid]["trace"]["source"] == "shim"
        assert any(frame["native"] for frame in processes[pid]["threads"][0]["native"])
    assert json.loads(result.stdout)["findings"][0]["culprit_ranks"] == [1]
