"""A healthy job is never ended, and a hung one is never called healthy."""

import ast
import json
import os
import signal
import sys
import time
from pathlib import Path

import pytest
from attaching import ddpdiag
from harness import BUILD, DDPDIAG, LOOPBACK_ONLY, ON_DEVICE, Command, wait_until
from rings import line_of

JOBS = Path(__file__).with_name("verdict_jobs")
FORK_RANKS = [sys.executable, JOBS.with_name("fork_ranks.py")]
SCRIPTED_JOB = [ON_DEVICE, BUILD / "tests/programs/scripted_job/scripted_job"]
NEVER = 100000


def hung(name, ranks=2):
    return [*FORK_RANKS, "--job", ranks, f"'{JOBS / 'hung.py'}' {name}"]


def watched(folder, command, *flags, prefix=(), env=None):
    return Command([*prefix, DDPDIAG, "run", *flags, "--out", "out", "--", *command], folder, env)


def saved(folder):
    return json.loads((folder / "out/report.json").read_text())


def test_no_healthy_lookalike_is_ended(tmp_path):
    script = JOBS / "healthy.py"
    functions = [node for node in ast.parse(script.read_text()).body if hasattr(node, "name")]
    names = [function.name for function in functions if not function.name.startswith("_")]
    jobs = [word for name in names for word in ("--job", 2, f"'{script}' {name}")]
    with watched(tmp_path, [*FORK_RANKS, "--together", *jobs], "--kill") as run:
        assert (run.wait(), "DEADLOCK" in run.output()) == (0, False)
        report = saved(tmp_path)
        seen = [(job["verdict"], job["findings"]) for job in (report, *report["other_jobs"])]
        assert seen == [("healthy", [])] * len(names)


@pytest.mark.parametrize(
    "name, ranks",
    [
        ("heartbeat", 2),
        ("spin_on_is_completed", 2),
        ("after_the_group_is_destroyed", 2),
        ("one_worker_elsewhere", 3),
    ],
)
def test_a_hang_is_not_hidden_by_what_still_moves(tmp_path, name, ranks):
    with watched(tmp_path, hung(name, ranks), "--kill", "--stall", 5, "--allow-idle") as run:
        assert run.wait() == 124
        [finding] = saved(tmp_path)["findings"]
        assert (finding["cause"], finding["culprit_ranks"]) == ("rank-blocked", [1])
        assert finding["locations"][0]["line"] == line_of(JOBS / "hung.py", name)


def test_an_idle_server_is_a_stall_only_without_allow_idle(tmp_path):
    (tmp_path / "allowed").mkdir()
    flags = ["--kill", "--stall", 3]
    with watched(tmp_path / "allowed", hung("serve", 3), *flags, "--allow-idle") as allowed:
        allowed.wait_for_output("rank 2 is process")
        # This one starts later, so the first has been idle for longer when it is ended.
        with watched(tmp_path, hung("serve", 3), *flags) as plain:
            assert plain.wait() == 124
            assert "may only be idle" in " ".join(saved(tmp_path)["findings"][0]["evidence"])
        (tmp_path / "allowed/go").touch()
        assert (allowed.wait(), "ddpdiag:" in allowed.output()) == (0, False)


def test_a_cycle_beside_an_unknown_thread_is_told_and_not_ended(tmp_path):
    with watched(tmp_path, hung("cycle_beside_a_thread"), "--kill", "--stall", NEVER) as run:
        run.wait_for_output("The job is still running.")
        report = saved(tmp_path)
        assert (report["verdict"], report["likely_deadlock"]) == ("stalled", True)
        assert report["findings"][0]["cause"] == "order-cycle"
        assert 'thread "uploader"' in " ".join(report["findings"][0]["evidence"])


def test_a_handled_sigterm_does_not_keep_a_deadlock_from_being_proven(tmp_path):
    with watched(tmp_path, hung("cycle_after_a_handled_sigterm"), "--kill") as run:
        assert run.wait() == 124
        assert len(saved(tmp_path)["proof"]["steps"]) == 4


def test_the_usual_helper_threads_do_not_keep_a_deadlock_from_being_proven(tmp_path):
    job = [*FORK_RANKS, "--job", 2, f"'{JOBS / 'usual_helpers.py'}'"]
    env = {"TORCHINDUCTOR_COMPILE_THREADS": "2", "WANDB_ERROR_REPORTING": "false"}
    env |= {"HOME": str(tmp_path)}
    flags = ["--kill", "--stall", 120]
    with watched(tmp_path, job, *flags, prefix=[*LOOPBACK_ONLY, ON_DEVICE], env=env) as run:
        assert run.wait() == 124
        report = saved(tmp_path)
        assert report["verdict"] == "deadlock"
        assumed = " ".join(report["proof"]["assumptions"])
        for owner in ("tqdm", "DataLoader", "TensorBoard", "wandb", "torch.compile", "fsspec"):
            assert owner in assumed


@pytest.mark.parametrize("with_ddpdiag", [True, False])
def test_a_job_that_was_suspended_is_not_ended_as_it_resumes(tmp_path, with_ddpdiag):
    stall = 6
    job = [*SCRIPTED_JOB, "aaa", "awaa"]
    with watched(tmp_path, job, "--kill", "--stall", stall, env={"DDPDIAG_TMPDIR": "."}) as run:
        wait_until(lambda: len(list(tmp_path.glob("*/*.ring"))) >= 2, "the ranks")
        pids = [pid for pid in run.pids() if with_ddpdiag or pid != run.pid]
        for pid in pids:
            os.kill(pid, signal.SIGSTOP)
        time.sleep(stall + 2)
        for pid in pids:
            os.kill(pid, signal.SIGCONT)
        time.sleep(1)
        (tmp_path / "go").touch()
        assert run.wait() == 0


def test_a_job_that_stops_during_the_watch_is_not_healthy(tmp_path):
    job = [*SCRIPTED_JOB, "a" * 41, "ap" * 40 + "wa"]
    with watched(tmp_path, job, "--stall", NEVER, env={"DDPDIAG_TMPDIR": "."}) as run:
        wait_until(lambda: len(list(tmp_path.glob("*/*.ring"))) >= 2, "the ranks")
        report = json.loads(ddpdiag("attach", "--watch", 8, "--format", "json", run.pid).stdout)
        assert report["verdict"] == "stalled"
        assert report["findings"][0]["culprit_ranks"] == [1]
