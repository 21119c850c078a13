"""Less evidence gives a vaguer answer than the whole bundle from `run`, never a different one.

Each finding must agree with one of the whole bundle's, in its ranks and in its cause.

Its ranks agree if it names
- the culprits, some of them, or nobody;
- both sides of a disagreement, with the culprits among them: every rank that it saw, a cycle, or
  two sides of which it says that nothing shows which is right;
- every rank, as having exited, if none is seen to wait for another;
- as absent, also ranks whose evidence is missing. That says only that they were not seen.

Its cause agrees if it is the same, or listed in VAGUER, or only says that a rank is absent.
No finding at all is vaguer too. But a job in trouble is healthy only if its culprits are missing
and nobody is seen to wait.
"""

import copy
import json
import subprocess

import deletions
import pytest
from cases import CASES, report

MISMATCH, SKIPPED, UNEVEN = "collective-mismatch", "skipped-collective", "uneven-steps"
CYCLE, EXITED = "order-cycle", "rank-exited"
# What is left of a cause when the fact that sets it apart is missing.
VAGUER = {
    # Without counts of steps, a step is a call like any other, and any call in a loop may be one.
    # Without the calls' lines, all that shows is that they differ, or wait for each other. A rank
    # that ran out of steps, or raised on what it was given, has also exited.
    UNEVEN: {SKIPPED, MISMATCH, EXITED},
    SKIPPED: {UNEVEN, MISMATCH, EXITED, CYCLE},
    # Only the shim sees DDP's buckets, its models and the calls' threads.
    "unused-parameters": {SKIPPED, UNEVEN, MISMATCH, EXITED},
    "interleaved-models": {SKIPPED, MISMATCH},
    "thread-race": {SKIPPED, MISMATCH},
    # Without its line, a constructor's call is an extra call.
    "group-creation-mismatch": {SKIPPED, EXITED},
    # Without the exception, a rank in its clean-up has only left its peers' path.
    EXITED: {SKIPPED, UNEVEN, MISMATCH},
    # Only the shim sees the fork, the error that CUDA returned, or whose store was reached.
    "fork-after-init": {"rank-blocked"},
    "device-error": {EXITED},
    "stale-process": {"rendezvous"},
    # Of a rank that is blocked before it joins, a log has only its peers' timeout at start-up.
    "rank-blocked": {"rendezvous"},
}
DISAGREEMENTS = {
    *(MISMATCH, SKIPPED, UNEVEN, "unused-parameters", "interleaved-models", "thread-race"),
    *(CYCLE, "group-creation-mismatch"),
}


def answer(finding):
    return finding["cause"], finding["culprit_ranks"]


def agrees(less, whole, seen, missing, says_tie=False):
    (cause, named), (real_cause, culprits) = less, whole
    if cause == "rank-absent" or (cause == "rendezvous" and set(named) & set(missing)):
        return set(named) <= {*culprits, *missing}
    has_all_sides = cause == CYCLE or says_tie or (cause in DISAGREEMENTS and set(named) == seen)
    is_tie = has_all_sides and set(named) >= set(culprits)
    causes = {real_cause, *VAGUER.get(real_cause, ())}
    return cause in causes and (set(named) <= set(culprits) or is_tie)


def diagnosis(path):
    result = report("--format", "json", path)
    assert result.stdout, result.stderr
    return json.loads(result.stdout)


def contradictions(path, whole, missing=()):
    found = diagnosis(path)
    seen = {one["rank"] for one in found["ranks"]} - set(missing)
    answers = [answer(one) for job in (whole, *whole["other_jobs"]) for one in job["findings"]]
    all_exited = None if found["waits"] else (EXITED, sorted(seen))
    wrong = []
    for finding in found["findings"]:
        less = answer(finding)
        says_tie = any("Nothing shows which side is right" in one for one in finding["evidence"])
        if less != all_exited and not any(
            agrees(less, one, seen, missing, says_tie) for one in answers
        ):
            wrong.append(less)
    shows_nothing = not found["waits"] and all(set(ranks) - seen for _, ranks in answers)
    if found["verdict"] == "healthy" and whole["verdict"] != "healthy" and not shows_nothing:
        wrong.append("healthy")
    return [f"{path}: {one}, where the whole bundle has {answers}" for one in wrong]


