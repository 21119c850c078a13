"""`ddpdiag report` on dumps, logs and bundles as people have them, and on bad ones."""

import bz2
import gzip
import io
import json
import lzma
import os
import pickle
import random
import shutil
import subprocess
import tarfile

import pytest
from rings import read_rings
from saved_jobs import (
    DATA,
    LOGS,
    diagnosis,
    dump,
    lines_of,
    report,
    root_cause,
    write_dumps,
    write_mismatch,
)

LATE = ("rank-absent", [5])


@pytest.fixture
def dumps(tmp_path):
    return write_dumps(tmp_path / "dumps")


def tar_of(members):
    buffer = io.BytesIO()
    with tarfile.open(fileobj=buffer, mode="w") as archive:
        for name, content in members.items():
            member = tarfile.TarInfo(name)
            member.size = len(content)
            archive.addfile(member, io.BytesIO(content))
    return buffer.getvalue()


@pytest.mark.parametrize("protocol", [2, 3, 4, 5])
def test_the_late_rank_is_named_and_not_those_that_wait_behind_it(tmp_path, protocol):
    found = diagnosis(
        write_dumps(tmp_path, world=16, tensor_parallel=4, steps=600, protocol=protocol)
    )

    assert root_cause(found) == LATE
    assert ("model.py", 40) in lines_of(found)


@pytest.mark.parametrize("name", ["nccl_trace_rank_{}", "job7_rank{}_v2.pkl", "{}.pickle"])
def test_the_rank_is_found_in_the_name(tmp_path, name):
    assert root_cause(diagnosis(write_dumps(tmp_path, name=name))) == LATE


@pytest.mark.parametrize("kind", ["zip", "gztar", "xztar"])
def test_dumps_in_an_archive(dumps, tmp_path, kind):
    assert diagnosis(shutil.make_archive(tmp_path / "all", kind, dumps)) == diagnosis(dumps)


def test_one_folder_for_each_host(dumps):
    for rank in range(8):
        (dumps / f"node{rank // 4}").mkdir(exist_ok=True)
        (dumps / f"trace_{rank}").rename(dumps / f"node{rank // 4}/trace_{rank}")

    assert root_cause(diagnosis(dumps)) == LATE


@pytest.mark.parametrize("missing", [2, 5])
def test_a_missing_dump_is_named(dumps, missing):
    (dumps / f"trace_{missing}").unlink()
    found = diagnosis(dumps)

    assert f"no dump of rank {missing} among" in json.dumps(found)
    assert root_cause(found) == LATE


def test_calls_that_left_a_rank_s_buffer_are_not_held_against_it(tmp_path):
    for rank in range(4):
        content = dump(rank, 4, late=-1)
        for entry in content["entries"]:
            entry.update(state="completed", retired=True)
        if rank == 1:
            del content["entries"][:-1]
        (tmp_path / f"trace_{rank}").write_bytes(pickle.dumps(content))

    assert diagnosis(tmp_path)["findings"] == []


def test_two_jobs_in_one_folder_stay_apart(dumps):
    write_dumps(dumps, world=8, late=2, name="other_{}")
    result = report("--format", "json", dumps)
    found = json.loads(result.stdout)

    assert b"come from 2 jobs" in result.stderr
    assert sorted(root_cause(job)[1] for job in [found, *found["other_jobs"]]) == [[2], [5]]


def test_dumps_left_over_from_a_larger_job_are_not_mixed_in(tmp_path):
    write_dumps(write_dumps(tmp_path, world=8), world=4, late=1)
    found = diagnosis(tmp_path)

    ranks = sorted([at["rank"] for at in job["ranks"]] for job in [found, *found["other_jobs"]])
    assert ranks == [[0, 1, 2, 3], [4, 5, 6, 7]]


def repeated_entries():
    content = dump(0, 8, 5)
    content["entries"] = [
        {**content["entries"][0], "frames": [{"filename": "x" * 9999}] * 999}
    ] * 99
    return pickle.dumps(content)


