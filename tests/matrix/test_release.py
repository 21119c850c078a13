"""What must hold with every release of PyTorch. scripts/matrix runs it in each."""

import re
import sys
from dataclasses import replace

import pytest
import test_samples
from attaching import ddpdiag
from harness import DDPDIAG, Command
from rings import finish
from test_safety import TRAINING, weights_of
from test_samples import STORIES, check_finding, check_run, forked, run

# Between them they need the hooks for calls, transfers, groups, DDP, the store and forks.
BROKEN = [
    "uneven_steps",
    "order_cycle",
    "group_creation_mismatch",
    "unused_parameters",
    "fork_after_init",
]
FIXED = [*BROKEN, "interleaved_models", "skipped_collective", "thread_race"]


def test_doctor_finds_that_the_hooks_bind():
    result = ddpdiag("doctor", "--python", sys.executable)
    assert result.returncode == 0, result.stdout
    # Old releases give these two a parameter. Without them an NCCL group is seen to close later.
    unbound = set(re.findall(r"c10d::[\w:]+|torch::[\w:]+", result.stdout))
    assert unbound <= {"c10d::ProcessGroupNCCL::abort", "c10d::ProcessGroupNCCL::shutdown"}


@pytest.mark.parametrize("name", BROKEN)
def test_a_hang_is_explained(tmp_path, name):
    story = STORIES[name]
    if name == "group_creation_mismatch":
        # Old releases of Gloo may hang up on a peer that makes another group.
        story = replace(story, verdicts=test_samples.DEADLOCK_OR_FAILED)
    check_run(*test_samples.run_broken(tmp_path, name, "gloo"), story, "gloo")


def test_healthy_jobs_have_no_finding(tmp_path):
    status, report = run(tmp_path, forked(FIXED, "--fixed"))
    verdicts = [(job["verdict"], job["findings"]) for job in [report, *report["other_jobs"]]]
    assert (status, verdicts) == (0, [("healthy", [])] * len(FIXED))


def test_the_weights_are_the_same(tmp_path_factory):
    plain, watched = (
        weights_of(finish(Command([*prefix, *TRAINING], tmp_path_factory.mktemp("job"))))
        for prefix in ([], [DDPDIAG, "run", "--"])
    )
    assert plain == watched != []


def test_attach_without_the_shim(tmp_path):
    with Command(forked(["uneven_steps"]), tmp_path, {"TORCH_FR_BUFFER_SIZE": "2000"}) as job:
        report = test_samples.attach_until(job, "uneven-steps")
    check_finding(report, STORIES["uneven_steps"], says=False)
