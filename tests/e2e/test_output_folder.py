"""An output folder that also holds its owner's files, or that several jobs share."""

import json
import os
import shutil
import subprocess
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest
from harness import DDPDIAG, PATIENCE, wait_until
from running import (  # noqa: F401  The fixtures.
    DEADLOCK,
    HEALTHY,
    NEVER,
    SLOW,
    earlier,
    finish,
    in_own_folder,
    saved,
    start,
)
from saved_jobs import DATA, diagnosis, report, root_cause, write_dumps, write_mismatch

REPORTS = [f"report.{end}" for end in ("txt", "json", "html", "xml", "md", "perfetto.json")]
NAMES = ["bundle.tar.zst", *REPORTS]
OUT = Path("out")


def save_mismatch(world):
    """Its culprit is the last rank."""
    result = report("--out", OUT, write_mismatch(Path(f"job{world}.json"), world))
    assert result.returncode == 1, result.stderr


def culprits_kept():
    return sorted(root_cause(diagnosis(folder))[1][0] for folder in [OUT, *earlier()])


def test_the_owners_files_outlast_any_run():
    OUT.mkdir()
    names = [*NAMES, "long-wait.tar.zst", "earlier"]
    for name in names:
        (OUT / name).write_text(f"my {name}")
    _, output = finish(HEALTHY, "--out", OUT)
    finish(DEADLOCK, "--kill", "--out", OUT)
    finish(HEALTHY, "--out", OUT)
    finish(DEADLOCK, "--kill", "--out", OUT)

    for name in names:
        is_promised = name in ("report.json", "report.txt")
        place = name.replace(".", ".moved.") if is_promised else name
        assert (OUT / place).read_text() == f"my {name}"
    assert "out/report.moved.json" in output and "out/report.ddpdiag.xml" in output
    assert len(os.listdir(OUT)) == len(names) + len(NAMES) + 1
    assert diagnosis(OUT) == saved() and not report(OUT).stderr
    [first] = OUT.glob("earlier.ddpdiag/*")
    assert sorted(os.listdir(first)) == sorted(NAMES)


def test_what_a_job_adds_to_a_report_stays():
    for _ in range(3):
        finish(["sh", "-c", "echo accuracy | tee -a out/report.txt out/report.md"], "--out", OUT)

    texts = [path.read_bytes() for path in OUT.iterdir()]
    assert sum(text.count(b"accuracy\n") for text in texts) == 6


def test_links_and_folders_with_a_reports_name_stay():
    OUT.mkdir()
    Path("mine").write_text("mine")
    (OUT / "report.html").symlink_to("../mine")
    (OUT / "report.json").symlink_to("../mine")
    (OUT / "report.md").symlink_to("../nowhere")
    (OUT / "report.txt/notes").mkdir(parents=True)
    save_mismatch(3)
    save_mismatch(4)

    assert (OUT / "report.html").read_text() == (OUT / "report.moved.json").read_text() == "mine"
    assert (OUT / "report.md").is_symlink() and not Path("nowhere").exists()
    assert (OUT / "report.moved.txt/notes").exists()
    assert root_cause(saved())[1] == [3] and culprits_kept() == [2, 3]


def test_an_earlier_releases_report_is_set_aside_without_the_owners_file():
    OUT.mkdir()
    shutil.copy(DATA / "releases/954e22b/uneven_steps.tar.zst", OUT / "bundle.tar.zst")
    shutil.copy(DATA / "releases/954e22b/report.json", OUT)
    (OUT / "report.xml").write_text("<testsuite name='pytest'/>")
    save_mismatch(3)

    [kept] = earlier()
    assert kept.name.endswith("uneven-steps")
    assert sorted(os.listdir(kept)) == ["bundle.tar.zst", "report.json"]
    assert "pytest" in (OUT / "report.xml").read_text()


def test_metrics_replace_only_metrics():
    Path("losses.csv").write_text("1,2.5\n")
    os.mkfifo("pipe")
    Path("link").symlink_to("job.prom")
    outputs = [finish(HEALTHY, "--metrics", name)[1] for name in ("losses.csv", "pipe", "link")]

    assert ["stays as it is" in output for output in outputs] == [True, True, False]
    assert Path("losses.csv").read_text() == "1,2.5\n" and Path("pipe").is_fifo()
    assert Path("link").is_symlink() and "ddpdiag_verdict" in Path("job.prom").read_text()


@pytest.mark.parametrize("command", ["report", "attach"])
def test_files_are_saved_though_nobody_reads_the_output(command):
    reader, writer = os.pipe()
    os.close(reader)
    with start(SLOW, "--stall", NEVER, "--out", "watched") as job:
        wait_until(Path("watched/long-wait.tar.zst").exists, "the long wait")
        source = ["watched", "missing"] if command == "report" else [str(job.pid)]
        words = [DDPDIAG, command, "--out", OUT, *source]
        subprocess.run(words, stdout=writer, stderr=writer, timeout=PATIENCE)
    os.close(writer)

    assert sorted(os.listdir(OUT)) == sorted(NAMES)


def test_a_restart_loop_keeps_its_first_and_latest_reports_and_another_jobs():
    for world in range(3, 113):
        save_mismatch(world)
        if world == 55:
            report("--out", OUT, write_dumps(Path("dumps"), 200, late=199))
        if world == 57:
            [annotated] = [one for one in earlier() if root_cause(saved(one))[1] == [53]]
            (annotated / "notes.txt").touch()

    kept = sorted(
        root_cause(json.loads(path.read_text()))[1][0] for path in OUT.rglob("report.json")
    )
    assert kept == [*range(2, 52), *range(62, 112), 199]
    assert os.listdir(annotated) == ["notes.txt"]


def test_reports_that_are_saved_at_once_are_all_kept_whole():
    (OUT / ".ddpdiag.lock").mkdir(parents=True)  # As a writer that was killed leaves it.
    save_mismatch(3)
    with ThreadPoolExecutor(12) as pool:
        list(pool.map(save_mismatch, range(4, 28)))

    assert culprits_kept() == list(range(2, 27))
    assert all(saved(folder) == diagnosis(folder) for folder in [OUT, *earlier()])


def test_a_jobs_long_wait_outlasts_anothers_in_the_same_folder():
    def slow_job(name):
        os.mkdir(name)
        script = f'cd {name}; touch ready; until [ -e ../start ]; do sleep 0.1; done; exec "$@"'
        job = start(["sh", "-c", script, "-", *SLOW], "--stall", NEVER, "--out", OUT)
        wait_until(Path(name, "ready").exists, "its start")
        return job

    with slow_job("killed") as killed, slow_job("passes") as passes:
        Path("start").touch()
        wait_until(lambda: len(list(OUT.glob("long-wait*.zst"))) == 2, "both long waits")
        pids = set(killed.pids())
        killed.kill_all()
        Path("passes/go").touch()
        assert passes.wait() == 0

    [kept] = map(diagnosis, earlier())
    assert root_cause(kept)[1] == [1] and {rank["pid"] for rank in kept["ranks"]} <= pids
    assert diagnosis(OUT)["verdict"] == "healthy"
