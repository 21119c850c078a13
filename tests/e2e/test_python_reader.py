"""Python's state is read from outside the process, on each supported CPython."""

import contextlib
import json
import os
import subprocess
import sys
from pathlib import Path

import pytest
from harness import PATIENCE, PYTHONS, Command, wait_until
from python_reading import READ_PYTHON, read, read_all

PARKED = Path(__file__).parent / "python_targets/parked.py"
each_python = pytest.mark.parametrize("python", PYTHONS)


@contextlib.contextmanager
def parked(python, scene, folder):
    with Command([python, PARKED, scene], folder) as command:
        command.wait_for_output("READY")
        line = next(line for line in command.output().splitlines() if line.endswith("READY"))
        yield json.loads(line.removesuffix("READY"))


def read_at_rest(facts):
    """Reads once the threads have gone from recording their stacks to sleeping."""

    def asleep():
        tasks = Path(f"/proc/{facts['pid']}/task")
        threads = facts.get("stacks", [str(facts["pid"])])
        return all(
            "nanosleep" in (w := (tasks / t / "wchan").read_text()) or "poll" in w or "select" in w
            for t in threads
        )

    wait_until(asleep, "the threads to sleep")
    return read(facts["pid"])


def main_thread(facts):
    return read_at_rest(facts)["threads"][str(facts["pid"])]


@each_python
@pytest.mark.parametrize("scene", ["stacks", "forked"])
def test_stacks_equal_the_interpreters_own_traceback(python, scene, tmp_path):
    with parked(python, scene, tmp_path) as facts:
        seen = read_at_rest(facts)
    assert (seen["python_version"], seen["gaps"]) == (facts["version"], [])
    assert seen["stacks_read"]
    for tid, expected in facts["stacks"].items():
        stack = seen["threads"][tid]["stack"]
        assert [[frame["file"], frame["line"], frame["function"]] for frame in stack] == expected
        assert not seen["threads"][tid]["holds_gil"]
        assert seen["threads"][tid]["exception"] is None


@each_python
def test_threads_have_their_names_and_the_threads_that_they_wait_for(python, tmp_path):
    with parked(python, "joins", tmp_path) as facts:

        def joins():
            threads = read_at_rest(facts)["threads"]
            names = {int(tid): thread["python_name"] for tid, thread in threads.items()}
            waiting = [thread for thread in threads.values() if thread["joins"]]
            found = {thread["python_name"]: names[thread["joins"]] for thread in waiting}
            return len(found) == 2 and found

        assert wait_until(joins, "both waits") == {"": "saver", "waiter": "pool_0"}


@each_python
def test_only_listed_variables_are_read(python, tmp_path):
    with parked(python, "variables", tmp_path) as facts:
        seen = read_at_rest(facts)
    stack = seen["threads"][str(facts["pid"])]["stack"]
    assert {frame["function"]: frame["locals"] for frame in stack if frame["locals"]} == {
        "connect": {
            "host": "node",
            "port": "29500",
            "url": "tcp://node:1?rank=2",
            "ranks": "[0, 41]",
            "start_daemon": "False",
        },
        "<lambda>": {"step": "41"},
        "train": {"step": "41", "batch_idx": "0", "it": "True", "idx": "-1"},
        "<module>": {"epoch": "3"},
    }
    assert (seen["environment"]["RANK"], seen["environment"]["NCCL_DEBUG"]) == ("7", "INFO")
    assert "secret" not in json.dumps(seen)


@each_python
@pytest.mark.parametrize(
    ("scene", "kind", "message", "functions"),
    [
        ("exception", "ValueError", "bad bätch, 7", ["fail", "exception"]),
        ("unhandled", "KeyError", "gone", ["unhandled", "<module>"]),
    ],
)
def test_the_exception_in_flight_is_read(python, scene, kind, message, functions, tmp_path):
    with parked(python, scene, tmp_path) as facts:
        exception = main_thread(facts)["exception"]
    assert (exception["type"], exception["message"]) == (kind, message)
    assert [frame["function"] for frame in exception["raised_at"]] == functions
    assert f"raise {kind}" in PARKED.read_text().splitlines()[exception["raised_at"][0]["line"] - 1]