BAD_FILES = {
    "is empty": lambda: b"",
    "pickle is cut short": lambda: pickle.dumps(dump(0, 8, 5))[:-40],
    "JSON is cut short": lambda: json.dumps(dump(0, 8, 5)).encode()[:-40],
    "is cut short or damaged": lambda: (DATA / "version-1.tar.zst").read_bytes()[:-200],
    "is no bundle": lambda: b"epoch 1, loss 2.3",
    "binary file is no log": lambda: b"\x7fELF\0\1\2 epoch 1, loss 2.3",
    "no Flight Recorder dump": lambda: pickle.dumps({"epoch": 3}),
    "calls Python code": lambda: pickle.dumps(print),
    "version 3.0": lambda: pickle.dumps({"version": "3.0", "entries": []}),
    "its name says rank 99": lambda: pickle.dumps(dump(0, 8, 5)),
    "format version 2": lambda: tar_of({"m": b'{"format":"ddpdiag-bundle","version":2}'}),
    "finished report": lambda: b'{"schema": 1, "verdict": "healthy"}',
    "nested more than 64": lambda: b'{"a":' + b"[" * 9999,
    "packed more than 3": lambda: tar_of({"a": tar_of({"b": tar_of({"c": tar_of({"d": b"x"})})})}),
    "unpacks to more": lambda: bz2.compress(b"a" * (10 << 20)) * 30,
    "unpacks to nothing": lambda: gzip.compress(b""),
    "expands to more": repeated_entries,
}


@pytest.mark.parametrize("cause", BAD_FILES)
def test_a_bad_file_is_named_with_its_cause_and_the_rest_is_analysed(dumps, cause):
    bad = dumps / "trace_99"
    bad.write_bytes(BAD_FILES[cause]())
    result = report("--format", "json", dumps)

    assert result.returncode == 1
    assert root_cause(json.loads(result.stdout)) == LATE
    assert any(str(bad) in line and cause in line for line in result.stderr.decode().splitlines())


@pytest.mark.parametrize("size", [1 << 16, 5 << 20])
def test_an_error_inside_a_binary_file_is_no_evidence_and_a_hole_makes_no_log_binary(size):
    error = b"\n[rank1]: Traceback (most recent call last):\n[rank1]: ValueError: bad batch\n"
    binary = report("-", input=b"weights" + error + random.Random(1).randbytes(size))

    assert (binary.returncode, binary.stdout) == (2, b"")
    assert b"binary file" in binary.stderr
    assert root_cause(diagnosis("-", input=bytes(size) + error)) == ("rank-exited", [1])


def test_nothing_to_read_is_an_error(tmp_path):
    os.mkfifo(tmp_path / "pipe")
    result = report(tmp_path, tmp_path / "absent")

    assert (result.returncode, result.stdout) == (2, b"")
    assert b"holds no file" in result.stderr
    assert b"absent: cannot open it: No such file" in result.stderr


def test_paths_in_an_archive_are_only_labels(dumps, tmp_path):
    members = {f"../up/{path.name}": path.read_bytes() for path in dumps.iterdir()}
    found = diagnosis("-", input=tar_of(members), cwd=dumps)

    assert root_cause(found) == LATE
    assert list(tmp_path.iterdir()) == [dumps]


EXPECTED = {
    "exception.log": ("rank-exited", [1]),
    "killed.log": ("rank-killed", [1]),
    "gloo-timeout.log": ("rank-absent", [1]),
    "watchdog-2.14.log": ("rank-absent", [1]),
    "nccl-debug.log": ("rank-absent", [3]),
    "ncclras.txt": ("rank-absent", [3]),
}


def each_line(change):
    return lambda log: b"".join(change(n, line) + b"\n" for n, line in enumerate(log.splitlines()))


DAMAGE = {
    "none": lambda log: log,
    "srun": each_line(lambda n, line: b" 0: " + line),
    "tee": each_line(lambda n, line: b"[default0]:" + line),
    "mpirun": each_line(lambda n, line: b"[1,0]<stderr>:" + line),
    "github": each_line(lambda n, line: b"test\tRun\t2026-12-25T07:00:00.%07dZ " % n + line),
    "ray": each_line(lambda n, line: b"\x1b[36m(Worker pid=7, ip=192.0.2.1)\x1b[0m " + line),
    "colour": each_line(lambda n, line: b"\x1b[1;31m" + line + b"\x1b[0m"),
    "progress": each_line(lambda n, line: b"\r 45%|\xe2\x96\x88 | 9/20 [00:03<00:04]\r" + line),
    "crlf": lambda log: log.replace(b"\n", b"\r\n"),
    "joined": lambda log: log.replace(b"\n[rank", b"[rank"),
    "utf-16": lambda log: log.decode().encode("utf-16"),
    "gzip": gzip.compress,
    "xz": lzma.compress,
}


