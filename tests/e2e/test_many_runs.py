"""`ddpdiag report` over the folders and JSON reports of several runs."""

import json
import shutil

import jsonschema
from harness import ROOT
from saved_jobs import DATA, diagnosis, report, root_cause, write_mismatch

RELEASE = DATA / "releases/954e22b"


def write_report(folder, day, cause, rank, **finding):
    """Of a job on eight hosts, made from what an earlier release saved."""
    saved = json.loads((RELEASE / "report.json").read_text())
    ranks = [{"rank": n, "host": f"gpu{(n + day) % 8}", "pid": 7} for n in range(8)]
    saved |= {"time": f"2027-02-{day:02}T10:00:00Z", "host": ranks[0]["host"]}
    saved |= {"ranks": ranks, "world_size": 8}
    saved["findings"][0] |= {"cause": cause, "culprit_ranks": [rank], **finding}
    saved["findings"][0]["hosts"] = [ranks[rank]["host"]]
    (folder / f"{-day % 7}.json").write_text(json.dumps(saved, sort_keys=day % 2 == 0))


def write_four_on_gpu5(folder, cause, **finding):
    for day in range(1, 5):
        write_report(folder, day, cause, 5 - day, **finding)


def test_reports_are_listed_in_order_and_a_recurring_host_is_named(tmp_path):
    write_four_on_gpu5(tmp_path, "rank-killed")
    write_report(tmp_path, 5, "uneven-steps", 7)
    (tmp_path / "cut.json").write_text('{"schema": 1, "verdict": "dead')
    result, found = report(tmp_path), diagnosis(tmp_path)
    lines = result.stdout.decode().splitlines()

    assert result.returncode == 1 and b"cut.json" in result.stderr
    assert "Host gpu5 recurs: it is blamed in 4 of 4" in lines[2]
    assert lines[-1].split()[:5] == ["2027-02-05", "10:00", "gpu5", "+7", "uneven-steps"]
    assert lines[-1].endswith("python3 fork_ranks.py --job 3 uneven_steps.py")
    assert [run["time"][8:10] for run in found["runs"]] == ["01", "02", "03", "04", "05"]
    assert [one["host"] for one in found["recurring"]] == ["gpu5"]
    assert root_cause(found) == ("uneven-steps", [7])
    jsonschema.validate(found, json.loads((ROOT / "docs/report.schema.json").read_text()))


def test_a_programs_fault_counts_against_no_host(tmp_path):
    write_four_on_gpu5(tmp_path, "uneven-steps")
    assert diagnosis(tmp_path)["recurring"] == []

    write_four_on_gpu5(tmp_path, "rank-blocked", origin="program")
    assert diagnosis(tmp_path)["recurring"] == []


def test_folders_are_listed_with_their_earlier_attempts_and_each_run_once(tmp_path):
    for sample, folder in [("rank_killed", "a"), ("uneven_steps", "a"), ("order_cycle", "b")]:
        report("--out", tmp_path / folder, RELEASE / f"{sample}.tar.zst")
    shutil.copytree(tmp_path / "b", tmp_path / "copy")
    runs = diagnosis(tmp_path, tmp_path / "a/report.json")["runs"]

    assert sorted(run["cause"] for run in runs) == ["order-cycle", "rank-killed", "uneven-steps"]
    assert "runs" not in diagnosis(tmp_path / "a")
    assert len(diagnosis(tmp_path / "a", tmp_path / "a/earlier")["runs"]) == 2


def test_the_folders_of_one_jobs_hosts_are_one_run(tmp_path):
    document = json.loads(write_mismatch(tmp_path / "job", 16).read_text())
    for snapshot in document["snapshots"]:
        part = json.dumps({**document, "snapshots": [snapshot]}).encode()
        report("--out", tmp_path / snapshot["host"], "-", input=part)
    parts = [tmp_path / "node0", tmp_path / "node1"]
    alone, listed = diagnosis(*parts), diagnosis(*parts, RELEASE / "rank_killed.tar.zst")

    assert "runs" not in alone and root_cause(alone)[1] == [15]
    assert len(listed["runs"]) == 2 and listed["runs"][0]["culprit_ranks"] == [15]


def test_users_text_stays_text(tmp_path):
    write_four_on_gpu5(tmp_path, "device-error", origin="machine", bad_hosts=["\x1b[2J##[x]\n"])
    text = report(tmp_path).stdout

    assert b"recurs" in text and b"\x1b" not in text and b"##[" not in text
