"""Writing a file is work, and no kill cuts it short. A log is neither."""

import sys
from pathlib import Path

import pytest
from harness import free_port
from running import finish, in_own_folder, saved, start  # noqa: F401

SCRIPT = Path(__file__).with_name("kill_jobs") / "save.py"


def job(name, *options):
    launcher = SCRIPT.parents[1] / "fork_ranks.py"
    return [sys.executable, launcher, *options, "--job", 2, f"'{SCRIPT}' {name}"]


def notes():
    return " ".join(saved()["unknowns"])


@pytest.mark.parametrize(
    "name, flags",
    [
        ("child_saves", ["--kill-ranks"]),
        ("child_saves_shards", ["--kill"]),
        ("shell_saves", ["--kill"]),
        ("thread_saves_beside_a_stall", ["--kill", "--stall", 2]),
    ],
)
def test_a_kill_waits_for_a_writer(name, flags):
    status, _ = finish(job(name), *flags, "--out", "out")
    assert (status != 0, Path("saved").exists()) == (True, True)
    assert "The kill waited" in notes()


def test_a_kill_waits_for_a_writer_on_another_host():
    port = free_port()
    first, second = (job("child_saves", "--port", port, "--only", rank) for rank in (0, 1))
    flags = ["--kill", "--out", "out"]
    with start(first, *flags) as one, start(second, *flags) as other:
        assert 124 in (one.wait(), other.wait())
    assert Path("saved").exists()


def test_the_wait_has_a_limit():
    status, _ = finish(job("child_never_finishes"), "--kill", "--grace", 2, "--out", "out")
    assert (status, "endless.pt, up to its limit of 2 s" in notes()) == (124, True)


def test_a_log_holds_no_kill_up():
    status, _ = finish(job("child_logs"), "--kill", "--out", "out")
    assert (status, "train.log" in notes()) == (124, False)


def test_a_rank_that_saves_is_not_stalled():
    status, output = finish(job("rank_saves"), "--kill", "--stall", 4)
    assert (status, "ddpdiag:" in output) == (0, False)


def test_a_rank_that_spins_printing_is_stalled():
    assert finish(job("rank_spins_printing"), "--kill", "--stall", 3)[0] == 124
