"""Modules' names and notebooks' cells are read from outside, on each supported CPython. With
PyTorch, so are the mesh and the shapes."""

import json
import sys
from pathlib import Path

import pytest
from attaching import collect, ddpdiag, rank_variables
from harness import DDPDIAG, PYTHONS, Command, free_port, wait_until

TARGET = Path(__file__).parent / "python_targets/in_a_module.py"
MESH_JOB = [sys.executable, TARGET.parents[1] / "fork_ranks.py", "--job", 4]
MESH_JOB += [TARGET.with_name("in_a_mesh.py")]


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


def report_of_run(folder):
    with Command([DDPDIAG, "run", "--kill", "--out", "out", "--", *MESH_JOB], folder) as job:
        assert job.wait() == 124
    return json.loads((folder / "out/report.json").read_text())


def report_of_attach(folder):
    with Command(MESH_JOB, folder) as job:
        job.wait_for_output("rank 3 is process")

        def deadlock():
            report = json.loads(ddpdiag("attach", "--format", "json", job.pid).stdout or "{}")
            return report if report.get("verdict") == "deadlock" else None

        return wait_until(deadlock, "the deadlock")


@pytest.mark.parametrize("report_of", [report_of_run, report_of_attach])
def test_a_row_has_coordinates_shape_module_and_library(report_of, tmp_path):
    report = report_of(tmp_path)

    places = [{"pp": stage, "tp": part} for stage in (0, 1) for part in (0, 1)]
    assert [rank["mesh"] for rank in report["ranks"]] == places
    rows = "\n".join(report["findings"][0]["evidence"])
    within = "x float32, in layers.1.attention (a checkpoint's recomputation)"
    assert f"rank 2 (pp=1 tp=0), with self.passes = 6: all_reduce, [3, 5, 7] {within}" in rows
    assert f"rank 3 (pp=1 tp=1), with self.passes = 6: all_gather, [4, 6] {within}" in rows
