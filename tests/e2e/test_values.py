"""The variables of conditions are read from outside the process, on each supported CPython."""

import contextlib
import json
import sys
from pathlib import Path

import pytest
from attaching import collect, rank_variables
from harness import PYTHONS, Command, free_port, wait_until

TARGET = Path(__file__).parent / "python_targets/conditions.py"
each_python = pytest.mark.parametrize("python", PYTHONS)


@contextlib.contextmanager
def parked(python, scene, folder, rank=0, threads=1):
    with Command([python, TARGET, scene], folder, rank_variables(rank, free_port())) as command:
        wait_until(lambda: command.output().count("parked") == threads, "the threads to park")
        yield command.pid


def values_of(process):
    conditions = process.get("values", [])
    return {name: value for one in conditions for name, value in one["values"].items()}


@each_python
def test_numbers_and_lengths_are_read_and_nothing_else(python, tmp_path):
    with parked(python, "kinds", tmp_path, threads=2) as pid:
        snapshot = collect(pid)

    assert values_of(snapshot["processes"][pid]) == {
        "scene": "not None",
        "argument": "1",
        "local": "-3",
        "ratio": "0.25",
        "flag": "True",
        "text": "not None",
        "shared": "11",
        "LIMIT": "12",
        "config.every": "7",
        "config.unset": "None",
        "spaces.inner.n": "2",
        "slotted.count": "4",
        "len(items)": "2",
        "len(queue)": "1",
        "len(seen)": "3",
        "len(turns)": "4",
        'options["k"]': "8",
        "options[1]": "9",
        "items[1]": "5",
        "tricky": "not None",  # Its length and its property would need a call.
        "tricky.plain": "5",
        "kept": "1",  # But not `stale`, which has changed since its test.
    }
    assert "hunter2" not in json.dumps(snapshot)


@each_python
def test_a_rank_that_has_left_the_function_is_read_through_the_calling_line(python, tmp_path):
    with parked(python, "2", tmp_path) as inside, parked(python, "3", tmp_path, 1) as left:
        processes = collect(inside, left)["processes"]

    alike = {"scene": "not None", "step": "2", "count": "0", "limit": "2", "LIMIT": "12"}
    assert values_of(processes[inside]) == {**alike, "self.config.every": "2"}
    assert values_of(processes[left]) == {**alike, "self.config.every": "3"}


def test_a_tensor_gives_its_shape_and_a_loader_its_length(tmp_path):
    with parked(sys.executable, "tensors", tmp_path) as pid:
        process = collect(pid)["processes"][pid]

    assert values_of(process) == {
        "scene": "not None",
        **{f"isinstance({name}, DataLoader)": "True" for name in ("loader", "shard", "whole")},
        "len(loader)": "4",
        "len(shard)": "2",
        "len(whole)": "10",
        "boxes.shape": "[0, 4]",
        "self.width": "3",
        "self.training": "True",
        "self.mask.shape": "[2, 3, 1, 1, 1, 2]",
    }
