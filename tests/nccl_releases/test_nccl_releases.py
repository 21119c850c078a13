"""The releases of NCCL that users have, with `run` and with `attach` alone.

DDPDIAG_TEST_NCCL lists their libraries. `scripts/nccl-releases` installs them and runs this.
"""

import ctypes
import json
import os
import sys

import pytest
from harness import BUILD, DDPDIAG, Command
from rings import JOBS, Shimmed, finish, line_of, operations
from test_bare_nccl import PROGRAM, UNDER_MPI, attach, finding_with, job, lines, marked

ON_RELEASE = BUILD / "tests/device/releases/on-release"
ENGINE = JOBS / "unrecorded_engine.py"
FIRST_WITH_PLUGIN, FIRST_WITH_LIST = (2, 23), (2, 24)


class Release:
    def __init__(self, library):
        self.library, code = library, ctypes.c_int()
        ctypes.CDLL(library).ncclGetVersion(ctypes.byref(code))
        self.version = code.value // 10_000, code.value // 100 % 100

    def wrapper(self, ranks):
        return [ON_RELEASE, self.library, ranks]


RELEASES = [Release(library) for library in os.environ["DDPDIAG_TEST_NCCL"].split(":")]


@pytest.fixture(params=RELEASES, ids=lambda release: "{}.{}".format(*release.version))
def release(request):
    return request.param


def test_run_spares_an_engine_while_it_works_and_ends_it_when_it_hangs(release, tmp_path):
    run = [DDPDIAG, "run", "--stall", 4, "--kill", "--out", "out", "--"]
    engine = [sys.executable, ENGINE, "plain", 6]
    with Command([*release.wrapper(2), *run, *engine], tmp_path) as command:
        assert command.wait() == 124
        assert command.output().partition("STALLED")[0].count("has done its work") == 2
    finding = json.loads((tmp_path / "out/report.json").read_text())["findings"][0]
    print(json.dumps(finding, indent=1))
    assert 1 in finding["culprit_ranks"]
    if release.version >= FIRST_WITH_PLUGIN:
        assert finding["culprit_ranks"] == [1]
        assert {line_of(ENGINE, "away"), line_of(ENGINE, "sum")} <= {
            place["line"] for place in finding["locations"]
        }


def test_run_spares_an_engine_whose_calls_are_in_a_graph(release, tmp_path):
    run = [DDPDIAG, "run", "--stall", 4, "--kill", "--"]
    with Command([*release.wrapper(2), *run, sys.executable, ENGINE, "graph", 6], tmp_path) as one:
        assert one.wait() == 124
        assert one.output().partition("STALLED")[0].count("has done its work") == 2


def test_the_plugin_records_each_call(release, tmp_path):
    words = [*release.wrapper(3), sys.executable, JOBS / "ctypes_job.py", "calls"]
    groups = [
        one for rank in finish(Shimmed(words, tmp_path)).read().values() for one in rank.groups
    ]
    assert len(groups) == (3 if release.version >= FIRST_WITH_PLUGIN else 0)
    for group in groups:
        assert group.name == groups[0].name
        assert [call.kind for call in group.collectives] == [
            "all_reduce",
            "broadcast",
            "all_gather",
        ]
        assert operations(group.collectives)[0] == ("all_reduce", 8, "float32", -1, None)
        assert sorted((call.kind, call.peer) for call in group.transfers) == [
            *[("recv", (group.group_rank - 1) % 3)] * 2,
            *[("send", (group.group_rank + 1) % 3)] * 2,
        ]


def bare(release, folder, scenario):
    return job(folder, [*release.wrapper(4), "sh", "-c", UNDER_MPI, PROGRAM, scenario])


def test_attach_finds_nothing_in_a_job_that_moves(release, tmp_path):
    with bare(release, tmp_path, "trains") as pids:
        report = attach(pids[0], watch=3)
    assert report["findings"] == []
    assert report["verdict"] == ("healthy" if release.version >= FIRST_WITH_LIST else "unknown")


def test_attach_blames_only_the_rank_that_stays_away(release, tmp_path):
    with bare(release, tmp_path, "misses-later") as pids:
        if release.version < FIRST_WITH_LIST:
            report = attach(pids[0])
            assert (report["verdict"], report["findings"]) == ("unknown", [])
            assert "older than NCCL 2.24" in " ".join(report["unknowns"])
            return
        finding = finding_with(pids[0], "ranks 0-1, 3: ")
    assert (finding["cause"], finding["culprit_ranks"]) == ("rank-blocked", [2])
    assert marked("away", "wait") <= lines(finding)