def unpack(archive, folder):
    folder.mkdir()
    subprocess.run(["tar", "-xf", archive, "-C", folder], check=True)
    return folder


def having(part):
    return pytest.mark.parametrize("name", [n for n, case in CASES.items() if part in case.parts()])


def check(problems):
    if problems:
        pytest.fail("\n".join(problems), pytrace=False)


@having("log")
def test_the_log(name):
    check(contradictions(CASES[name].file("log"), diagnosis(CASES[name].file("run"))))


@having("attach")
def test_attach_without_the_shim(name):
    check(contradictions(CASES[name].file("attach"), diagnosis(CASES[name].file("run"))))


@having("dumps")
def test_the_dumps_alone_with_the_log_and_with_one_lost(name, tmp_path):
    case, whole = CASES[name], diagnosis(CASES[name].file("run"))
    ranks = range(case.world_size)
    problems = []
    for lost in (None, *ranks):
        folder = unpack(case.file("dumps"), tmp_path / f"{name}.dumps_without_{lost}")
        (folder / f"comm_lib_trace_rank_{lost}").unlink(missing_ok=True)
        missing = [one for one in ranks if not (folder / f"comm_lib_trace_rank_{one}").exists()]
        if len(missing) < len(ranks):
            problems += contradictions(folder, whole, missing)
        if lost is None:
            folder = unpack(case.file("dumps"), tmp_path / f"{name}.dumps_with_log")
            (folder / "log.txt").write_bytes(case.file("log").read_bytes())
            problems += contradictions(folder, whole, missing)
    check(problems)


@having("run")
def test_the_bundle_with_a_part_deleted(name, tmp_path):
    whole = diagnosis(CASES[name].file("run"))
    [path] = unpack(CASES[name].file("run"), tmp_path / "whole").glob("snapshots/*.json")
    original = json.loads(path.read_text())
    # `run` ended a proven deadlock at once. Without the proof it would have waited for a stall.
    if whole["verdict"] == "deadlock":
        for snapshot in original["snapshots"]:
            snapshot["stall_after"] = 0.1

    def without(label, delete, *arguments, missing=()):
        document = copy.deepcopy(original)
        delete(document, *arguments)
        path = tmp_path / f"{name}.without_{label}.json"
        path.write_text(json.dumps(document, separators=(",", ":")))
        left = {one["pid"] for one in deletions.processes(document)}
        gone = [one["rank"] for one in whole["ranks"] if one["pid"] not in left]
        return contradictions(path, whole, [*missing, *gone])

    problems = []
    for delete in deletions.OF_ALL_RANKS:
        problems += without(delete.__name__, delete)
    for delete in deletions.OF_ONE_RANK:
        for one in whole["ranks"]:
            missing = [one["rank"]] if delete is deletions.ring else []
            label = f"{delete.__name__}_{one['rank']}"
            problems += without(label, delete, one["pid"], missing=missing)
    check(problems)


@pytest.mark.parametrize("delete", deletions.OF_ALL_RANKS)
def test_each_deletion_finds_its_part(delete, tmp_path):
    """So that a field's new name cannot leave a deletion with nothing to do."""
    [path] = unpack(CASES["uneven_steps"].file("run"), tmp_path / "whole").glob("snapshots/*.json")
    document = json.loads(path.read_text())
    delete(document)
    assert document != json.loads(path.read_text())


@pytest.mark.parametrize(
    "less, is_vaguer",
    [
        ((SKIPPED, [2]), True),
        ((MISMATCH, []), True),
        ((UNEVEN, [1, 2]), True),
        (("rank-absent", [0, 2]), True),
        ((UNEVEN, [1]), False),
        ((UNEVEN, [0, 2]), False),
        (("rank-absent", [1, 2]), False),
        (("rank-blocked", [2]), False),
        (("transport-stall", []), False),
    ],
)
def test_what_counts_as_vaguer(less, is_vaguer):
    assert agrees(less, (UNEVEN, [2]), seen={1, 2}, missing=[0]) == is_vaguer
