"""Side groups, several worlds, helpers, full tables and jobs that share a folder."""

import json
import sys
from pathlib import Path

import pytest
from attaching import ddpdiag
from harness import DDPDIAG, LOOPBACK_ONLY, ROOT, Command, free_port, wait_until
from running import default_signals, finish, in_own_folder, quoted, saved  # noqa: F401
from saved_jobs import line_marked

SCRIPT = Path(__file__).parent / "identity_jobs/worlds.py"
# The launcher's world size, the process that sleeps in the hung form, and its number in a report.
JOBS = {
    "side_group": (4, 3, 3),
    "two_worlds": (4, 3, 3),
    "two_worlds_without_launcher": (0, 3, 1),
    "smaller_world": (4, 3, 3),
    "helper_world": (2, 1, 1),
}


def launched(name, size, *words):
    script = quoted([SCRIPT, name, free_port(), *words])
    return [sys.executable, ROOT / "tests/e2e/fork_ranks.py", "--job", size, script]


def blames_sleeper(report, rank):
    first = report["findings"][0] if report["findings"] else {}
    lines = [place["line"] for place in first.get("locations", [])]
    blame = first.get("cause"), first.get("culprit_ranks")
    return blame == ("rank-blocked", [rank]) and line_marked(SCRIPT, "sleeps")[1] in lines


@pytest.mark.parametrize("name", JOBS)
def test_a_healthy_job_is_left_alone(name):
    status, output = finish(launched(name, JOBS[name][0]), "--kill", "--out", "out")
    assert (status, saved()["verdict"], saved()["findings"]) == (0, "healthy", []), output
    assert len(saved()["ranks"]) == (JOBS[name][0] or 4)


@pytest.mark.parametrize("name", JOBS)
@pytest.mark.parametrize("recorder", [[], [DDPDIAG, "run", "--"]], ids=["bare", "recorded"])
def test_a_sleeper_is_named_by_its_launchers_number(name, recorder):
    size, sleeper, number = JOBS[name]
    with Command([*recorder, *launched(name, size, sleeper)], Path.cwd()) as job:
        job.wait_for_output("under way")

        def hang():
            report = json.loads(ddpdiag("attach", "--watch", 1, "--format", "json", job.pid).stdout)
            return report["findings"] and report

        report = wait_until(hang, "a hang")
    assert blames_sleeper(report, number), report["findings"]


def test_calls_on_a_group_past_the_table_are_progress():
    flags = ["--kill", "--stall", 4, "--out", "out"]
    status, output = finish(launched("full_table", 3), *flags)
    assert (status, saved()["findings"]) == (0, []), output
    assert "does not know" not in Path("out/report.txt").read_text()


def test_two_jobs_on_one_port_may_share_a_folder():
    def node(job, rank):
        variables = f"JOB={job} RANK={rank} WORLD_SIZE=2 MASTER_ADDR=127.0.0.1 MASTER_PORT=29500"
        run = quoted([DDPDIAG, "run", "--kill", "--out", "out", "--", sys.executable, SCRIPT])
        inside = f"hostname job{job}-node{rank} && {variables} {run} one_of_two_jobs 0"
        return quoted(["unshare", "--uts", "--pid", "--fork", "--mount-proc", "sh", "-c", inside])

    def both_nodes(job):
        return [*LOOPBACK_ONLY, "sh", "-c", f"{node(job, 0)} & {node(job, 1)} && wait $!"]

    with Command(both_nodes(0), Path.cwd()) as one, Command(both_nodes(1), Path.cwd()) as other:
        assert (one.wait(), other.wait()) == (0, 0)
    assert (saved()["verdict"], saved()["findings"]) == ("healthy", [])
    assert len({rank["host"][:4] for rank in saved()["ranks"]}) == 1
