"""A pytest suite that hangs under `ddpdiag run --kill-ranks`, with the line of docs/ci.md."""

import json
import re
import subprocess
import sys
from pathlib import Path

import junitparser
import pytest
from harness import DDPDIAG, ROOT, Command
from running import recipe
from saved_jobs import diagnosis, line_marked, lines_of, root_cause

SUITE = Path(__file__).parent / "report_jobs/suite.py"
SECRETS = {"HF_TOKEN": "value-of-a-variable", "NCCL_PLUGIN_KEY": "value-of-a-plugin-key"}


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    folder = tmp_path_factory.mktemp("ci")
    env = {"GITHUB_ACTIONS": "true", "GITHUB_WORKSPACE": str(ROOT), **SECRETS}
    env["GITHUB_STEP_SUMMARY"] = str(folder / "summary.md")
    [line] = re.findall(r"exec ddpdiag (.*) pytest (.*) tests/", recipe("ci.md", "runs-on"))
    suite = [sys.executable, "-m", "pytest", "-p", "no:cacheprovider", f"--basetemp={folder}/tmp"]
    suite += [*line[1].split(), "-o", "api_key=value-of-an-argument", "-o", "x=value-of-any", SUITE]
    with Command([DDPDIAG, *line[0].split(), *suite], folder, env) as command:
        command.wait()
        yield command


def test_the_report_names_the_test_the_rank_and_the_line(run):
    found = json.loads((run.folder / "hang/report.json").read_text())

    assert run.wait() == 1
    assert found["test"].endswith("suite.py::test_that_hangs")
    assert root_cause(found) == ("skipped-collective", [1])
    assert line_marked(SUITE, "the guilty line") in lines_of(found)
    assert diagnosis(run.folder / "hang") == found


@pytest.mark.parametrize("file", ["hang/report.xml", "pytest.xml"])
def test_junit_fails_that_test_alone(run, file):
    [suite] = junitparser.JUnitXml.fromfile(str(run.folder / file))

    outcomes = {case.name.split("::")[-1]: case.is_passed for case in suite}
    assert outcomes == {"test_before": True, "test_that_hangs": False, "test_after": True}
    assert (suite.tests, suite.failures) == (3, 1)


def test_github_gets_an_annotation_and_a_summary(run):
    _, line = line_marked(SUITE, "the guilty line")

    # The error is at the condition above the call, where the ranks parted.
    assert f"\n::error file={SUITE.relative_to(ROOT)},line={line - 1}," in run.output()
    assert f"\n::notice file={SUITE.relative_to(ROOT)},line={line}," in run.output()
    assert run.output().count("\n::error") == 1
    assert all(
        ",line=" in notice and "file=/" not in notice
        for notice in re.findall("^::notice.*", run.output(), re.M)
    )
    assert (run.folder / "summary.md").read_text().count("## ddpdiag: deadlock") == 1


def test_no_secret_is_kept(run):
    bundle = subprocess.check_output(["tar", "-xOf", run.folder / "hang/bundle.tar.zst"])
    reports = [*run.folder.glob("hang/report.*"), run.folder / "summary.md"]
    kept = bundle + b"".join(path.read_bytes() for path in reports)

    assert b"api_key=***" in bundle
    assert rb"download(token=\"***\")" in bundle
    assert b"value-of-" not in kept
    assert b"literal-" not in kept
