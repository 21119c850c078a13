"""`run --kill` lets a job recover by its own means, and ends it when those have failed."""

import os
import sys
from pathlib import Path

import pytest
from harness import BUILD, ON_DEVICE
from running import finish, in_own_folder, saved, start  # noqa: F401

SCRIPT = Path(__file__).with_name("kill_jobs") / "recover.py"
CLASSIC_PYTHON = os.environ.get("DDPDIAG_TEST_CLASSIC_PYTHON")
SLOW_COPIES = BUILD / "tests/programs/slow_copies/libslow_copies.so"
KILL = ["--kill", "--out", "out"]


def job(backend, *names, python=sys.executable):
    jobs = [word for name in names for word in ("--job", 2, f"'{SCRIPT}' {backend} {name}")]
    return [python, SCRIPT.parents[1] / "fork_ranks.py", *jobs]


def recovered():
    return len(list(Path().glob("recovered?")))


def test_a_job_is_left_to_its_timer():
    status, _ = finish(job("gloo", "timer_beside_a_mismatch"), *KILL)
    assert (status, recovered()) == (0, 2)


@pytest.mark.parametrize("name", ["timeout_set_later", "receive_on_a_group_that_began_impatient"])
def test_a_timeout_that_the_job_catches_outlasts_the_stall_limit(name):
    status, _ = finish(job("gloo", name), *KILL, "--stall", 2)
    assert (status, recovered()) == (0, 2)


def test_a_job_is_ended_when_its_timer_has_fired_in_vain():
    status, _ = finish(job("gloo", "timer_that_does_nothing"), *KILL)
    assert (status, len(list(Path().glob("fired?")))) == (124, 2)


def test_a_job_that_catches_errors_is_told_and_not_ended():
    with start(job("gloo", "default_timeout_caught"), *KILL) as run:
        run.wait_for_output("The job is still running.")
        assert saved()["verdict"] == "deadlock"
        assert "catches errors at recover.py" in " ".join(saved()["findings"][0]["evidence"])


def test_a_handler_that_raises_again_is_no_recovery():
    status, output = finish(job("gloo", "error_passed_on"), *KILL)
    assert (status, "recover:" in output) == (124, False)


def test_a_timeout_set_later_on_nccl_is_seen():
    with start(job("nccl", "timeout_set_later"), *KILL, prefix=[ON_DEVICE]) as run:
        run.wait_for_output("The job is still running.")
        assert "has a short timeout" in " ".join(saved()["findings"][0]["evidence"])


def test_a_slow_copy_waits_for_its_stream_only_if_its_target_is_pageable():
    kinds = [f"copy_to_{kind}_memory" for kind in ("pinned", "registered", "pageable")]
    options = {"prefix": [ON_DEVICE], "env": {"LD_PRELOAD": str(SLOW_COPIES)}}
    assert finish(job("nccl", *kinds), *KILL, **options)[0] == 124
    report = saved()
    verdicts = [one["verdict"] for one in (*report["other_jobs"], report)]
    assert verdicts == ["healthy", "healthy", "deadlock"]


class TestTheClassicClass:
    __test__ = bool(CLASSIC_PYTHON)

    def run(self, name, **variables):
        env = {"TORCH_NCCL_ASYNC_ERROR_HANDLING": "0", **variables}
        return finish(job("nccl", name, python=CLASSIC_PYTHON), *KILL, prefix=[ON_DEVICE], env=env)

    def test_a_timeout_set_later_is_waited_for(self):
        status, _ = self.run("timeout_set_later", TORCH_NCCL_BLOCKING_WAIT="1")
        assert (status, recovered()) == (0, 2)

    def test_a_timeout_that_ends_nothing_is_not_waited_for_for_ever(self):
        status, output = self.run("timeout_that_nothing_enforces")
        assert (status, "likely a deadlock" in output) == (124, True)
