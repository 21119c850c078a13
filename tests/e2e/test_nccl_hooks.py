"""The NCCL and CUDA hooks, under a C++ program on the simulated device."""

import json
from collections import defaultdict

import pytest
from harness import DDPDIAG, ON_DEVICE, ROOT, Command
from rings import PROGRAMS, Shimmed, device_work, finish, line_of, operations

PROGRAM = PROGRAMS / "nccl_scenarios/nccl_scenarios"
SOURCE = ROOT / "tests/programs/nccl_scenarios/nccl_scenarios.cpp"


@pytest.fixture
def record(tmp_path):
    def ranks_of(scenario):
        ranks = list(finish(Shimmed([PROGRAM, scenario], tmp_path, device=True)).read().values())
        assert [rank.gaps for rank in ranks] == [[]] * len(ranks)
        return sorted(ranks, key=lambda rank: rank.groups[0].group_rank)

    return ranks_of


def communicators_by_count(ranks):
    """For each size of all-reduce: the communicators that carried it, as (rank, group rank)s."""
    found = defaultdict(lambda: defaultdict(list))
    for rank, process in enumerate(ranks):
        for group in process.groups:
            for call in group.collectives:
                assert (call.state, group.state) == ("finished", "ready")
                found[call.count][group.name, group.ordinal].append((rank, group.group_rank))
    identities = [identity for carriers in found.values() for identity in carriers]
    assert len(identities) == len(set(identities))
    return {count: list(carriers.values()) for count, carriers in found.items()}


def test_every_collective_is_recorded_once_and_an_empty_one_is_not(record):
    ranks = record("collectives")
    assert len(ranks) == 3
    for rank, process in enumerate(ranks):
        (world,) = process.groups
        assert (world.is_world, world.size, world.group_rank) == (True, 3, rank)
        assert (world.name, world.state) == (ranks[0].groups[0].name, "closed")
        assert process.trace["cuda_device"] == rank
        assert {call.state for call in world.collectives} == {"finished"}
        assert operations(world.collectives) == [
            ("all_reduce", 1, "int32", -1, "max"),
            ("broadcast", 2, "uint8", 1, None),
            ("broadcast", 3, "int64", 2, None),
            ("reduce", 4, "float64", 1, "product"),
            ("all_gather", 15, "float32", -1, None),
            ("reduce_scatter", 18, "float32", -1, "avg"),
            ("all_to_all", 21, "float32", -1, None),
            ("gather", 8, "float32", 2, None),
            ("scatter", 9, "float32", 2, None),
        ]


def test_the_calls_of_nested_groups_start_together(record):
    transfers = record("groups")[0].groups[0].transfers
    assert [(call.kind, call.peer) for call in transfers] == [("send", 1), ("recv", 2)] * 100
    assert {(call.ticket, call.state) for call in transfers} == {(1, "finished")}


def test_refused_calls_leave_the_ranks_aligned(record):
    ranks = record("refused")
    for process in ranks:
        assert [(call.seq, call.count) for call in process.groups[0].collectives] == [(1, 4)]
    error = ranks[1].trace["device_error"]
    assert (error["function"], error["message"]) == ("ncclGroupEnd", "invalid argument")


def test_splits_and_shrinks_are_matched_across_ranks(record):
    assert communicators_by_count(record("family")) == {
        1: [[(0, 1), (2, 0)]],
        2: [[(0, 0), (2, 1)]],
        3: [[(0, 0), (2, 1)]],
        4: [[(0, 0), (1, 1)], [(2, 0)]],
    }


def test_non_blocking_creations_are_followed(record):
    everyone = [[(0, 0), (1, 1), (2, 2)]]
    assert communicators_by_count(record("non-blocking")) == dict.fromkeys((1, 2, 3), everyone)


def test_one_process_holds_two_ends_and_sees_only_the_awaited_device_finish(record):
    (process,) = record("init-all")
    first, second = process.groups
    assert (first.name, first.ordinal) == (second.name, second.ordinal)
    ends = [(group.group_rank, group.collectives[0].state) for group in process.groups]
    assert ends == [(0, "pending"), (1, "finished")]


def test_an_event_finishes_the_graph_launches_before_it(record):
    calls = record("graph")[0].groups[0].collectives
    assert [(call.seq, call.state) for call in calls] == [
        (1, "finished"),
        (2, "finished"),
        (3, "pending"),
    ]


def test_an_abort_closes_the_communicator_and_finishes_nothing(record):
    process = record("abort-twice")[0]
    (world,) = process.groups
    assert world.state == "closed"
    assert [call.state for call in world.collectives] == ["finished", "pending"]
    assert "device_error" not in process.trace


@pytest.mark.parametrize("scenario", ["collectives", "groups", "refused", "family", "graph"])
def test_the_shim_adds_no_work_to_the_device(scenario, tmp_path):
    trace = {"SIMULATED_DEVICE_TRACE": "1"}
    plain = finish(Command([ON_DEVICE, PROGRAM, scenario], tmp_path, trace))
    shimmed = finish(Shimmed([PROGRAM, scenario], tmp_path, trace, device=True))
    expected = sorted(map(sorted, device_work(plain.output()).values()))
    assert any("cuLaunchKernelEx" in calls for calls in expected)
    assert sorted(map(sorted, device_work(shimmed.output()).values())) == expected


def test_a_hang_without_python_is_reported_at_its_own_line(tmp_path):
    command = [ON_DEVICE, DDPDIAG, "run", "--kill", "--out", "out", "--", PROGRAM, "hang"]
    with Command(command, tmp_path) as job:
        assert job.wait() == 124
        finding = json.loads((tmp_path / "out/report.json").read_text())["findings"][0]
        assert finding["culprit_ranks"] == [2]
        places = [(place["rank"], place["file"], place["line"]) for place in finding["locations"]]
        ends = [(rank, file.rsplit("/", 1)[-1], line) for rank, file, line in places]
        assert (2, SOURCE.name, line_of(SOURCE, "diverges")) in ends
