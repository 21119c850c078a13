"""`attach --k8s` through real kubectl (1.30 or later), against a stand-in for the API server."""

import contextlib
import json
import os
import sys
from pathlib import Path

import pytest
from api_server import Container, Pod, api_server
from attaching import ddpdiag, is_held_by
from harness import DDPDIAG, SAMPLES, Command, free_port, wait_until
from saved_jobs import root_cause, write_mismatch

KUBECTL = Path(os.environ.get("DDPDIAG_TEST_KUBECTL", "/set/DDPDIAG_TEST_KUBECTL"))
SIDECAR = Container("istio-proxy")


def ended(reason, code, at="2027-01-01T13:00:00Z"):
    return {"terminated": {"reason": reason, "exitCode": code, "finishedAt": at}}


@pytest.fixture
def trainers(tmp_path):
    """Two containers that print a saved snapshot. Rank 15, in the second, has diverged."""
    document = json.loads(write_mismatch(tmp_path / "job", 16).read_text())
    containers = []
    for snapshot in document["snapshots"]:
        path = tmp_path / snapshot["host"]
        path.write_text(json.dumps({**document, "snapshots": [snapshot]}, separators=(",", ":")))
        containers.append(Container("main", ["sh", "-c", 'cat "$0"', path]))
    return containers


def attach(folder, pods, *options):
    assert KUBECTL.exists()
    env = {"PATH": f"{KUBECTL.parent}:/bin", "HOME": folder, "KUBECONFIG": folder / "kubeconfig"}
    selector = ["--k8s", "training.kubeflow.org/job-name=train", "--namespace", "ml"]
    with api_server(pods, folder / "kubeconfig"):
        return ddpdiag("attach", "--format", "json", *selector, *options, env=env)


def report_on(folder, *pods):
    result = attach(folder, pods)
    assert result.stdout, result.stderr
    return json.loads(result.stdout)


def test_sidecars_and_finished_pods_are_no_part_of_the_job(tmp_path, trainers):
    earlier = ended("Error", 1, at="2027-01-01T11:00:00Z")
    report = report_on(
        tmp_path,
        Pod("done", [Container("main", state=ended("Completed", 0))], "Succeeded"),
        Pod("done-but-proxied", [SIDECAR, Container("pytorch", state=ended("Completed", 0))]),
        Pod("last-attempt", [Container("main", state=earlier)], "Failed"),
        Pod("other-job", [SIDECAR], labels={}),
        Pod("worker-0", [SIDECAR, trainers[0]]),
        Pod("worker-1", [Container("logs", ["true"]), SIDECAR, trainers[1]]),
    )

    assert (root_cause(report)[1], len(report["ranks"])) == ([15], 16)
    assert not any("seen of" in note or "Pods" in note for note in report["unknowns"])


LONG_ERROR = "error executing command in container: " * 9 + "cannot allocate memory"
UNSCHEDULABLE = {"conditions": [{"type": "PodScheduled", "reason": "Unschedulable"}]}
SILENT_PODS = {
    "in container main, ddpdiag was not found": ([SIDECAR, Container("main", gpus=8)],),
    "its container main is not running (OOMKilled)": (
        [SIDECAR, Container("main", state=ended("OOMKilled", 137))],
    ),
    "the pod is pending (Unschedulable)": ([Container("main", state={})], "Pending", UNSCHEDULABLE),
    "cannot allocate memory": (
        [SIDECAR, Container("main", ["sh", "-c", f"echo {LONG_ERROR} >&2; exit 1"])],
    ),
}


@pytest.mark.parametrize("reason", SILENT_PODS)
def test_a_pod_that_shows_no_rank_is_named_with_its_reason(tmp_path, trainers, reason):
    report = report_on(tmp_path, Pod("a", trainers[:1]), Pod("b", *SILENT_PODS[reason]))

    assert root_cause(report) == ("rank-absent", [*range(8, 16)])
    assert report["findings"][0]["hosts"] == ["b"]
    assert reason in report["unknowns"][0]


def test_a_pod_that_failed_during_the_job_is_a_note(tmp_path, trainers):
    failed = Pod("b", [Container("main", state=ended("OOMKilled", 137))], "Failed")
    report = report_on(tmp_path, Pod("a", trainers[:1]), failed)

    assert "Pods that have failed were not asked: b (OOMKilled)." in report["unknowns"]
    assert "has finished" in attach(tmp_path, [failed]).stderr


def test_two_pods_with_one_host_name_and_equal_pids(tmp_path):
    own_pids = ["unshare", "--map-root-user", "--pid", "--mount-proc", "--fork", "--kill-child"]
    env = {"WORLD_SIZE": "2", "MASTER_ADDR": "127.0.0.1", "MASTER_PORT": str(free_port())}
    command = [*own_pids, DDPDIAG, "run", "--", sys.executable, SAMPLES / "uneven_steps.py"]
    with contextlib.ExitStack() as stack:
        pods = []
        for rank in "01":
            job = stack.enter_context(Command(command, tmp_path, {**env, "RANK": rank}))
            init = wait_until(Path(f"/proc/{job.pid}/task/{job.pid}/children").read_text, "init")
            enter = ["nsenter", "-t", init.strip(), "-U", "-p", "-m", "--preserve-credentials"]
            pods.append(Pod(f"worker-{rank}", [SIDECAR, Container("pytorch", enter)]))

        def found():
            result = attach(tmp_path, pods, "--remote-ddpdiag", DDPDIAG)
            return is_held_by("uneven-steps", report := json.loads(result.stdout)) and report

        report = wait_until(found, "the hang")

    assert (report["verdict"], report["findings"][0]["hosts"]) == ("deadlock", ["worker-1"])
    assert [rank["host"] for rank in report["ranks"]] == ["worker-0", "worker-1"]
