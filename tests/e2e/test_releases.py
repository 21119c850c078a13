"""What earlier releases stored gives the answers that they gave. record.py makes the files."""

import json
import subprocess

import pytest
from saved_jobs import DATA, diagnosis, report, root_cause

RELEASES = DATA / "releases"
ANSWERS = {
    f"{path.parent.name}/{sample}": answer
    for path in sorted(RELEASES.glob("*/answers.json"))
    for sample, answer in json.loads(path.read_text()).items()
}


def answer_of(found):
    return [found["verdict"], [[one["cause"], one["culprit_ranks"]] for one in found["findings"]]]


@pytest.mark.parametrize("name", ANSWERS)
def test_a_bundle_gives_its_findings_also_when_it_is_saved_again(name, tmp_path):
    verdict, findings = ANSWERS[name]
    found = diagnosis("--out", tmp_path, RELEASES / f"{name}.tar.zst")

    is_unproven = verdict == "deadlock" and found["verdict"] == "stalled"
    assert answer_of(found) == ["stalled" if is_unproven else verdict, findings]
    assert diagnosis(tmp_path) == found


def test_every_bundle_has_an_answer():
    names = {f"{path.parent.name}/{path.name}" for path in RELEASES.glob("*/*.tar.zst")}
    assert names == {f"{name}.tar.zst" for name in ANSWERS} and len(names) >= 52


def test_a_proof_that_cannot_be_repeated_is_a_stall_and_says_so():
    result = report(RELEASES / "59fc1a2/spawn_cycle.tar.zst")

    assert result.returncode == 1
    assert b"STALLED" in result.stdout and b"An earlier ddpdiag" in result.stdout


@pytest.mark.parametrize("verdict", ["deadlock", "healthy"])
def test_the_verdict_that_a_bundle_states_decides_that(verdict, tmp_path):
    old = RELEASES / "59fc1a2/spawn_cycle.tar.zst"
    subprocess.run(["tar", "-xf", old, "-C", tmp_path], check=True)
    manifest = tmp_path / "manifest.json"
    manifest.write_text(manifest.read_text().replace("}", f',"verdict":"{verdict}"}}'))

    assert diagnosis(tmp_path)["verdict"] == {"deadlock": "stalled", "healthy": "healthy"}[verdict]


def test_rings_of_version_3_are_read_whole():
    result = report("--format", "json", RELEASES / "954e22b/rings.tzst")

    assert root_cause(json.loads(result.stdout)) == ("uneven-steps", [2])
    assert not result.stderr


def test_a_json_report_is_read_whole():
    path = RELEASES / "954e22b/report.json"
    stored, found = json.loads(path.read_text()), diagnosis(path)

    def holds(new, old):
        if isinstance(old, dict):
            return all(name in new and holds(new[name], old[name]) for name in old)
        if isinstance(old, list):
            return len(new) == len(old) and all(map(holds, new, old))
        return new == old

    assert root_cause(found) == ("uneven-steps", [2])
    assert holds(found, stored), found
