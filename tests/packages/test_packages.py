"""Each package is installed as a new user would, outside the checkout and on a path with spaces,
and diagnoses a sample. scripts/packages runs this."""

import json
import os
import shutil
import subprocess
import sys

import pytest
from dumping import gcore
from harness import BUILD, ON_DEVICE, ROOT, SAMPLES, Command, free_port, wait_until

AS_ROOT = ROOT / "tests/e2e/as-root"
# Nothing of the machine's CUDA Toolkit, if it has one, is to be used.
NO_TOOLKIT = "-DCMAKE_IGNORE_PATH=/usr/local/cuda/include"


INSTALL_DEB = """
mkdir layers && mount -t tmpfs tmpfs layers && cd layers
for top in usr var; do
  mkdir -p $top/upper $top/work
  mount -t overlay overlay -o lowerdir=/$top,upperdir=$top/upper,workdir=$top/work /$top
done
dpkg --install "$0"
ddpdiag run -- sh -c 'test "$LD_PRELOAD" = /usr/lib/ddpdiag/libddpdiag.so'
"""


def call(*command, **options):
    return subprocess.check_output([*map(str, command)], text=True, **options)


@pytest.fixture
def prefix(tmp_path):
    return tmp_path / "my tools"


def pip_install(prefix, *arguments, **options):
    call(sys.executable, "-m", "venv", prefix)
    call(prefix / "bin/python", "-m", "pip", "install", *arguments, **options)


def use(prefix, folder):
    program = prefix / "bin/ddpdiag"
    shim = prefix / "lib/ddpdiag/libddpdiag.so"
    doctor = call(program, "doctor", "--python", sys.executable, cwd=folder)
    assert str(shim.resolve()) in doctor
    assert "ok      NCCL API" in doctor and "ok      CUDA API" in doctor
    for path in (
        "man/man1/ddpdiag-run.1",
        "bash-completion/completions/ddpdiag",
        "zsh/site-functions/_ddpdiag",
        "doc/ddpdiag/NOTICES.md",
    ):
        assert (prefix / "share" / path).exists()

    for name in ("common.py", "uneven_steps.py"):
        shutil.copy(SAMPLES / name, folder)
    torchrun = [sys.executable, "-m", "torch.distributed.run", "--master-port", free_port()]
    job = [*torchrun, "--nproc-per-node", 2, "uneven_steps.py"]
    with Command([program, "run", "--kill", "--out", "out", "--", *job], folder) as run:
        assert run.wait() == 124

    def blame(command, *arguments):
        """The report, if it has the right cause and rank."""
        words = [program, command, "--format", "json", *map(str, arguments)]
        report = json.loads(subprocess.run(words, cwd=folder, capture_output=True).stdout or "{}")
        found = [(one["cause"], one["culprit_ranks"]) for one in report.get("findings", [])]
        return found == [("uneven-steps", [1])] and report

    assert blame("report", "out")
    with Command(job, folder) as bare:
        attached = wait_until(lambda: blame("attach", bare.pid), "the hang")
        cores = gcore(bare, [rank["pid"] for rank in attached["ranks"]])
    assert blame("report", *cores)
    for core in cores:
        core.unlink()

    # Only the plugin sees this job's calls.
    job = [sys.executable, ROOT / "tests/e2e/hook_jobs/ctypes_job.py", "skips_first"]
    with Command([ON_DEVICE, program, "run", "--stall", 2, "--", *job], folder) as run:
        run.wait_for_output("rank-blocked")
        for words in (["attach", "--watch", 1], ["top"]):
            asked = [program, *map(str, words), "--format", "json", str(run.pid)]
            report = json.loads(subprocess.run(asked, capture_output=True).stdout)
            assert [rank["nccl_calls"] for rank in report["ranks"]] == [1, 0, 1]


def test_wheel(prefix, tmp_path):
    wheel = call(ROOT / "scripts/wheel").splitlines()[-1]
    pip_install(prefix, "--no-index", wheel)
    use(prefix, tmp_path)

    # It needs only glibc of the system.
    for line in call("ldd", prefix / "bin/ddpdiag").splitlines():
        name = line.split()[0].rpartition("/")[2].partition(".so")[0]
        system = (
            name in ("libc", "libm", "libdl", "librt", "libpthread", "libgcc_s") or "linux" in name
        )
        assert system or str(prefix) in line


def test_pip_from_git(prefix, tmp_path):
    """Of the last commit. With the usual build's flags and depth, ccache has most of it."""
    settings = ["-Cbuild-dir=build/pip", "-Ccmake.define.DDPDIAG_WERROR=ON"]
    pip_install(
        prefix,
        *settings,
        f"git+{ROOT.as_uri()}",
        env={**os.environ, "CXX": "c++", "CMAKE_ARGS": NO_TOOLKIT},
    )
    use(prefix, tmp_path)


def test_cmake_install(prefix, tmp_path):
    call("cmake", "--install", BUILD, "--prefix", tmp_path / "first place")
    use((tmp_path / "first place").rename(prefix), tmp_path)


def test_deb(prefix, tmp_path):
    call("cpack", "--config", BUILD / "CPackConfig.cmake", "-B", tmp_path)
    (package,) = tmp_path.glob("ddpdiag_*.deb")
    assert "libdw1" in call("dpkg-deb", "--field", package, "Depends")
    call("dpkg-deb", "--extract", package, prefix)
    use(prefix / "usr", tmp_path)

    # dpkg checks the dependencies, and installs into a view of the system that ends with the test.
    call(AS_ROOT, "unshare", "--mount", "sh", "-ec", INSTALL_DEB, package, cwd=tmp_path)
