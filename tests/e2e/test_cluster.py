"""Real jobs on two hosts, through real Slurm, OpenSSH and Open MPI."""

import contextlib
import json
import os
import sys
from pathlib import Path

import pytest
from attaching import is_held_by
from cluster import LOGIN, NODES, Cluster, address
from harness import DDPDIAG, SAMPLES, free_port, wait_until
from running import FRESH_STORE, recipe
from saved_jobs import diagnosis, line_marked, lines_of, root_cause

ENDLESS = Path(__file__).parent / "cluster_jobs/endless.py"
FIRST_TIME = Path(__file__).parent / "cluster_jobs/hangs_the_first_time.py"
AT_RANDOM = Path(__file__).parent / "watchdog_jobs/hangs_at_random.py"
UNEVEN = SAMPLES / "uneven_steps.py"
BARRIER = (UNEVEN.name, UNEVEN.read_text().splitlines().index("    dist.barrier()") + 1)
BOTH = ",".join(NODES)
SRUN = ["srun", "--nodes=2", "--ntasks-per-node=1", "--cpus-per-task=2"]


@pytest.fixture(scope="module")
def booted(tmp_path_factory):
    with Cluster(tmp_path_factory.mktemp("cluster")) as cluster:
        cluster.boot()
        yield cluster


@pytest.fixture
def cluster(booted):
    yield booted
    booted.wait_until_idle()


def torchrun(script, per_node=1, master="node1"):
    """One command for both nodes: each finds its place from its name."""
    options = f"--nnodes 2 --nproc-per-node {per_node} --master-port {free_port()}"
    place = f"--node-rank $(($(hostname | tr -d a-z) - 1)) --master-addr {master}"
    line = f'exec "$0" -m torch.distributed.run {options} {place} "$@"'
    return ["sh", "-c", line, sys.executable, script]


def mpirun(*command):
    """Four ranks, each started by mpirun itself."""
    exported = ["MASTER_ADDR=node1", f"MASTER_PORT={free_port()}", "WORLD_SIZE=4"]
    exported += ["GLOO_SOCKET_IFNAME", "OMP_NUM_THREADS", "DDPDIAG_TEST"]
    options = [word for variable in exported for word in ("-x", variable)]
    with_rank = ["sh", "-c", 'RANK=$OMPI_COMM_WORLD_RANK exec "$@"', "sh"]
    return [
        "mpirun",
        "--host",
        "node1:2,node2:2",
        "--bind-to",
        "none",
        *options,
        *with_rank,
        *command,
    ]


def run(*options, out="out"):
    return [DDPDIAG, "run", "--out", out, *options, "--"]


@contextlib.contextmanager
def on_both(cluster, folder, *command):
    with contextlib.ExitStack() as stack:
        yield [stack.enter_context(cluster.start(node, *command, folder=folder)) for node in NODES]


def attach(cluster, *options):
    result = cluster.run(LOGIN, DDPDIAG, "attach", "--format", "json", *options)
    assert result.returncode != 2, result.stderr
    return json.loads(result.stdout)


def attach_until(cluster, cause, *options):
    """Until a job has reached its hang, attach rightly says something else."""

    def found():
        report = attach(cluster, *options)
        print(report["verdict"], report["findings"], report["unknowns"])
        return is_held_by(cause, report) and report

    return wait_until(found, cause)


def saved(folder):
    return json.loads((folder / "out/report.json").read_text())


def check_uneven(report):
    assert report["verdict"] == "deadlock"
    assert root_cause(report) == ("uneven-steps", [3])
    assert report["findings"][0]["hosts"] == ["node2"]
    assert BARRIER in lines_of(report)
    assert [rank["host"] for rank in report["ranks"]] == ["node1", "node1", "node2", "node2"]