@each_python
def test_the_holder_of_the_gil_is_known(python, tmp_path):
    query = "import sys; print(getattr(sys, '_is_gil_enabled', lambda: True)())"
    has_gil = subprocess.check_output([python, "-c", query], text=True) == "True\n"
    with parked(python, "gil", tmp_path) as facts:
        assert main_thread(facts)["holds_gil"] == has_gil


@each_python
def test_a_running_thread_never_shows_a_stack_that_it_did_not_have(python, tmp_path):
    source = PARKED.read_text().splitlines()
    calls = {"left": "left()", "right": "next(values)", "announce": "announce()"}
    calls |= {"left_leaf": "left_leaf()", "right_leaf": "right_leaf()", "busy": "globals()"}
    with parked(python, "busy", tmp_path) as facts:
        pid = facts["pid"]

        def stacks(count):
            return [seen["threads"][str(pid)]["stack"] for seen in read_all([pid] * count)]

        wait_until(lambda: "announce" not in json.dumps(stacks(1)), "the loop")
        for stack in stacks(100):
            assert [frame["function"] for frame in stack[-2:]] == ["busy", "<module>"]
            for callee, caller in zip(stack, stack[1:]):
                assert calls[callee["function"]] in source[caller["line"] - 1], stack


def test_a_process_in_other_namespaces_is_read_through_its_own_root(tmp_path):
    """Its Python exists only in its mount namespace, and its threads have other ids there."""
    hidden = tmp_path / "hidden"
    hidden.mkdir()
    script = 'mount -t tmpfs none "$1" && cp "$2" "$1/python" && exec "$1/python" "$3" stacks'
    isolate = ["unshare", "--map-root-user", "--pid", "--fork", "--mount", "sh", "-c", script, "sh"]
    arguments = [*isolate, hidden, os.path.realpath(sys.executable), PARKED]
    with Command(arguments, tmp_path, env={"PYTHONHOME": sys.base_prefix}) as command:
        command.wait_for_output("READY")
        facts = json.loads(command.output().partition("READY")[0])
        (pid,) = set(command.pids()) - {command.pid}
        assert facts["pid"] == 1
        stacks = {}
        for status in Path(f"/proc/{pid}/task").glob("*/status"):
            # The thread that said READY is ending.
            with contextlib.suppress(FileNotFoundError, ProcessLookupError):
                outer, inner = status.read_text().partition("NSpid:")[2].split()[:2]
                if inner in facts["stacks"]:
                    stacks[outer] = facts["stacks"][inner]
        assert len(stacks) == len(facts["stacks"])
        seen = read_at_rest({"pid": pid, "stacks": stacks})
    for tid, expected in stacks.items():
        stack = seen["threads"][tid]["stack"]
        assert [frame["line"] for frame in stack] == [line for _, line, _ in expected]


def test_a_process_without_python_has_no_stacks_and_no_gap(tmp_path):
    with Command(["sleep", "1000"], tmp_path) as command:
        seen = read(command.pid)
    assert (seen["stacks_read"], seen["python_version"], seen["gaps"]) == (False, "", [])


def test_a_denied_read_says_why(tmp_path):
    undumpable = "import ctypes, time; ctypes.CDLL(None).prctl(4, 0); print('READY', flush=True)"
    with Command([sys.executable, "-c", undumpable + "; time.sleep(1000)"], tmp_path) as command:
        command.wait_for_output("READY")
        confine = ["setpriv", "--bounding-set=-sys_ptrace"] if os.geteuid() == 0 else []
        output = subprocess.check_output(
            [*confine, READ_PYTHON, str(command.pid)], timeout=PATIENCE
        )
    seen = json.loads(output)
    (gap,) = seen["gaps"]
    assert not seen["stacks_read"]
    assert gap.startswith(f"cannot read process {command.pid}: ")
    assert "SYS_PTRACE" in gap or "sudo" in gap
