"""The shim under unmodified PyTorch: on Gloo, and on NCCL over the simulated device.

DDPDIAG_TEST_CLASSIC_PYTHON may name a Python with a CUDA 13 PyTorch before 2.15. Every test then
runs again with it, and so with the classic NCCL process group.
"""

import json
import os
import re
import sys
from collections import Counter

import pytest
from harness import DDPDIAG, ON_DEVICE, Command, wait_until
from rings import JOBS, Shimmed, device_work, finish, line_of, operations

SCRIPT = JOBS / "torch_scenarios.py"
PYTHONS = {"default": sys.executable}
if classic := os.environ.get("DDPDIAG_TEST_CLASSIC_PYTHON"):
    PYTHONS["classic"] = classic

BACKENDS = ["gloo", "nccl"]
COMPARED = [f"{backend}:{name}" for backend in BACKENDS for name in ("training", "exceptions")]
OTHERS = """gloo:calls nccl:calls gloo:groups nccl:groups nccl:groups:eager nccl:splitting:eager
    gloo:forking nccl:graph"""
TRACE = {"SIMULATED_DEVICE_TRACE": "1"}


def written_by(job, scenario, rank):
    return json.loads((job.folder / f"{scenario}-{rank}.json").read_text())


def own_line(stack):
    return next(frame["line"] for frame in stack if frame["file"] == str(SCRIPT))


@pytest.fixture(scope="module", params=PYTHONS)
def python(request):
    return PYTHONS[request.param]


@pytest.fixture(scope="module")
def plain(python, tmp_path_factory):
    command = [ON_DEVICE, python, SCRIPT, *COMPARED]
    return finish(Command(command, tmp_path_factory.mktemp("plain"), TRACE))


@pytest.fixture(scope="module")
def shimmed(python, tmp_path_factory):
    """Runs every healthy scenario, and is ended once the last one is stuck."""
    command = [python, SCRIPT, *COMPARED, *OTHERS.split(), "nccl:stuck"]
    with Shimmed(command, tmp_path_factory.mktemp("shimmed"), TRACE, device=True) as job:
        job.wait_for_output("about to block")
        pid = written_by(job, "nccl:stuck", 0)["pid"]

        def blocked():
            processes = job.read()
            calls = processes[pid].groups[0].collectives
            in_cuda = any(wait["kind"] == "device" for wait in processes[pid].waits())
            return processes if len(calls) == 2 and in_cuda else None

        job.processes = wait_until(blocked, "the wait in item()")
    return job


@pytest.fixture
def rank_of(shimmed):
    def find(scenario, rank):
        process = shimmed.processes[written_by(shimmed, scenario, rank)["pid"]]
        assert process.gaps == []
        return process

    return find


def test_training_ends_with_the_same_bits(plain, shimmed):
    weights = {
        written_by(job, "gloo:training", rank)["result"]
        for job in (plain, shimmed)
        for rank in (0, 1)
    }
    assert len(weights) == 1


@pytest.mark.parametrize("backend", BACKENDS)
def test_exceptions_reach_python_unchanged(backend, plain, shimmed):
    expected = written_by(plain, f"{backend}:exceptions", 1)["result"]
    assert "root" in expected[0][1]
    assert written_by(shimmed, f"{backend}:exceptions", 1)["result"] == expected


def test_calls_that_gloo_refuses_take_no_number(rank_of):
    (world,) = rank_of("gloo:exceptions", 0).groups
    assert [(call.seq, call.kind) for call in world.collectives] == [(1, "all_reduce")]


def test_the_shim_adds_no_work_to_the_device(plain, shimmed):
    without, under = (
        Counter(device_work(job.output())[rank["pid"]])
        for job in (plain, shimmed)
        for rank in [written_by(job, "nccl:training", 1)]
    )
    assert without["cuLaunchKernelEx"] >= 5
    assert under == without


@pytest.mark.parametrize("backend", BACKENDS)
@pytest.mark.parametrize("rank", [0, 1])
def test_every_call_is_recorded(backend, rank, rank_of):
    (world,) = rank_of(f"{backend}:calls", rank).groups
    only_here = {
        "gloo": [("monitored_barrier", -1, None, -1, None)],
        "nccl": [
            ("reduce_scatter", 28, "float32", -1, "avg"),
            ("all_to_all", -1, "float32", -1, None),
        ],
    }
    assert operations(world.collectives) == [
        ("all_reduce", 3, "float32", -1, "sum"),
        ("all_reduce", 4, "int64", -1, "max"),
        ("broadcast", 5, "uint8", 1, None),
        ("reduce", 6, "float64", 1, "product"),
        ("all_gather", 14, "float32", -1, None),
        ("gather", 8, "float32", 1, None),
        ("scatter", 9, "float32", 1, None),
        ("all_to_all", 10, "float32", -1, None),
        ("all_to_all", -1, "float32", -1, None),
        ("all_gather", 22, "float32", -1, None),
        ("reduce_scatter", 24, "int32", -1, "min"),
        ("all_reduce", 13, "float32", -1, "sum"),
        ("barrier", -1, None, -1, None),
        *only_here[backend],
    ]
    assert operations(world.transfers) == [
        ("recv" if rank else "send", 16, "float32", 1 - rank, None),
        *[(kind, 17, "float32", 1 - rank, None) for kind in ("send", "recv")] * 50,
    ]
    assert {call.state for call in world.collectives + world.transfers} == {"finished"}
    assert own_line(world.collectives[0].stack) == line_of(SCRIPT, "first call")