def test_attach_through_slurm_ssh_and_mpirun(cluster, tmp_path):
    (tmp_path / "hostfile").write_text("node1 slots=2\nnode2 slots=2\n")
    with cluster.start(LOGIN, *SRUN, *torchrun(UNEVEN, 2), folder=tmp_path) as job:
        check_uneven(attach_until(cluster, "uneven-steps", "--hosts", "node[1-2]"))
        job_id = cluster.shell(LOGIN, "squeue --noheader --format=%A").strip()
        check_uneven(attach(cluster, "--slurm", job_id))
        check_uneven(attach(cluster, "--mpi", "--hostfile", tmp_path / "hostfile"))
        # mpirun takes its hosts from the allocation that it is in.
        inside = ["srun", f"--jobid={job_id}", "--overlap", "--nodes=1", "--ntasks=1"]
        default_hosts = ["env", f"OMPI_MCA_orte_default_hostfile={tmp_path / 'hostfile'}"]
        result = cluster.run(
            "node1", *default_hosts, DDPDIAG, "attach", "--mpi", "--format", "json"
        )
        check_uneven(json.loads(result.stdout))
        other_job = cluster.run(LOGIN, *inside, DDPDIAG, "collect", "--watch", 0, "--slurm", 999)

        assert "No training job was running" in other_job.stdout
        assert job.process.poll() is None


def wait_for_job_ids(cluster, steps):
    wait_until(
        lambda: cluster.shell(LOGIN, "squeue --noheader --steps").count("\n") == steps, "srun"
    )
    return sorted(cluster.shell(LOGIN, "squeue --noheader --format=%A").split(), key=int)


def test_attach_to_a_heterogeneous_job_from_a_shell_full_of_options(cluster, tmp_path):
    job = torchrun(UNEVEN, 2)
    command = ["srun", "--nodelist=node1", *job, ":", "--nodelist=node2", "--gpus=1", *job]
    with cluster.start(LOGIN, *command, folder=tmp_path):
        leader, second = wait_for_job_ids(cluster, 2)
        check_uneven(attach_until(cluster, "uneven-steps", "--slurm", leader))
        hiding = ["env", "SQUEUE_STATES=PD", "SQUEUE_NAMES=other", "SLURM_MEM_PER_NODE=99999"]
        options = ["--format", "json", "--slurm", second]
        result = cluster.run(LOGIN, *hiding, DDPDIAG, "attach", *options)
        check_uneven(json.loads(result.stdout))


@pytest.mark.parametrize(
    "request_for_gpus, counts",
    [
        ("--gpus=3", [1, 2]),
        ("--gres=gpu:a100:1", [1, 1]),
        ("--ntasks=4 --gpus-per-task=1", [2, 2]),
        ("--exclusive", [2, 2]),
    ],
)
def test_our_step_sees_all_of_the_jobs_gpus(cluster, tmp_path, request_for_gpus, counts):
    spy = tmp_path / "spy"
    spy.write_text(
        f'#!/bin/sh\necho $CUDA_VISIBLE_DEVICES >{tmp_path}/$(hostname); exec {DDPDIAG} "$@"'
    )
    spy.chmod(0o755)
    with cluster.start(LOGIN, "srun", "--nodes=2", *request_for_gpus.split(), "sleep", 999):
        attach(cluster, "--slurm", *wait_for_job_ids(cluster, 1), "--remote-ddpdiag", spy)

    seen = [(tmp_path / node).read_text().replace(",", " ").split() for node in NODES]
    assert sorted(map(len, seen)) == counts


def test_srun_with_a_shared_folder_that_is_reused(cluster, tmp_path):
    # An earlier run, killed so that it cleans up nothing.
    with cluster.start(LOGIN, *SRUN, *run(), *torchrun(ENDLESS), folder=tmp_path) as earlier:
        earlier.wait_for_output("training")
    cluster.wait_until_idle()
    assert list((tmp_path / "out/.ddpdiag/runs").iterdir())

    command = [*SRUN, *run("--kill"), *torchrun(UNEVEN, 2)]
    with cluster.start(LOGIN, *command, folder=tmp_path) as job:
        assert job.wait() == 124
        assert job.output().count("ddpdiag: DEADLOCK") == 1
        check_uneven(saved(tmp_path))
        assert saved(tmp_path)["unknowns"] == saved(tmp_path)["other_jobs"] == []
    check_uneven(diagnosis(tmp_path / "out"))


