"""PyTorch's Flight Recorder is read from the memory of a job that hangs without the shim."""

import contextlib
import sys
import time
from importlib.metadata import version
from pathlib import Path

import pytest
from harness import ON_DEVICE, Command, wait_until
from python_reading import read

JOB = Path(__file__).parent / "python_targets/hung_job.py"


class Job:
    def __init__(self, command):
        self.command = command

    def pid(self, name):
        path = self.command.folder / f"{name}.pid"
        wait_until(lambda: path.exists() or self.command.process.poll() is not None, name)
        return int(path.read_text())

    def read_when(self, name, condition):
        pid = self.pid(name)
        return wait_until(lambda: condition(seen := read(pid)) and seen, f"{name} to get there")


@contextlib.contextmanager
def hung_job(folder, backend, warm_up, buffer_size):
    prefix = [ON_DEVICE] if backend == "nccl" else []
    arguments = [*prefix, sys.executable, JOB, backend, folder / "store", warm_up]
    with Command(arguments, folder, env={"TORCH_FR_BUFFER_SIZE": str(buffer_size)}) as command:
        yield Job(command)


def groups(seen):
    return {group["name"]: group for group in seen["trace"]["communicators"]}


def calls(seen, name):
    assert seen["gaps"] == []
    return groups(seen)[name]["collectives"]


def source_of(seen, call):
    """The line of the job that made the call."""
    frame = next(f for f in seen["trace"]["sites"][call["site"]] if f["file"] == str(JOB))
    return JOB.read_text().splitlines()[frame["line"] - 1]


def membership(seen):
    fields = ("backend", "is_world", "size", "group_rank", "members")
    return {name: tuple(group[f] for f in fields) for name, group in groups(seen).items()}


@pytest.mark.parametrize("backend", ["gloo", "nccl"])
def test_each_ranks_latest_calls_are_read_after_the_buffer_has_wrapped(backend, tmp_path):
    start = time.monotonic()
    with hung_job(tmp_path, backend, warm_up=50, buffer_size=20) as job:

        def waits_in(group, seq):
            def condition(seen):
                last = [(call["seq"], call["finished"]) for call in calls(seen, group)[-2:]]
                return last == [(seq - 1, True), (seq, False)]

            return condition

        first = job.read_when("rank0", waits_in("0", 54))
        second = job.read_when("rank1", waits_in("1", 2))
        third = read(job.pid("rank2"))

        assert first["torch_version"].partition("+")[0] == version("torch").partition("+")[0]
        assert membership(third) == {
            "0": (backend, True, 3, 2, []),
            "1": (backend, False, 2, 1, [1, 2]),
            "2": (backend, False, 2, 1, [0, 2]),
        }
        assert calls(third, "2") == []
        assert [seen["group_creations"] for seen in (first, second, third)] == [3, 3, 3]
        for seen in (first, second, third):
            assert [
                (call["seq"], call["kind"], call["count"])
                for call in calls(seen, "0")
                if 51 <= call["seq"] <= 53
            ] == [(51, "broadcast", 6), (52, "all_gather", 12), (53, "barrier", -1)]
        broadcast, last = calls(first, "0")[-4], calls(first, "0")[-1]
        assert broadcast["type"] == "int64"
        assert source_of(first, broadcast).endswith("# broadcast")
        assert source_of(first, last).endswith("# last of 0")
        assert source_of(second, calls(second, "1")[-1]).endswith("# last of 1")
        assert (last["kind"], last["thread"]) == ("barrier", job.pid("rank0"))
        assert start < last["time"] < time.monotonic()
        assert 0 <= first["idle"] < time.monotonic() - start
        if backend == "gloo":
            check_forked_children(job)


def check_forked_children(job):
    bystander = read(job.pid("bystander"))["trace"]
    assert (bystander["communicators"], bystander["inherited_use"]) == ([], None)
    intruder = job.read_when("intruder", lambda seen: seen["trace"]["inherited_use"])
    assert intruder["trace"]["communicators"] == []
    assert intruder["trace"]["inherited_use"]["function"] == "all_reduce"
    assert source_of(intruder, intruder["trace"]["inherited_use"]).endswith("# intruder")


def test_without_the_recorder_groups_are_still_known_and_a_gap_says_what_is_not(tmp_path):
    def in_all_reduce(seen):
        stack = next(iter(t["stack"] for t in seen["threads"].values() if t["stack"]), [])
        return stack and stack[0]["function"] == "all_reduce" and stack[0]

    with hung_job(tmp_path, "gloo", warm_up=0, buffer_size=0) as job:
        seen = job.read_when("rank1", in_all_reduce)
    assert in_all_reduce(seen)["locals"]["group_name"] == "1"
    assert not seen["trace"]["recorded"]
    assert membership(seen) == {"0": ("gloo", True, 3, 1, []), "1": ("gloo", False, 2, 0, [1, 2])}
    (gap,) = seen["gaps"]
    assert "Flight Recorder" in gap
