"""Slow jobs on Gloo, as `run`, `attach`, `top`, the metrics file and the reports show them."""

import json
import pickle
import re
import shlex
import subprocess
import sys
from itertools import permutations
from pathlib import Path

import jsonschema
import pytest
from browser import in_browser
from harness import DDPDIAG, PATIENCE, ROOT, Command, wait_until
from prometheus_client.parser import text_string_to_metric_families
from rings import line_of
from saved_jobs import dump
from saved_jobs import report as report_on

SCRIPT = Path(__file__).with_name("pace_jobs") / "slow.py"
SCHEMA = json.loads((ROOT / "docs/report.schema.json").read_text())
NOTICE = "the job is slower than it could be"


def ranks_of(name):
    return [sys.executable, SCRIPT.parents[1] / "fork_ranks.py", "--job", 3, f"'{SCRIPT}' {name}"]


def watched(name, folder):
    flags = ["--strict", "--out", "out", "--metrics", "job.prom"]
    return Command([DDPDIAG, "run", *flags, "--", *ranks_of(name)], folder)


def printed(*words):
    done = subprocess.run([DDPDIAG, *map(str, words)], capture_output=True, timeout=PATIENCE)
    assert done.returncode == 0, done
    return done.stdout.decode()


def metrics(folder):
    """By name, then by rank, cause or verdict."""
    path = folder / "job.prom"
    families = text_string_to_metric_families(path.read_text() if path.exists() else "")
    return {
        family.name: {
            one.labels.get("rank")
            or one.labels.get("cause")
            or one.labels.get("verdict"): one.value
            for one in family.samples
        }
        for family in families
    }


def stop(job):
    (job.folder / "stop").touch()
    assert job.wait() == 0
    report = json.loads((job.folder / "out/report.json").read_text())
    jsonschema.validate(report, SCHEMA)
    assert (report["verdict"], report["findings"]) == ("healthy", [])
    return report


def story(report):
    first = report["slowdowns"][0]
    return first["cause"], first["culprit_ranks"], first["locations"][0]["line"]


@pytest.fixture(scope="module")
def slow_run(tmp_path_factory):
    with watched("slow_storage", tmp_path_factory.mktemp("slow")) as job:
        job.wait_for_output(NOTICE)
        yield job


def test_metrics_follow_the_job(slow_run):
    def slow_ranks():
        """The file is older than the notice, and may be from before there were ranks."""
        return metrics(slow_run.folder).get("ddpdiag_rank_slow", {})

    wait_until(lambda: slow_ranks().get("1"), "the slow rank")
    seen = metrics(slow_run.folder)
    assert [name for name, value in seen["ddpdiag_verdict"].items() if value] == ["healthy"]
    assert seen["ddpdiag_rank_slow"] == {"0": 0, "1": 1, "2": 0}
    assert seen["ddpdiag_lost_ratio"]["slow-rank"] > 0.1
    lines = (slow_run.folder / "job.prom").read_text().splitlines()
    assert all('{job_name="job",job_id="' in line for line in lines if line[0] != "#")
    step = seen["ddpdiag_rank_step"]["0"]
    wait_until(lambda: metrics(slow_run.folder)["ddpdiag_rank_step"]["0"] > step, "a later step")


def test_top_once_gives_each_ranks_step(slow_run):
    frame = json.loads(printed("top", "--once", "--format", "json", slow_run.pid))
    assert [rank["rank"] for rank in frame["ranks"]] == [0, 1, 2]
    assert all(rank["step"] > 3 and rank["step_seconds"] > 0.1 for rank in frame["ranks"])


@pytest.mark.parametrize("key", ["q", "C-c"])
def test_top_fits_a_real_terminal_and_restores_it(slow_run, key, tmp_path):
    def tmux(*words):
        command = ["tmux", "-S", tmp_path / "tmux", "-f", "/dev/null", *map(str, words)]
        return subprocess.check_output(command, text=True, timeout=PATIENCE)

    def screen_with(text):
        return wait_until(lambda: text in (now := tmux("capture-pane", "-p")) and now, text)

    top = shlex.join([str(DDPDIAG), "top", str(slow_run.pid)])
    script = f"trap : INT; was=$(stty -g); echo before; {top}; s=$?; "
    script += '[ "$was" = "$(stty -g)" ] && echo "restored $s"; read -r'
    tmux("new-session", "-d", "-x", 130, "-y", 20, "bash", "-c", script)
    try:
        lines = screen_with("slow-rank:").splitlines()
        assert lines[0].startswith("HEALTHY, but slow (3 ranks")
        rows = [line.split()[0] for line in lines if re.match(r" +\d+ +\d+ ", line)]
        assert (rows[0], sorted(rows)) == ("1", ["0", "1", "2"])
        assert not [line for line in lines if re.search(r"waits in .*sleep\(", line)]
        tmux("resize-window", "-x", 40, "-y", 8)
        assert screen_with("... and 2 more ranks").startswith("HEALTHY")
        tmux("send-keys", key)
        assert "RANK" not in screen_with("restored 0")
        assert tmux("display-message", "-p", "#{alternate_on} #{cursor_flag}") == "0 1\n"
    finally:
        tmux("kill-server")