def test_mpirun_with_one_run_for_each_rank(cluster, tmp_path):
    command = mpirun(*run("--kill"), sys.executable, UNEVEN)
    with cluster.start(LOGIN, *command, folder=tmp_path) as job:
        assert job.wait() == 124
        assert job.output().count("ddpdiag: DEADLOCK") == 1
        check_uneven(saved(tmp_path))


def test_a_crash_under_mpirun_is_blamed_on_the_first_rank_to_fail(cluster, tmp_path):
    command = mpirun(*run(), sys.executable, SAMPLES / "rank_exited.py")
    with cluster.start(LOGIN, *command, folder=tmp_path) as job:
        assert job.wait() != 0
        assert root_cause(saved(tmp_path)) == ("rank-exited", [1])
        assert len(saved(tmp_path)["ranks"]) == 4


def test_a_healthy_job_started_by_hand_leaves_one_report_and_nothing_else(cluster, tmp_path):
    with on_both(cluster, tmp_path, *run("--kill"), *torchrun(UNEVEN), "--fixed") as jobs:
        assert [job.wait() for job in jobs] == [0, 0]
        assert not any("ddpdiag:" in job.output() for job in jobs)
    report = saved(tmp_path)
    assert (report["verdict"], report["findings"], len(report["ranks"])) == ("healthy", [], 2)
    assert not (tmp_path / "out/.ddpdiag").exists()


def test_without_a_shared_folder_report_merges_the_bundles(cluster, tmp_path):
    own_folder = ["sh", "-c", 'exec "$0" run --stall 4 --out "$(hostname)" -- "$@"', DDPDIAG]
    with on_both(cluster, tmp_path, *own_folder, *torchrun(UNEVEN, 2)) as jobs:

        def merged():
            folders = [tmp_path / node for node in NODES]
            if all((folder / "report.json").exists() for folder in folders):
                report = diagnosis(*folders)
                return report["verdict"] == "deadlock" and report

        check_uneven(wait_until(merged, "both reports"))
        jobs[0].wait_for_output("Ranks 2-3 were not seen")


@pytest.fixture
def training(cluster, tmp_path):
    with on_both(cluster, tmp_path, *run("--stall", 20), *torchrun(ENDLESS)) as jobs:
        for job in jobs:
            job.wait_for_output("training")
        yield jobs


def wait_for_saved(folder, cause):
    def found():
        report = saved(folder) if (folder / "out/report.json").exists() else {}
        return is_held_by(cause, report) and report

    return wait_until(found, cause)


def test_a_cut_link_is_a_transport_stall_between_its_hosts(cluster, training, tmp_path):
    assert attach(cluster, "--hosts", BOTH)["verdict"] == "healthy"
    with cluster.unplugged("node2", "data"):
        attached = attach_until(cluster, "transport-stall", "--hosts", BOTH)
        from_run = wait_for_saved(tmp_path, "transport-stall")

    for report in (attached, from_run):
        finding = report["findings"][0]
        assert (finding["culprit_ranks"], sorted(finding["hosts"])) == ([], NODES)
        assert "between node1 and node2" in finding["summary"]
        assert line_marked(ENDLESS, "stuck") in lines_of(report)


def wait_until_acquainted(folder):
    """Until the first instance has noticed the second, it looks like an earlier run's leftover."""
    signs = folder / "out/.ddpdiag/runs"
    wait_until(lambda: [*signs.glob("*node2.saw*"), *signs.glob("*node2.running")], "a greeting")


def test_a_host_that_vanishes_is_named(cluster, training, tmp_path):
    wait_until_acquainted(tmp_path)
    with cluster.unplugged("node2", "admin", "data"):
        # The hosts share this machine's disk, so pulling the cables is not enough.
        training[1].kill_all()
        attached = attach_until(cluster, "rank-absent", "--hosts", BOTH, "--timeout", 5)
        from_run = wait_for_saved(tmp_path, "rank-absent")

    for report in (attached, from_run):
        finding = report["findings"][0]
        assert (finding["culprit_ranks"], finding["hosts"]) == ([1], ["node2"])
        assert "node2" in finding["summary"]


