"""Troubles of a GPU, as the simulated NVML tells them, in jobs on NVIDIA's NCCL."""

import json
import socket
from pathlib import Path

import pytest
from attaching import ddpdiag
from harness import BUILD, ON_DEVICE, wait_until
from running import DEADLOCK, SCRIPTED_JOB, finish, in_own_folder, saved, start  # noqa: F401

HOST = socket.gethostname()
GPU_OF_RANK_1 = "051d:02:00"
NVML = {
    "LD_LIBRARY_PATH": str(BUILD / "tests/device/nvml"),
    "SIMULATED_DEVICE_COUNT": "4",
}
# Every rank launches the second call, and the GPU of rank 1 never comes to it.
STUCK = [ON_DEVICE, SCRIPTED_JOB, "aa", "arga", "aa"]
KILL = ["--kill", "--stall", 2, "--out", "out"]


def with_nvml(troubles=""):
    Path("troubles").write_text(troubles)
    return {**NVML, "SIMULATED_GPU_TROUBLES": str(Path("troubles").absolute())}


def finding_when_stuck(troubles, before=""):
    with start(STUCK, *KILL, env=with_nvml(before)) as job:
        wait_until(Path("ready").exists, "the first call")
        Path("new").write_text(troubles)
        Path("new").replace("troubles")
        assert job.wait() == 124
    return saved()["findings"][0]


@pytest.mark.parametrize(
    ("troubles", "words"),
    [
        ("lost 1", "is lost"),
        ("blocked 1", "has not answered"),
        ("ecc 1 2", "had 2 memory errors"),
        ("nvlink-failures 1", "lost an NVLink"),
        ("xid 3 48\nxid 1 45\nxid 1 119\nxid 1 79", "had Xid 119"),
    ],
)
def test_a_broken_gpu_names_its_rank_and_host(troubles, words):
    finding = finding_when_stuck(troubles)
    assert (finding["culprit_ranks"], finding["origin"]) == ([1], "machine")
    assert finding["bad_hosts"] == [HOST]
    assert [gpu["pci_address"] for gpu in finding["bad_gpus"]] == [GPU_OF_RANK_1]
    assert words in finding["summary"]
    again = json.loads(ddpdiag("report", "--format", "json", "out").stdout)
    assert again["findings"][0] == finding


def test_an_idle_gpu_is_named_and_old_errors_and_other_gpus_accuse_nobody():
    old = "ecc 1 5\nxid 1 79\nnvlink-failures 1 3\n"
    finding = finding_when_stuck(old + "lost 3\nhot 1 50\nidle 1", before=old)
    assert (finding["culprit_ranks"], finding["origin"]) == ([1], "unknown")
    assert "is idle while the others are busy" in " ".join(finding["evidence"])


def test_nccls_progress_counters_show_the_gpu_that_has_not_started():
    counters = {"NCCL_PROGRESS_COUNTERS": "1", "NCCL_PROGRESS_COUNTER_MONITOR_POLL_MS": "50"}
    finish(STUCK, "--kill", "--stall", 4, "--out", "out", env=counters)
    [finding] = saved()["findings"]
    assert (finding["cause"], finding["culprit_ranks"]) == ("transport-stall", [1])
    assert "progress counters" in " ".join(finding["evidence"])


def test_a_driver_that_never_answers_holds_up_no_kill_and_excuses_no_bug():
    status, _ = finish(DEADLOCK, *KILL, env=with_nvml("blocked"))
    finding = saved()["findings"][0]
    assert (status, finding["origin"], finding["bad_hosts"]) == (124, "program", [])
    assert "driver" not in json.dumps(finding)


def test_a_hot_gpu_explains_a_slow_rank():
    steps = 2000
    slow = [ON_DEVICE, SCRIPTED_JOB, "a" * steps, "aar" + "pa" * steps, "a" * steps]
    with start(slow) as job:
        wait_until(Path("ready").exists, "the first call")
        result = ddpdiag("attach", "--format", "json", job.pid, env=with_nvml("hot 1 60"))
    [slowdown] = json.loads(result.stdout)["slowdowns"]
    assert slowdown["culprit_ranks"] == [1]
    assert f"({GPU_OF_RANK_1} on {HOST}) is held at 60% of its clock by heat" in slowdown["summary"]