def test_run_says_it_once_and_its_files_keep_it(slow_run, tmp_path):
    report = stop(slow_run)
    assert story(report) == ("slow-rank", [1], line_of(SCRIPT, "slow_storage"))
    assert "waits for its DataLoader" in report["slowdowns"][0]["summary"]
    assert slow_run.output().count(NOTICE) == 1
    out = slow_run.folder / "out"
    assert (
        json.loads(printed("report", "--format", "json", out))["slowdowns"] == report["slowdowns"]
    )

    assert json.loads(printed("report", "--format", "json", out / "report.json")) == report

    events = json.loads(printed("report", "--format", "perfetto", out))["traceEvents"]
    calls = [event for event in events if event["name"] == "all_reduce"]
    lengths = [sum(call["dur"] for call in calls if call["pid"] == pid) for pid in (1, 2)]
    assert lengths[0] > lengths[1] > 0

    probe = """<script>document.body.textContent = JSON.stringify(
      [...document.querySelectorAll(".plot")].map(plot => [
        plot.querySelector("figcaption").innerText,
        [...plot.querySelectorAll(".series")].map(line => line.getBoundingClientRect().toJSON())]))
    </script>"""
    page = printed("report", "--format", "html", out).replace("Content-Security-Policy", "")
    assert 'class="verdict slow"' in page
    steps, lateness = json.loads(in_browser(page + probe, tmp_path))
    assert steps[0] == "Time of a step" and lateness[0].startswith("Lateness rank 1")
    assert all(line["width"] > 900 for line in steps[1] + lateness[1])
    assert min(lateness[1], key=lambda line: line["top"]) is lateness[1][-1]


@pytest.mark.parametrize(
    ("name", "cause", "culprits"),
    [
        ("slow_stage", "slow-rank", [1]),
        ("taking_turns", "uneven-work", []),
        ("slow_input", "input-bound", []),
    ],
)
def test_attach_finds_it_without_the_shim(name, cause, culprits, tmp_path):
    with Command(ranks_of(name), tmp_path) as job:
        wait_until((tmp_path / "under-way").exists, "the first steps")
        report = json.loads(printed("attach", "--watch", 6, "--format", "json", job.pid))
        assert story(report) == (cause, culprits, line_of(SCRIPT, name))
        # Gloo's recorder holds no send or recv, so nothing counts a pipeline's steps.
        if name == "taking_turns":
            assert report["ranks"][0]["step"] > 3


def test_a_pipelines_bubbles_are_no_slowdown(tmp_path):
    with watched("even_stages", tmp_path) as job:
        wait_until((tmp_path / "under-way").exists, "the first steps")
        assert "a step" in printed("attach", job.pid)
        assert stop(job)["slowdowns"] == []
        assert "ddpdiag" not in job.output()


def test_a_step_is_the_optimizers(tmp_path):
    with watched("microbatches", tmp_path) as job:
        assert [rank["step"] for rank in stop(job)["ranks"]] == [12, 12, 12]


@pytest.mark.parametrize("backend", ["gloo", "nccl"])
def test_no_slices_cross_in_the_perfetto_trace(backend, tmp_path):
    """The format's rule: slices of one track must nest. Here each call outlasts the next three."""
    for rank in range(2):
        data = dump(rank, 2, late=-1, steps=20, tensor_parallel=1)
        for entry in data["entries"]:
            entry["profiling_name"] = f"{backend}:all_reduce"
            entry["time_discovered_completed_ns"] = entry["time_created_ns"] + 7 * 10**6
            entry["duration_ms"] = 7.0 if backend == "nccl" else 0
        (tmp_path / f"trace_{rank}").write_bytes(pickle.dumps(data))
    events = json.loads(report_on("--format", "perfetto", tmp_path).stdout)["traceEvents"]
    slices = [(e["tid"], e["ts"], e["ts"] + e["dur"]) for e in events if e["ph"] == "X"]
    assert len(slices) == 80
    for (track, start, end), (other_track, inner_start, inner_end) in permutations(slices, 2):
        assert track != other_track or not start < inner_start < end < inner_end


def test_a_metrics_file_that_cannot_be_written_is_told_once(tmp_path):
    run = [DDPDIAG, "run", "--metrics", "missing/job.prom", "--", "sh", "-c", "sleep 1; exit 7"]
    with Command(run, tmp_path) as job:
        assert job.wait() == 7
        assert job.output().count("cannot write missing/job.prom") == 1
