"""doctor on this host, and on hosts that lack something."""

import os
import re
import shutil
import sys

from attaching import DENY_PTRACE, ddpdiag
from harness import DDPDIAG


def outcomes(result):
    return {subject: mark for mark, subject in re.findall(r"^(\w+) +(.+?)  ", result.stdout, re.M)}


def test_the_hooks_bind_in_the_pytorch_of_the_tests():
    found = outcomes(ddpdiag("doctor", "--python", sys.executable))
    for subject in ("run", "rings", "shim", "Python", "PyTorch", "store", "DDP", "gloo"):
        assert found[subject] == "ok"


def test_each_missing_part_is_named(tmp_path):
    (tmp_path / "torch.py").write_text("raise ImportError('no such luck')")
    result = ddpdiag(
        *("doctor", "--python", sys.executable),
        prefix=[DENY_PTRACE],
        program=shutil.copy(DDPDIAG, tmp_path),
        env={**os.environ, "PYTHONPATH": str(tmp_path), "DDPDIAG_TMPDIR": str(tmp_path / "none")},
    )
    found = outcomes(result)
    assert result.returncode == 1
    assert [found[subject] for subject in ("rings", "shim", "PyTorch")] == ["FAILED"] * 3
    assert found["run"] == "note"
    assert "no such luck" in result.stdout


def test_a_program_that_is_no_python_is_an_error():
    for program, sentence in (("/no/such", "cannot run /no/such"), ("true", "does not answer")):
        result = ddpdiag("doctor", "--python", program)
        assert (result.returncode, result.stdout) == (2, "")
        assert sentence in result.stderr
