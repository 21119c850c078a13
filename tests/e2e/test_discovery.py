"""Finding a job's processes from one PID, and refusing a PID that has no job."""

import json
import subprocess
import sys

import pytest
from attaching import CONTAINER, TARGETS, collect, ddpdiag, idler, rank_variables
from harness import DDPDIAG, Command, free_port, wait_until

IDLER = TARGETS / "idler.py"


def test_ranks_started_in_separate_shells_are_one_job(tmp_path):
    port = free_port()
    with idler(tmp_path, env=rank_variables(0, port)) as first:
        with idler(tmp_path, env=rank_variables(1, port)) as second, idler(tmp_path):
            assert set(collect(second.pid)["processes"]) == {first.pid, second.pid}


def test_a_master_that_was_set_after_exec_joins_ranks_too(tmp_path):
    late = ["MASTER_ADDR=localhost", f"MASTER_PORT={free_port()}"]
    with idler(tmp_path, *late, env={"RANK": "1"}) as first:
        with idler(tmp_path, *late, env={"RANK": "2"}) as second, idler(tmp_path):
            assert set(collect(first.pid)["processes"]) == {first.pid, second.pid}


def test_every_process_of_a_torchrun_job_leads_to_the_others(tmp_path):
    launcher = [sys.executable, "-m", "torch.distributed.run", "--nproc-per-node=2"]
    master = ["--master-addr=127.0.0.1", f"--master-port={free_port()}"]
    with Command([*launcher, *master, IDLER], tmp_path) as job, idler(tmp_path):
        wait_until(lambda: job.output().count("ready") == 2, "both ranks")
        pids = set(job.pids())
        assert len(pids) == 3
        for pid in pids:
            assert set(collect(pid)["processes"]) == pids


def test_a_container_is_read_through_its_own_root(tmp_path):
    (tmp_path / "inside").mkdir()
    start = 'mount -t tmpfs none inside && cp "$1" inside/train.py && exec "$0" inside/train.py'
    with idler(tmp_path, python=[*CONTAINER, "sh", "-c", start, sys.executable]) as container:
        (pid,) = set(container.pids()) - {container.pid}
        snapshot = collect(pid)

    assert not (tmp_path / "inside/train.py").exists()
    frame = snapshot["processes"][pid]["threads"][0]["python"][-1]
    assert snapshot["sources"][frame["file"]][str(frame["line"])] == "time.sleep(3600)"


def in_an_empty_host(folder, script):
    arguments = [*CONTAINER, "sh", "-ec", script, "sh", DDPDIAG, sys.executable, IDLER]
    with Command(arguments, folder, {"MASTER_ADDR": "127.0.0.1", "WORLD_SIZE": "2"}) as host:
        assert host.wait() == 0
        return host.output()


def test_attach_with_no_pid_lists_jobs_and_orphans(tmp_path):
    output = in_an_empty_host(
        tmp_path,
        f"""
        "$1" attach
        for rank in 0 1; do RANK=$rank MASTER_PORT={free_port()} "$2" "$3" >> log & done
        (RANK=1 MASTER_PORT={free_port()} setsid "$2" "$3" >> log &)
        until [ "$(grep -o ready log | wc -l)" = 3 ]; do sleep 0.05; done
        "$1" attach
        "$1" attach --format json > jobs.json
        """,
    )

    assert "No training job was found" in output
    assert "0-1 of 2" in output
    assert "rank 1 is orphaned" in output
    jobs = json.loads((tmp_path / "jobs.json").read_text())["jobs"]
    assert [(job["ranks"], job["orphaned_ranks"]) for job in jobs] == [([0, 1], []), ([1], [1])]


def test_collect_on_a_host_without_a_job_says_so_in_its_snapshot(tmp_path):
    snapshot = json.loads(in_an_empty_host(tmp_path, '"$1" collect'))["snapshots"][0]
    assert "No training job" in snapshot["gaps"][0]


@pytest.mark.parametrize("command", ["attach", "collect"])
def test_a_pid_without_a_job_gets_one_sentence(tmp_path, command):
    def refusal(pid):
        result = ddpdiag(command, pid)
        assert (result.returncode, result.stdout, result.stderr.count("\n")) == (2, "", 1)
        return result.stderr

    with Command(["sleep", "3600"], tmp_path) as other:
        assert f"process {other.pid} (sleep) is no training job" in refusal(other.pid)
        other.process.kill()
        wait_until(lambda: "has ended" in refusal(other.pid), "the zombie")
        other.wait()
        assert f"there is no process {other.pid}" in refusal(other.pid)


@pytest.mark.parametrize(
    "arguments, named",
    [
        (["attach", "abc"], '"abc" is not a process id'),
        (["attach", "0"], '"0" is not a process id'),
        (["attach", "99999999999"], "is not a process id"),
        (["attach", "--watch", "nan"], '"nan" is not a number of seconds'),
        (["attach", "--format", "yaml"], "yaml"),
        (["attach", "--format", "html"], "needs a PID"),
        (["collect", "--frobnicate"], "--frobnicate"),
        (["atach"], '"atach" is not a command'),
    ],
)
def test_a_bad_command_line_gets_one_sentence(arguments, named):
    result = ddpdiag(*arguments, stdin=subprocess.DEVNULL)
    assert (result.returncode, result.stdout, result.stderr.count("\n")) == (2, "", 1)
    assert named in result.stderr
