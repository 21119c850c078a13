"""The kernel's own cores: of every sample that hangs, of the watchdog, and of crashes."""

import json
import os
import shutil
import sys
from pathlib import Path

import pytest
from attaching import ddpdiag, rank_variables
from dumping import abort, allow_cores, require_plain_cores, take_core
from harness import ON_DEVICE, PYTHONS, Command, free_port, wait_until
from saved_jobs import diagnosis, report, root_cause
from test_cores import ALONE, core_of_sleeper, functions, main_thread, read
from test_samples import BACKENDS, device_for, forked

# Without `run` the others may fail or finish, or need what only a living host shows.
HANGS = [
    "uneven_steps",
    "slow_drift",
    "order_cycle",
    "thread_race",
    "group_creation_mismatch",
    "constructor_freeze",
    "fork_after_init",
    "rank_blocked",
    "rank_busy",
    "rank_stopped",
    "rendezvous",
    "two_masters",
    "transport_stall",
]
# On NCCL the first finishes with wrong data, and the second fails.
ONLY_ON_GLOO = ["thread_race", "fork_after_init"]
CASES = [
    (name, one) for name in HANGS for one in BACKENDS if one == "gloo" or name not in ONLY_ON_GLOO
]


@pytest.fixture(autouse=True)
def kernel_cores(tmp_path):
    require_plain_cores()
    yield
    shutil.rmtree(tmp_path)


def depth_of(pid):
    parent = int(Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()[1])
    return 1 + depth_of(parent) if parent else 0


def settled_hang(job):
    """What attach says twice running, since a slow start-up is a stall too."""
    said = []

    def repeats():
        assert job.process.poll() is None, "the job did not hang"
        found = json.loads(ddpdiag("attach", "--format", "json", job.pid).stdout or "{}")
        is_held = found.get("verdict") in ("deadlock", "stalled") and found["findings"]
        said.append(is_held and (root_cause(found), found["findings"][0]["locations"]))
        return said[-1] and said[-2:] == said[-1:] * 2 and found

    job.wait_for_output("is process")
    return wait_until(repeats, "the hang")


@pytest.mark.parametrize("name, backend", CASES)
def test_cores_and_attach_name_the_same_ranks(tmp_path, name, backend):
    with Command([*device_for(backend), *forked([name], "--backend", backend)], tmp_path) as job:
        attached = settled_hang(job)
        # Children first, since an orphan's core does not name its parent.
        cores = abort(job, sorted(set(job.pids()) - {job.pid}, key=depth_of, reverse=True))
    found = diagnosis(*cores)
    print("attach:", attached["verdict"], root_cause(attached), attached["findings"][0]["summary"])
    print(report(*cores).stdout.decode())

    assert found["verdict"] in ("deadlock", "stalled")
    assert root_cause(found)[1] == root_cause(attached)[1]
    # A core does not show that its process had been stopped.
    assert root_cause(found)[0] == root_cause(attached)[0] or name == "rank_stopped"


def test_the_cores_of_the_watchdog(tmp_path):
    for rank in "01":
        (tmp_path / rank).mkdir()
    script = Path(__file__).parent / "core_jobs/times_out.py"
    ranks = 'RANK=0 "$@" & RANK=1 "$@"; wait'
    env = {**rank_variables(0, free_port()), "TORCH_NCCL_WAIT_TIMEOUT_DUMP_MILSEC": "500"}
    words = [ON_DEVICE, "sh", "-c", ranks, "-", sys.executable, script]
    with Command(words, tmp_path, env, preexec_fn=allow_cores) as job:
        job.wait()
    cores = list(tmp_path.glob("?/core*"))
    text = report(*cores).stdout.decode()
    print(text, job.output()[-3000:])

    assert root_cause(diagnosis(*cores)) == ("order-cycle", [0, 1])
    assert "Ranks 0-1: The core was written on SIGABRT, from PyTorch's NCCL watchdog" in text


@pytest.mark.parametrize("python", PYTHONS)
def test_a_signal_handler_does_not_hide_where_a_thread_slept(tmp_path, python):
    snapshot = read(tmp_path, core_of_sleeper(tmp_path, python=(python, "-X", "faulthandler")))
    main = main_thread(snapshot)

    assert functions(main, "python") == ["rest", "<module>"]
    assert main["system_call"]["resource"] == "timer"
    assert "from outside" in snapshot["processes"][0]["gaps"][0]


@pytest.mark.parametrize("flags", [[], ["-X", "faulthandler"]])
@pytest.mark.parametrize("call, name", [("ctypes.string_at(0)", "SEGV"), ("os.abort()", "ABRT")])
def test_a_rank_that_crashed_is_the_fault_and_has_its_line(tmp_path, flags, call, name):
    (tmp_path / "train.py").write_text(f"import ctypes, os\n{call}\n")
    words = [sys.executable, *flags, "train.py"]
    with Command(words, tmp_path, ALONE, preexec_fn=allow_cores) as job:
        job.wait()
    found = diagnosis(take_core(tmp_path, "core"))

    assert (found["verdict"], root_cause(found)) == ("failed", ("rank-killed", [0]))
    assert found["findings"][0]["summary"] == f"rank 0 died of SIG{name} at train.py:2."


def test_a_core_that_is_cut_short_still_shows_where_its_threads_slept(tmp_path):
    core = core_of_sleeper(tmp_path)
    os.truncate(core, 1 << 20)
    snapshot = read(tmp_path, core)

    assert "is cut short" in str(snapshot["gaps"])
    assert main_thread(snapshot)["system_call"]["resource"] == "timer"
    assert "nanosleep" in functions(main_thread(snapshot), "native")[0]