@pytest.mark.parametrize("damage", DAMAGE)
@pytest.mark.parametrize("name", EXPECTED)
def test_logs_as_people_save_them(name, damage):
    found = diagnosis("-", input=DAMAGE[damage]((LOGS / name).read_bytes()))

    assert root_cause(found) == EXPECTED[name]
    assert found == diagnosis(LOGS / name)


def test_a_log_gives_the_line_and_the_exception():
    found = diagnosis(LOGS / "exception.log")

    assert ("train.py", 9) in lines_of(found)
    assert "a sample has no label" in json.dumps(found["findings"][0])
    assert ("train.py", 8) in lines_of(diagnosis(LOGS / "watchdog-2.14.log"))


def only_lines_with(name, part):
    return b"".join(line for line in (LOGS / name).read_bytes().splitlines(True) if part in line)


@pytest.mark.parametrize(
    "log",
    [
        only_lines_with("nccl-debug.log", b"Init"),
        only_lines_with("watchdog-2.14.log", b"[rank0]"),
        only_lines_with("gloo-timeout.log", b"[rank0]"),
        (LOGS / "watchdog-2.16.log").read_bytes(),
    ],
    ids=["start-up", "one rank's timeout", "one rank's traceback", "no call named"],
)
def test_thin_evidence_is_called_thin_and_accuses_no_rank_that_waited(log):
    found = diagnosis("-", input=log)

    assert found["verdict"] != "healthy"
    assert {finding["cause"] for finding in found["findings"]} <= {"rank-absent"}
    assert all(0 not in finding["culprit_ranks"] for finding in found["findings"])
    assert found["unknowns"]


def test_a_log_explains_the_rank_that_left_no_dump(dumps):
    (dumps / "trace_5").unlink()
    (dumps / "job.log").write_text(
        "  host : node2\n  rank : 5 (local_rank: 1)\n  exitcode : -9 (pid: 77)\n"
    )

    assert root_cause(diagnosis(dumps)) == ("rank-killed", [5])


def test_collect_output_may_be_labelled_repeated_and_mixed_with_a_banner(tmp_path):
    line = write_mismatch(tmp_path / "job.json", 16).read_bytes()
    found = diagnosis("-", input=b"Welcome!\r\n0: " + line + b"\r\n" + line)

    assert found == diagnosis(tmp_path / "job.json")
    assert root_cause(found)[1] == [15]


def test_a_snapshot_whose_count_contradicts_its_calls_is_still_analysed(tmp_path):
    text = write_mismatch(tmp_path / "job.json", 4).read_bytes()
    found = diagnosis("-", input=text.replace(b'count":50', b'count":9', 1))

    assert len(found["ranks"]) == 4


def test_a_bundle_of_format_version_1_still_opens():
    found = diagnosis(DATA / "version-1.tar.zst")

    assert found["verdict"] == "deadlock"
    assert root_cause(found) == ("uneven-steps", [3])


def test_a_json_report_of_the_first_release_is_read_whole():
    path = DATA / "report-schema-1.json"
    stored, found = json.loads(path.read_text()), diagnosis(path)

    assert root_cause(found) == ("collective-mismatch", [2])
    added = {"values": [], "origin": "unknown", "bad_hosts": []}  # That release had none.
    assert {name: found["findings"][0].pop(name) for name in added} == added
    assert {name: found[name] for name in stored} == stored
    assert b"collective-mismatch: rank 2" in report(path).stdout


def test_rings_of_version_1_still_open(tmp_path):
    """Three ranks made two all-reduces together, and rank 2 gave the third another size."""
    subprocess.run(["tar", "-xf", DATA / "rings-version-1.tar.zst", "-C", tmp_path], check=True)
    calls = {
        rank.groups[0].group_rank: [(call.count, call.state) for call in rank.groups[0].collectives]
        for rank in read_rings(tmp_path).values()
    }

    together = [(1, "finished")] * 2
    last_calls = [(1, "pending"), (1, "pending"), (2, "pending")]
    assert calls == {rank: [*together, last] for rank, last in enumerate(last_calls)}
    assert root_cause(diagnosis(tmp_path)) == ("collective-mismatch", [2])


def test_a_snapshot_with_sorted_keys_is_still_one(tmp_path):
    path = write_mismatch(tmp_path / "job.json", 4)
    text = json.dumps(json.loads(path.read_text()), sort_keys=True, indent=2)

    assert diagnosis("-", input=text.encode()) == diagnosis(path)