def test_a_host_that_started_first_and_vanishes_before_it_joins_is_named(cluster, tmp_path):
    options = run("--kill", "--stall", 5)
    job = torchrun(ENDLESS)
    with cluster.start(
        "node2", *options, "sh", "-c", "echo up; sleep 999", folder=tmp_path
    ) as first:
        first.wait_for_output("up")
        with cluster.start("node1", *options, *job, folder=tmp_path) as second:
            wait_until_acquainted(tmp_path)
            first.kill_all()
            assert second.wait() == 124

    assert "node2" in saved(tmp_path)["findings"][0]["hosts"]


def check_two_masters(report):
    finding = report["findings"][0]
    assert (finding["cause"], sorted(finding["hosts"])) == ("rendezvous", NODES)
    assert "different masters" in finding["summary"]
    for node in NODES:
        assert any(f"on {node}" in row and f"master {node}" in row for row in finding["evidence"])


def attach_until_all_wait(cluster, world_size):
    def all_wait():
        report = attach_until(cluster, "rendezvous", "--hosts", BOTH)
        return len(report["ranks"]) == world_size and report

    return wait_until(all_wait, "both agents")


def test_two_master_addresses_without_the_shim(cluster, tmp_path):
    with on_both(cluster, tmp_path, *torchrun(ENDLESS, 2, master="$(hostname)")):
        check_two_masters(attach_until_all_wait(cluster, 4))


def test_two_master_addresses_through_the_shared_folder(cluster, tmp_path):
    command = [*SRUN, *run("--kill", "--stall", 25), *torchrun(ENDLESS, master="$(hostname)")]
    with cluster.start(LOGIN, *command, folder=tmp_path) as job:
        assert job.wait() == 124
        check_two_masters(saved(tmp_path))


def dynamic_torchrun(*options, script=ENDLESS):
    launcher = [sys.executable, "-m", "torch.distributed.run", "--rdzv-backend", "c10d"]
    return ["sh", "-c", f'exec "$@" {" ".join(options)} "$0"', script, *launcher]


def check_agents(report, summary):
    finding = report["findings"][0]
    assert (report["verdict"], root_cause(report)) == ("stalled", ("rendezvous", []))
    assert summary in finding["summary"]
    assert sorted(finding["hosts"]) == NODES


def test_nodes_with_their_own_rendezvous_ids_through_the_shared_folder(cluster, tmp_path):
    job = dynamic_torchrun("--nnodes 2 --rdzv-endpoint node1 --rdzv-id $(hostname)")
    with cluster.start(LOGIN, *SRUN, *run("--stall", 3), *job, folder=tmp_path):

        def both_wait():
            report = wait_for_saved(tmp_path, "rendezvous")
            return len(report["ranks"]) == 2 and report

        check_agents(wait_until(both_wait, "both agents"), "different values of --rdzv-id")


def test_an_endpoint_that_is_no_nodes_own_name_without_the_shim(cluster, tmp_path):
    endpoint = f"--rdzv-endpoint {address('node1', 'data')} --rdzv-conf read_timeout=3600"
    with on_both(cluster, tmp_path, *dynamic_torchrun("--nnodes 2", endpoint)):
        check_agents(attach_until_all_wait(cluster, 2), "no node of torchrun listens")


def submit_recipe(cluster, folder, script, nodes=2):
    text = (
        recipe("ci.md", "#SBATCH")
        .replace("--gpus-per-node=8", "")
        .replace("--nodes=2", f"--nodes={nodes}")
    )
    text = text.replace("per-node 8", f"per-node {2 // nodes}").replace("train.py", script)
    (folder / "job.sh").write_text(text)
    (folder / "torchrun").write_text(
        f'#!/bin/sh\nexec "{sys.executable}" -m torch.distributed.run "$@"'
    )
    (folder / "torchrun").chmod(0o755)
    path = f"PATH={folder}:{DDPDIAG.parent}:{os.environ['PATH']}"
    submitted = cluster.run(
        LOGIN, "env", path, "sbatch", "--parsable", f"--chdir={folder}", folder / "job.sh"
    )
    return submitted.stdout.strip()


