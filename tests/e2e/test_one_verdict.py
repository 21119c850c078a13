"""All commands judge a running job alike, and `run` says truly why it cannot see one."""

import json
import os
import sys
from pathlib import Path

import pytest
from attaching import ddpdiag
from harness import DDPDIAG, wait_until
from running import in_own_folder, python, start  # noqa: F401

HERE = Path(__file__).parent
ONE_RANK = """
import os, time, torch.distributed as dist
{}
group = dist.ProcessGroupGloo(dist.HashStore(), 0, 1)
time.sleep(3600)
"""


def server():
    script = f"'{HERE / 'verdict_jobs/hung.py'}' serve"
    return [sys.executable, HERE / "fork_ranks.py", "--job", 2, script]


def verdicts(run, *flags):
    commands = (["attach", "--watch", 1], ["top", "--once"])
    answers = [ddpdiag(*words, *flags, "--format", "json", run.pid) for words in commands]
    return [json.loads(answer.stdout)["verdict"] for answer in answers]


def await_ranks(run):
    def has_made_its_call():
        answer = ddpdiag("attach", "--watch", 0, "--format", "json", run.pid).stdout or "{}"
        return [rank["collectives"] for rank in json.loads(answer).get("ranks", [])] == [1, 1]

    run.wait_for_output("rank 1 is process")
    wait_until(has_made_its_call, "the ranks")


def test_an_idle_server_is_a_stall_to_both_unless_they_allow_it():
    with start(server()) as run:
        await_ranks(run)
        assert verdicts(run) == ["stalled", "stalled"]
        assert verdicts(run, "--allow-idle") == ["healthy", "healthy"]


def test_the_allowance_of_the_jobs_run_holds_for_all_commands():
    with start(server(), "--allow-idle") as run:
        await_ranks(run)
        assert verdicts(run) == ["healthy", "healthy"]
        Path("host.json").write_text(ddpdiag("collect", "--watch", 1, run.pid).stdout)
        assert ddpdiag("report", "host.json").returncode == 0


CASES = [([DDPDIAG, "run", "--"], "", "a second `ddpdiag run`")]
if os.geteuid() == 0:
    CASES.append(([], "os.seteuid(65534)", "it runs as user 65534"))


@pytest.mark.parametrize("prefix, change, reason", CASES)
def test_an_unseen_rank_is_not_blamed_on_its_pytorch(prefix, change, reason):
    with start([*prefix, *python(ONE_RANK.format(change))]) as run:
        run.wait_for_output("is not watched")
        assert reason in run.output()
