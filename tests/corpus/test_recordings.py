"""The recordings are complete and small, and do not name the machine that made them."""

import re
import subprocess

import pytest
from cases import CASES, FILES, RECORDINGS

# isort: split
from neutral import HOST

# Where a machine keeps its users, checkouts and tools. What is under /opt and /srv is made up.
OWN_PATH = re.compile(
    rb"(?<![\w./-])/(?:(?:root|home|Users|work|workspace|mnt|media|build|var|usr/local)/"
    rb"|tmp/(?!torchelastic_|sample-cache-|pymp-|torchinductor_)"
    rb"|opt/(?!python|site-packages|device|ddpdiag)|srv/(?!job))[\w./-]*"
)
HOST_NAME = re.compile(rb'(?:"host":"|host +: )([^"\s]+)')
ADDRESS = re.compile(rb"(?<![\w.])\d{1,3}(?:\.\d{1,3}){3}(?![\w.])")
NEUTRAL_HOSTS = re.compile(rf"{HOST}|localhost|0\.0\.0\.0|127(\.\d+){{3}}".encode())


def leaks(content):
    hosts = {*HOST_NAME.findall(content), *ADDRESS.findall(content)}
    return {*OWN_PATH.findall(content), *(one for one in hosts if not NEUTRAL_HOSTS.fullmatch(one))}


@pytest.mark.parametrize("name", CASES)
def test_no_path_or_host_of_a_real_machine(name):
    for path in (RECORDINGS / name).iterdir():
        # The whole archive, with its members' names and owners. A plain file passes through.
        content = subprocess.run(["zstd", "-dcf", path], capture_output=True, check=True).stdout
        assert not leaks(content), path


@pytest.mark.parametrize(
    "text", [b'"/home/me/a.py"', b"\x8c\x0e/tmp/x/a.py", b'"host":"gpu7"', b"to 10.0.0.7:29500"]
)
def test_a_leak_would_be_seen(text):
    assert leaks(text)


def test_each_case_is_recorded_and_nothing_else():
    assert {path.name for path in RECORDINGS.iterdir()} == CASES.keys()
    for name, case in CASES.items():
        assert {"run", "log"} & {*case.ways} <= {*case.parts()}, name
        assert {path.name for path in (RECORDINGS / name).iterdir()} <= {
            *FILES.values(),
            "expected.txt",
        }


def test_the_corpus_is_small():
    """Each recording stays in the history."""
    assert sum(path.stat().st_size for path in RECORDINGS.glob("*/*")) < 3 << 20
