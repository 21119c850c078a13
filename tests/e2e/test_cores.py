"""`report` on cores: it says what `attach` would have, and keeps no more."""

import gzip
import json
import lzma
import os
import re
import shutil
import subprocess
import sys
from pathlib import Path
from types import SimpleNamespace

import pytest
from attaching import ddpdiag, is_held_by
from dumping import dump, gcore, made_up_core, state_of
from harness import Command, wait_until
from saved_jobs import diagnosis, report, root_cause
from test_report_inputs import tar_of

HERE = Path(__file__).parent
SECRETS = ["local-secret-hunter", "late-secret-hunter", "early-secret-hunter", "word-secret-hunter"]
ALONE = {"RANK": "0", "WORLD_SIZE": "1"}
LIBRARY = re.search(r"/\S*/libm[.-]\S*", Path("/proc/self/maps").read_text())[0]
SLEEPER = """
import ctypes, sys, time
def rest():
    print("ready", flush=True)
    time.sleep(1000)
libraries = [ctypes.CDLL(path) for path in sys.argv[1:]]
rest()
"""


def bundled(folder):
    words = ["tar", "-xOf", folder / "bundle.tar.zst", "--wildcards", "snapshots/*"]
    return subprocess.check_output(words, text=True)


def read(folder, *arguments):
    """The snapshot that `report` makes, with its threads' stacks in place."""
    shutil.rmtree(folder / "read", ignore_errors=True)
    result = report("--out", folder / "read", *arguments)
    assert result.returncode != 2, result.stderr
    document = json.loads(bundled(folder / "read"))
    [snapshot] = document["snapshots"]
    for process in snapshot["processes"]:
        for thread in process["threads"]:
            for kind in ("python", "native"):
                thread[kind] = document["stacks"][thread[kind]] if kind in thread else []
    return snapshot


def functions(thread, kind):
    return [frame["function"] for frame in thread[kind]]


def main_thread(snapshot):
    return snapshot["processes"][0]["threads"][0]


@pytest.fixture(scope="module")
def hang(tmp_path_factory):
    folder = tmp_path_factory.mktemp("hang")
    os.mkfifo(folder / "dead.fifo")
    script = f"{HERE / 'core_jobs/skips.py'} {folder / 'dead.fifo'}"
    words = [sys.executable, HERE / "fork_ranks.py", "--job", 3, script]
    words[-1] += f" --password {SECRETS[3]}"
    with Command(words, folder, {"API_KEY": SECRETS[2], "PLAIN": "nobodys-business"}) as job:
        job.wait_for_output("rank 2 is process")

        def attach():
            options = ["--format", "json", "--watch", 1.5, "--out", folder / "attached"]
            found = json.loads(ddpdiag("attach", *options, job.pid).stdout or "{}")
            return is_held_by("rank-blocked", found) and "dead.fifo" in str(found) and found

        attached = wait_until(attach, "the hang")
        cores = dump(job, [rank["pid"] for rank in attached["ranks"]])
    yield SimpleNamespace(folder=folder, attached=attached, cores=cores)
    shutil.rmtree(folder / "dumped")


def sleeper(folder, *libraries, python=(sys.executable,)):
    (folder / "sleeper.py").write_text(SLEEPER)
    return Command([*python, "sleeper.py", *libraries], folder, ALONE)


def asleep(job):
    job.wait_for_output("ready")
    wait_until(lambda: state_of(job.pid) == "S", "its sleep")
    return job


def core_of_sleeper(folder, *libraries, **options):
    with sleeper(folder, *libraries, **options) as job:
        return dump(asleep(job), [job.pid])[0]


def test_cores_give_the_finding_of_attach(hang):
    found = diagnosis(hang.folder / "dumped")

    assert (found["verdict"], root_cause(found)) == ("stalled", ("rank-blocked", [2]))
    for key in ("summary", "locations", "values", "fix"):
        assert found["findings"][0][key] == hang.attached["findings"][0][key]


def test_cores_hold_stacks_calls_and_the_owners_of_threads(hang, tmp_path):
    waiter = min(read(tmp_path, *hang.cores)["processes"], key=lambda process: process["pid"])
    main, *others = waiter["threads"]

    assert functions(main, "python")[0] == "all_reduce"
    assert any("c10d::" in name for name in functions(main, "native"))
    assert main["system_call"]["name"] == "futex"
    assert any("ProcessGroupGloo" in one.get("entry", {}).get("function", "") for one in others)
    assert waiter["trace"]["communicators"][0]["collective_count"] == 10


def test_their_bundle_is_small_and_keeps_no_more_than_one_from_attach(hang, tmp_path):
    first = diagnosis("--out", tmp_path, *hang.cores)
    ours, theirs = bundled(tmp_path), bundled(hang.folder / "attached")

    def variables(text):
        processes = json.loads(text)["snapshots"][0]["processes"]
        return {name for process in processes for name in process["environment"]}

    assert (tmp_path / "bundle.tar.zst").stat().st_size < 100_000
    assert diagnosis(tmp_path)["findings"] == first["findings"]
    assert "denied: " in ours and variables(ours) <= variables(theirs)
    written = ours + "".join(path.read_text() for path in tmp_path.glob("report.*"))
    assert [word for word in [*SECRETS, "nobodys-business"] if word in written] == []