@pytest.mark.parametrize("scenario", ["gloo:groups", "nccl:groups", "nccl:groups:eager"])
def test_groups_have_their_names_and_members(scenario, rank_of):
    groups = [group for group in rank_of(scenario, 1).groups if "/split" not in group.name]
    assert [
        (group.name, group.is_world, group.members, group.group_rank, group.collectives[0].count)
        for group in groups
    ] == [("0", True, [], 1, -1), ("1", False, [1], 0, 2), ("2", False, [0, 1], 1, 3)]
    assert {(group.backend, group.state) for group in groups} == {(scenario[:4], "closed")}


def test_split_and_shrunk_groups_have_their_members(rank_of):
    first, second = (
        [group for group in rank_of("nccl:splitting:eager", rank).groups if group.collectives]
        for rank in (0, 1)
    )
    assert [group.members for group in first] == [[0, 1], [0]]
    assert [group.members for group in second] == [[0, 1], [1], [1]]
    assert first[0].name == second[0].name
    assert second[2].name.endswith("/shrunk")


@pytest.mark.parametrize("backend", BACKENDS)
def test_gradients_have_their_step_and_the_line_of_backward(backend, rank_of):
    process = rank_of(f"{backend}:training", 1)
    (model,) = process.trace["models"]
    assert (model["steps"], model["skipped_backward"]["count"]) == (5, 0)
    assert own_line(process.stack(model["site"])) == line_of(SCRIPT, "model")
    buckets = [call for call in process.groups[0].collectives if call.kind == "all_reduce"]
    assert [(call.model, call.step) for call in buckets] == [(1, step) for step in range(1, 6)]
    assert {own_line(call.stack) for call in buckets} == {line_of(SCRIPT, "backward")}
    assert (process.thread_of(buckets[0]) != process.pid) == (backend == "nccl")


def test_a_forked_child_leaves_its_parents_ring_alone(shimmed, rank_of):
    parent = rank_of("gloo:forking", 0)
    assert [call.count for call in parent.groups[0].collectives] == [1, 2]
    assert "from the child" not in parent.stderr
    assert "inherited_use" not in parent.trace
    quiet, user = parent.trace["forks"]
    assert (user["live"], own_line(parent.stack(user["site"]))) == (
        ["Gloo"],
        line_of(SCRIPT, "fork"),
    )
    assert quiet["child_pid"] not in shimmed.processes
    child = shimmed.processes[user["child_pid"]]
    use = child.trace["inherited_use"]
    assert use["function"] == "all_reduce"
    assert own_line(child.stack(use["site"])) == line_of(SCRIPT, "inherited")


def test_captured_collectives_count_at_each_launch(rank_of):
    _, *replayed = rank_of("nccl:graph", 0).groups[0].collectives
    assert [call.kind for call in replayed] == ["all_reduce", "broadcast"] * 3
    assert [(call.seq, call.state) for call in replayed] == [(n, "finished") for n in range(2, 8)]
    assert own_line(replayed[4].stack) == line_of(SCRIPT, "captured")


def test_a_rank_in_item_waits_for_the_collective_that_holds_its_stream(rank_of):
    process = rank_of("nccl:stuck", 0)
    done, holding = process.groups[0].collectives
    assert (done.state, holding.state) == ("finished", "pending")
    assert [wait["calls"] for wait in process.waits()] == [[holding.order]]


def test_c10d_is_recorded_when_nccl_is_out_of_sight(python, tmp_path):
    """NCCL ahead of the shim gets its calls directly, as when it is linked statically."""
    nccl = re.search(r"[^:}]*/libnccl\.so\.2", ON_DEVICE.read_text())[0]
    job = Shimmed([python, SCRIPT, "nccl:training"], tmp_path, device=True, before_shim=[nccl])
    process = finish(job).read()[written_by(job, "nccl:training", 0)["pid"]]
    assert process.trace["nccl_calls"] == 0
    buckets = [call for call in process.groups[0].collectives if call.kind == "all_reduce"]
    assert [(call.step, call.state) for call in buckets] == [(n, "finished") for n in range(1, 6)]


def test_a_job_that_runs_on_is_reported_where_it_went_wrong(python, tmp_path):
    run = [ON_DEVICE, DDPDIAG, "run", "--kill", "--out", "out", "--"]
    with Command([*run, python, SCRIPT, "nccl:runs_ahead"], tmp_path) as job:
        assert job.wait() == 124
        assert job.output().count("reached step 100") == 2
        finding = json.loads((tmp_path / "out/report.json").read_text())["findings"][0]
        assert 1 in finding["culprit_ranks"]
        assert line_of(SCRIPT, "goes wrong") in [place["line"] for place in finding["locations"]]
        assert "#15" in job.output()
