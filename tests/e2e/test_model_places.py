"""Modules' names and notebooks' cells are read from outside, on each supported CPython."""

from pathlib import Path

import pytest
from attaching import collect, rank_variables
from harness import PYTHONS, Command, free_port, wait_until

TARGET = Path(__file__).parent / "python_targets/in_a_module.py"


@pytest.fixture(scope="module", params=PYTHONS)
def seen(request, tmp_path_factory):
    folder = tmp_path_factory.mktemp("parked")
    with Command([request.param, TARGET], folder, rank_variables(0, free_port())) as command:
        wait_until(lambda: command.output().count("parked") == 6, "the threads to park")
        snapshot = collect(command.pid)
    process = snapshot["processes"][command.pid]
    return snapshot, process, {one.get("python_name"): one for one in process["threads"]}


def test_a_module_is_named_from_the_model_that_holds_it(seen):
    _, _, threads = seen
    assert {name: one["model_place"] for name, one in threads.items() if "model_place" in one} == {
        "wrapped": {"module": "layers.5.attention", "module_class": "Attention"},
        "entered midway": {"module": "layers.2.attention", "module_class": "Attention"},
    }
    assert "unknown layout" in threads


def test_a_cell_has_its_number_its_text_and_its_values(seen):
    snapshot, process, threads = seen
    cell = "/nowhere/ipykernel_1/123.py/In[7]"
    assert threads["cell"]["python"][1]["file"] == cell
    assert threads["no cell"]["python"][1]["file"].endswith("456.py")
    assert "if every > 1:" in str(snapshot["sources"][cell])
    tested = [one["values"] for one in process["values"] if "every" in one["values"]]
    assert tested == [{"every": "3"}]
