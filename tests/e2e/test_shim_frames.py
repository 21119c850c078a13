"""The shim reads the calling thread's Python frames, on each supported CPython."""

import subprocess
import sys
from pathlib import Path

import pytest
from harness import BUILD, PATIENCE, PYTHONS

PROGRAMS = BUILD / "tests/programs/own_frames"
CHECKS = Path(__file__).parent / "python_targets/own_frames.py"


def output_of(*command):
    return subprocess.check_output(command, text=True, timeout=PATIENCE)


@pytest.mark.parametrize("python", PYTHONS)
@pytest.mark.parametrize("check", ["stacks", "threads", "fork", "hashes", "local_variables"])
def test_the_shim_sees_what_the_interpreter_sees(python, check):
    assert output_of(python, CHECKS, PROGRAMS / "libown_frames.so", check) == ""


@pytest.mark.parametrize("python", PYTHONS)
def test_there_are_no_frames_after_finalization(python):
    output = output_of(python, CHECKS, PROGRAMS / "libown_frames.so", "finalizing")
    assert output == "hash at exit: 0\n"


def shared_libraries():
    query = (
        "from sysconfig import get_config_var as v; print(v('LIBDIR'), v('INSTSONAME'), sep='/')"
    )
    paths = {output_of(python, "-c", query).strip() for python in PYTHONS}
    return sorted(path for path in paths if ".so" in path and Path(path).exists())


def test_a_libpython_that_is_loaded_later_and_privately_is_found():
    libraries = shared_libraries()
    assert libraries, f"none of the Pythons has a shared library; see {sys.executable}"
    for library in libraries:
        assert output_of(PROGRAMS / "late_python", library) == "no frames:0\n<string>:3\n"