def test_a_rank_without_a_core_is_not_explained_from_text_in_the_others(hang):
    found = diagnosis(*hang.cores[:2])

    assert root_cause(found) == ("rank-absent", [2])
    assert "ValueError" not in str(found)


def test_a_core_from_gdb(tmp_path):
    with sleeper(tmp_path) as job:
        [core] = gcore(asleep(job), [job.pid])
    snapshot = read(tmp_path, core)

    assert functions(main_thread(snapshot), "native")[-2:] == ["rest", "<module>"]
    assert "ending" not in snapshot["processes"][0]


def test_a_library_that_is_missing_or_another_build_is_named_and_the_rest_is_read(tmp_path):
    gone, changed = (shutil.copy(LIBRARY, tmp_path / name) for name in ("gone.so", "changed.so"))
    core = core_of_sleeper(tmp_path, gone, changed)
    assert "without" not in str(read(tmp_path, core)["gaps"])
    gone.unlink()
    contents = bytearray(changed.read_bytes())
    contents[contents.index(b"\3\0\0\0GNU\0") + 8] ^= 1
    changed.write_bytes(contents)
    snapshot = read(tmp_path, core)

    assert f"{gone} (it is missing)" in str(snapshot["gaps"])
    assert f"{changed} (it has another build id)" in str(snapshot["gaps"])
    assert functions(main_thread(snapshot), "python") == ["rest", "<module>"]


def test_the_files_of_a_job_may_lie_under_another_root(tmp_path):
    core = core_of_sleeper(tmp_path)
    (tmp_path / "empty").mkdir()
    (tmp_path / "whole").symlink_to("/")
    without = read(tmp_path, "--sysroot", tmp_path / "empty", core)
    moved = read(tmp_path, "--sysroot", tmp_path / "whole", core)

    assert not main_thread(without)["python"] and "it is missing" in str(without["gaps"])
    assert functions(main_thread(moved), "python") == ["rest", "<module>"]


def test_a_source_that_was_edited_since_is_not_quoted(tmp_path):
    core = core_of_sleeper(tmp_path)
    assert "time.sleep(1000)" in str(read(tmp_path, core)["sources"])
    os.utime(tmp_path / "sleeper.py", (0, core.stat().st_mtime + 60))

    assert "time.sleep(1000)" not in str(read(tmp_path, core))


def test_a_core_that_is_cut_short_gives_what_it_holds(tmp_path):
    whole = made_up_core()
    (tmp_path / "core").write_bytes(whole[:-100])
    assert root_cause(diagnosis(tmp_path / "core"))[0] == "rank-killed"
    (tmp_path / "core").write_bytes(whole[:-4000])
    snapshot = read(tmp_path, tmp_path / "core")

    assert f"it holds {len(whole) - 4000} of its {len(whole)} bytes" in str(snapshot["gaps"])
    assert (main_thread(snapshot)["tid"], snapshot["processes"][0]["ending"]["signal"]) == (
        4242,
        11,
    )


def packed_by(program):
    return lambda core: subprocess.check_output([program, "-c"], input=core)


PACKINGS = {
    "plain": bytes,
    "zst": packed_by("zstd"),
    "lz4": packed_by("lz4"),
    "xz": lzma.compress,
    "gz": gzip.compress,
    "tar": lambda core: tar_of({"core": core}),
}


@pytest.mark.parametrize("packing", PACKINGS)
def test_a_core_may_be_packed_or_piped_and_leaves_no_copy(tmp_path, packing):
    path = tmp_path / "core"
    path.write_bytes(PACKINGS[packing](made_up_core()))
    env = {"TMPDIR": str(tmp_path)}

    for found in (diagnosis(path, env=env), diagnosis("-", input=path.read_bytes(), env=env)):
        assert root_cause(found) == ("rank-killed", [1])
    assert list(tmp_path.iterdir()) == [path]


def test_ranks_with_one_pid_are_two_and_two_cores_of_one_process_are_one(tmp_path):
    (tmp_path / "first").write_bytes(made_up_core())
    (tmp_path / "copy").write_bytes(gzip.compress(made_up_core()))
    other = made_up_core(variables=["RANK=0", "WORLD_SIZE=2"])
    (tmp_path / "other").write_bytes(other.replace(b"     4242", b"other4242"))
    result = report("--format", "json", tmp_path)

    assert [rank["rank"] for rank in json.loads(result.stdout)["ranks"]] == [0, 1]
    assert result.stderr.count(b"second core of one process") == 1


@pytest.mark.parametrize(
    "core, cause",
    [
        (made_up_core()[:40], "it has no header"),
        (made_up_core()[:300], "it names no process or thread"),
        (made_up_core(files=1 << 60), "its list of files is too short"),
        (made_up_core(machine=21), "another architecture"),
    ],
    ids=["header", "notes", "files", "machine"],
)
def test_a_bad_core_is_refused_with_its_cause(core, cause):
    result = report("-", input=core)

    assert (result.returncode, result.stdout) == (2, b"")
    assert cause.encode() in result.stderr
