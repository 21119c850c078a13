"""A report on Megatron-Core or on a notebook gives the stage, the module and the line."""

import json
import re
from pathlib import Path

import pytest
from saved_jobs import line_marked
from test_frameworks import JOBS, run

SKIPPED, BLOCKED = "skipped-collective", "rank-blocked"
MLP = "in decoder.layers.1.mlp"


def root_cause(folder, framework, case):
    status, report = run(folder, framework, case, *(["--stall", 30] if case == "blocked" else []))
    assert status == 124
    return report, report["findings"][0]


@pytest.mark.parametrize("framework", ["megatron", "notebook"])
def test_healthy(tmp_path, framework):
    status, report = run(tmp_path, framework, "healthy")
    assert (status, report["verdict"], report["findings"]) == (0, "healthy", [])


@pytest.mark.parametrize(
    ("case", "cause", "words"),
    [
        ("skip", SKIPPED, [f"[8, 2] x float32, {MLP}, microbatch 2"]),
        ("stale", SKIPPED, [f"{MLP}, microbatch 0", "`--stats-every 3`"]),
        ("blocked", BLOCKED, [f"{MLP} at with_megatron.py", "in microbatch 2", "step = 4"]),
        ("drift", SKIPPED, ["in another module than they wait in"]),
    ],
)
def test_megatron(tmp_path, case, cause, words):
    report, finding = root_cause(tmp_path, "megatron", case)

    assert (finding["cause"], finding["culprit_ranks"]) == (cause, [1])
    assert finding["summary"].startswith("rank 1 (pp=0 tp=1) ")
    assert [one["mesh"] for one in report["ranks"]] == [
        {"pp": stage, "tp": part} for stage in (0, 1) for part in (0, 1)
    ]
    lines = [(Path(one["file"]).name, one["line"]) for one in finding["locations"]]
    assert line_marked(JOBS / "with_megatron.py", case) in lines[:2]
    assert [part for part in words if part not in json.dumps(finding)] == []


@pytest.mark.parametrize(("case", "cause"), [("skip", SKIPPED), ("blocked", BLOCKED)])
def test_notebook(tmp_path, case, cause):
    _, finding = root_cause(tmp_path, "notebook", case)

    assert (finding["cause"], finding["culprit_ranks"]) == (cause, [1])
    marked = [one for one in finding["locations"][:2] if one["source"].endswith(f"# {case}")]
    assert [Path(one["file"]).name for one in marked] == ["In[2]"]
    assert "left the loop" not in finding["summary"]
    assert re.search(r"in layers\.2\.attention,? at In\[2\]:", json.dumps(finding))