def wait_until_it_has_left(cluster, job_id):
    """Slurm's record of the job."""

    def has_left_queue():
        # Slurm makes a requeued job wait for two minutes.
        cluster.run(LOGIN, "scontrol", "update", f"JobId={job_id}", "StartTime=now")
        return not cluster.shell(LOGIN, "squeue --noheader")

    wait_until(has_left_queue, "the job to end")
    return cluster.shell(LOGIN, f"scontrol show job {job_id}")


def test_the_manuals_batch_script_does_not_retry_the_programs_fault(cluster, tmp_path):
    record = wait_until_it_has_left(
        cluster, submit_recipe(cluster, tmp_path, f'"{AT_RANDOM}" 1', nodes=1)
    )

    assert "Restarts=0" in record and "ExitCode=124" in record and "ExcNodeList=(null)" in record


@pytest.mark.parametrize(
    "status, origin, bad_hosts, restarts, excluded",
    [
        (1, "machine", ["node1"], 1, "node1"),
        (124, "unknown", [], 1, "(null)"),
        (1, "unknown", [], 0, "(null)"),
    ],
)
def test_the_manuals_batch_script_excludes_only_bad_hosts(
    cluster, tmp_path, status, origin, bad_hosts, restarts, excluded
):
    finding = {"origin": origin, "hosts": ["node1"], "bad_hosts": bad_hosts}
    (tmp_path / "report.json").write_text(json.dumps({"findings": [finding]}))
    first_attempt = f"mkdir hang-$SLURM_JOB_ID || exit 0; cp report.json hang-*; exit {status}"
    (tmp_path / "ddpdiag").write_text(f"#!/bin/sh\n{first_attempt}")
    (tmp_path / "ddpdiag").chmod(0o755)
    record = wait_until_it_has_left(cluster, submit_recipe(cluster, tmp_path, "train.py", nodes=1))

    assert f"Restarts={restarts}" in record and f"ExcNodeList={excluded}" in record


def test_two_hosts_tell_of_a_hang_once_and_restart_together(cluster, tmp_path):
    options = run("--kill-ranks", "--on-hang", 'echo "$DDPDIAG_CULPRIT_HOSTS" >>told')
    job = dynamic_torchrun(
        "--nnodes 2 --max-restarts 3 --rdzv-endpoint node1",
        "--local-addr $(hostname)",
        script=FIRST_TIME,
    )
    with cluster.start(LOGIN, *SRUN, *options, *FRESH_STORE, *job, folder=tmp_path) as srun:
        assert srun.wait() == 0
        assert srun.output().count("ddpdiag: DEADLOCK") == 1
    report = saved(tmp_path)

    assert (tmp_path / "told").read_text() == "node2\n"
    assert (report["verdict"], report["recovered"], len(report["ranks"])) == ("deadlock", True, 2)
    assert [job["verdict"] for job in report["other_jobs"]] == ["healthy"]
    assert len(list(tmp_path.glob("out/earlier/*"))) == 1


def test_the_manuals_batch_script_reports_when_slurm_cancels_it(cluster, tmp_path):
    job_id = submit_recipe(cluster, tmp_path, f'"{SAMPLES}/rank_blocked.py"')
    attach_until(cluster, "rank-blocked", "--hosts", BOTH, "--watch", 8)

    cluster.shell(LOGIN, f"scancel --signal=TERM {job_id}")
    wait_until(lambda: not cluster.shell(LOGIN, "squeue --noheader"), "the job to end")

    report = diagnosis(tmp_path / f"hang-{job_id}")
    assert (report["verdict"], root_cause(report)) == ("stalled", ("rank-blocked", [0]))
    assert len(report["ranks"]) == 2
