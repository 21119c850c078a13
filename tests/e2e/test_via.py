"""attach across hosts that are shell scripts: the presets' commands, and hosts that misbehave."""

import json
import os

import pytest
from api_server import Container, Pod
from attaching import ddpdiag
from harness import DDPDIAG
from saved_jobs import root_cause, write_mismatch

# test_kubernetes.py has the real one.
KUBECTL = """#!/bin/sh
echo "$*" >> calls
case $1 in
  get) cat pods ;;
  exec) [ "$3" = --container=main ] && cat "$4.json" ;;
esac
"""


@pytest.fixture
def folder(tmp_path):
    """Holds what `collect` prints on node0 and node1. Rank 15, on node1, has diverged."""
    document = json.loads(write_mismatch(tmp_path / "job", 16).read_text())
    for snapshot in document["snapshots"]:
        text = json.dumps({**document, "snapshots": [snapshot]}, separators=(",", ":"))
        (tmp_path / f"{snapshot['host']}.json").write_text(text + "\n")
    return tmp_path


def program(folder, name, text):
    (folder / name).write_text(text)
    (folder / name).chmod(0o755)


def attach(folder, *options):
    env = {**os.environ, "PATH": f"{folder}:{os.environ['PATH']}", "GITHUB_ACTIONS": "false"}
    return ddpdiag("attach", "--watch", 0, "--format", "json", *options, cwd=folder, env=env)


def test_the_kubernetes_preset(folder):
    program(folder, "kubectl", KUBECTL)
    pods = [Pod(f"node{n}", [Container("proxy"), Container("main")]) for n in range(3)]
    pods[2].phase = "Succeeded"
    (folder / "pods").write_text(json.dumps({"items": [pod.document() for pod in pods]}))
    result = attach(folder, "--k8s", "job-name in (a, b)", "--namespace", "ml")

    assert root_cause(json.loads(result.stdout))[1] == [15]
    first, *rest = (folder / "calls").read_text().splitlines()
    assert first == "get pods --selector=job-name in (a, b) --output=json --namespace=ml"
    assert sorted(rest) == [
        f"exec --namespace=ml --container={name} node{n} -- ddpdiag collect --watch 0.000000"
        for name in ("main", "proxy")
        for n in (0, 1)
    ]


def test_a_step_that_slurm_refuses_gpus_runs_without_them(folder):
    program(folder, "squeue", "#!/bin/sh\necho 7 7 node1")
    nodes = "Nodes=node1 CPU_IDs=0 GRES=gpu:8(IDX:0-7)"
    program(folder, "scontrol", f"#!/bin/sh\necho JobId=7; echo '{nodes}'")
    refuse = "echo 'srun: error: Unable to create step for job 7' >&2; exit 1"
    program(folder, "srun", f"#!/bin/sh\ncase $* in *--gpus=8*) {refuse};; esac; cat node1.json")
    report = json.loads(attach(folder, "--slurm", 7).stdout)

    assert len(report["ranks"]) == 8
    assert any("would not share the job's GPUs on node1" in note for note in report["unknowns"])


def test_hosts_are_asked_at_the_same_time_and_banners_are_ignored(folder):
    both_started = "until [ -e node0.up ] && [ -e node1.up ]; do sleep 0.01; done"
    program(
        folder, "go", f'#!/bin/sh\ntouch $1.up; {both_started}; printf "Welcome\\n0: "; cat $1.json'
    )
    result = attach(folder, "--via", "go {host}", "--hosts", "node0,node1", "--timeout", 200)

    finding = json.loads(result.stdout)["findings"][0]
    assert (result.returncode, finding["culprit_ranks"], finding["hosts"]) == (1, [15], ["node1"])
    assert "0 of 2 hosts done" in result.stderr


def test_ddpdiag_is_looked_for_at_its_own_path_and_then_on_the_path(folder):
    script = '[ "$2" = ddpdiag ] && exec cat $1.json; echo "$2: not found" >&2; exit 127'
    program(folder, "go", f'#!/bin/sh\necho "$2" >> tried; {script}')
    result = attach(folder, "--via", "go {host}", "--hosts", "node1")

    assert len(json.loads(result.stdout)["ranks"]) == 8
    assert (folder / "tried").read_text().splitlines() == [str(DDPDIAG.resolve()), "ddpdiag"]


@pytest.mark.parametrize(
    "behaviour, reason",
    [
        ("sleep 1000", "did not answer within"),
        ("echo 'sh: ddpdiag: not found' >&2; exit 127", "ddpdiag was not found there"),
        ("printf 'ssh: No route to \\033[31mhost\\r\\n' >&2; exit 255", "No route to \x1b[31mhost"),
        ("head -c 200 node1.json", "cut short"),
        ('sed \'s/"version":./"version":9/\' node1.json', "version 9"),
        ("true", "printed nothing"),
    ],
)
def test_a_host_that_gives_no_snapshot_is_the_finding(folder, behaviour, reason):
    program(folder, "go", f"#!/bin/sh\n[ $1 = node0 ] && exec cat node0.json\n{behaviour}\n")
    result = attach(folder, "--via", "go {host}", "--hosts", "node0,node1", "--timeout", 5)

    report = json.loads(result.stdout)
    assert root_cause(report) == ("rank-absent", [*range(8, 16)])
    assert report["findings"][0]["hosts"] == ["node1"]
    assert "node1" in report["unknowns"][0] and reason in report["unknowns"][0]


def test_a_remote_path_with_spaces_survives_the_shell_behind_ssh(folder):
    program(folder, "ssh", '#!/bin/sh\nwhile [ "$1" != -- ]; do shift; done; shift 2; sh -c "$*"')
    program(folder, "it's $HOME", "#!/bin/sh\ncat node1.json")
    result = attach(folder, "--hosts", "node1", "--remote-ddpdiag", "./it's $HOME")

    assert len(json.loads(result.stdout)["ranks"]) == 8


@pytest.mark.parametrize(
    "options, message",
    [
        (["--via", "ssh", "--hosts", "a"], "needs {host}"),
        (["--via", "true {host}"], "no host to ask"),
        (["--via", "true {host}", "--hosts", ""], "no host to ask"),
        (["--via", "true {host}", "--hosts", "a;b"], "not a host name"),
        (["--via", "true {host}", "--hosts=-oProxyCommand"], "not a host name"),
        (["--via", "true {host}", "--hosts", "a", "1"], "one host"),
        (["--via", "false {host}", "--hosts", "a"], "no host gave a snapshot"),
        (["--hostfile", "nowhere"], "nowhere: cannot open it"),
        (["--slurm", "7"], "Invalid job id"),
        (["--slurm", "7", "--mpi"], "excludes"),
    ],
)
def test_a_bad_request_gets_one_sentence(folder, options, message):
    program(folder, "squeue", "#!/bin/sh\necho 'error: Invalid job id specified' >&2; exit 1")
    result = attach(folder, *options)

    assert (result.returncode, result.stdout) == (2, "")
    assert message in result.stderr.splitlines()[-1]
