"""Real faults of a host, each in a cgroup, a mount or a network that the test makes. Needs root."""

import os
import socket
import sys
from pathlib import Path

import pytest
from harness import wait_until
from running import finish, in_own_folder, quoted, saved  # noqa: F401

HERE = Path(__file__).parent
APART = ["unshare", "--mount", "--net", "sh", "-c", 'ip link set lo up && exec "$@"', "-"]


def finding_of(*words):
    script = quoted([HERE / "machine_jobs/faults.py", *words])
    job = [sys.executable, HERE / "fork_ranks.py", "--job", 2, script]
    status, output = finish(job, "--kill", "--stall", 3, "--out", "out", prefix=APART)
    finding = saved()["findings"][0]
    assert status != 0
    assert (finding["origin"], finding["bad_hosts"]) == ("machine", [socket.gethostname()]), output
    assert "Origin: the machine" in output
    return finding


@pytest.fixture
def starving_cgroup():
    root = Path("/sys/fs/cgroup")
    is_unified = (root / "cgroup.controllers").exists()
    group = (root if is_unified else root / "cpu") / f"ddpdiag-test-{os.getpid()}"
    group.mkdir()
    try:
        (group / ("cpu.max" if is_unified else "cpu.cfs_quota_us")).write_text("2000")
        yield group
    finally:
        wait_until(lambda: not (group / "cgroup.procs").read_text(), "the cgroup to be empty")
        group.rmdir()


def test_a_cpu_quota(starving_cgroup):
    finding = finding_of("quota", starving_cgroup)
    assert finding["culprit_ranks"] == [1]
    assert "is held to 0.02 CPUs" in finding["summary"]


def test_a_full_tmpfs():
    finding = finding_of("full")
    assert finding["culprit_ranks"] == [1]
    assert f"{Path('scratch').absolute()} (tmpfs)" in finding["summary"]
    assert "is full, at 1 MiB" in finding["summary"]


def test_a_mount_that_never_answers():
    finding = finding_of("mount")
    assert finding["culprit_ranks"] == [1]
    assert f"mount {Path('data').absolute()} (fuse)" in finding["summary"]


def test_a_link_that_is_set_down():
    finding = finding_of("link")
    assert finding["cause"] == "transport-stall"
    assert "data1" in " ".join([finding["summary"], *finding["evidence"]])
