"""Whatever happens to the rings or to ddpdiag, the job runs on and computes the same result."""

import ctypes.util
import json
import os
import re
import stat
import subprocess
import sys
from pathlib import Path

import pytest
from attaching import ddpdiag
from harness import DDPDIAG, ON_DEVICE, PATIENCE, SHIM, Command, wait_until
from rings import JOBS, PROGRAMS, Shimmed, finish

TRAINING = [sys.executable, JOBS / "seeded_training.py"]
ROUGH_JOB = PROGRAMS / "rough_job/rough_job"
SCRIPTED_JOB = PROGRAMS / "scripted_job/scripted_job"
NOBODY = 65534


def weights_of(job):
    return re.findall(r"weights (\w+)", job.output())


@pytest.fixture(scope="module")
def weights(tmp_path_factory):
    found = weights_of(finish(Command(TRAINING, tmp_path_factory.mktemp("plain"))))
    assert len(found) == 2
    return found


@pytest.mark.parametrize(
    "trouble",
    [
        "mount -t tmpfs -o size=64k,mode=700 x rings",
        "mount -t tmpfs -o ro,mode=700 x rings",
        "rmdir rings",
    ],
    ids=["full", "read-only", "missing"],
)
def test_the_rings_file_system_fails(tmp_path, weights, trouble):
    script = f'{trouble} && "$@" && ! ls rings/*.ring'
    command = [
        "unshare",
        "--user",
        "--map-root-user",
        "--mount",
        "sh",
        "-c",
        script,
        "sh",
        *TRAINING,
    ]
    assert weights_of(finish(Shimmed(command, tmp_path))) == weights


@pytest.mark.parametrize("order", [1, -1], ids=["jemalloc first", "shim first"])
def test_beside_jemalloc(tmp_path, weights, order):
    jemalloc = ctypes.util.find_library("jemalloc")
    assert jemalloc, "libjemalloc2 is not installed"
    preload = ":".join([jemalloc, str(SHIM)][::order])
    job = finish(Shimmed(TRAINING, tmp_path, {"LD_PRELOAD": preload}))
    assert weights_of(job) == weights
    assert sum(len(rank.groups[0].collectives) > 40 for rank in job.read().values()) == 2


def test_ddpdiag_is_killed(tmp_path, weights):
    (tmp_path / "hold").touch()
    with Command([DDPDIAG, "run", "--", *TRAINING], tmp_path, {"DDPDIAG_TMPDIR": "."}) as job:
        job.wait_for_output("holding")
        job.process.kill()
        job.wait()
        (tmp_path / "hold").unlink()
        wait_until(lambda: not job.pids(), "the job to end")
        assert weights_of(job) == weights


@pytest.mark.parametrize("action, rounds", [("fork", 1), ("close", 1), ("exec", 20), ("exit", 50)])
def test_a_rough_job(tmp_path, action, rounds):
    expected = subprocess.check_output([ROUGH_JOB, action], cwd=tmp_path, text=True)
    for _ in range(rounds):
        job = finish(Shimmed([ROUGH_JOB, action], tmp_path))
        assert job.output() == expected
        assert f"{job.pid}.ring" in job.files()
        for ring in job.rings.iterdir():
            ring.unlink()


class TestRingsOfAKilledRun:
    @pytest.fixture
    def job(self, tmp_path):
        self.env = {**os.environ, "DDPDIAG_TMPDIR": str(tmp_path), "GITHUB_ACTIONS": "false"}
        command = [ON_DEVICE, DDPDIAG, "run", "--", SCRIPTED_JOB, "aab", "aaa", "aaa"]
        with Command(command, tmp_path, self.env) as job:
            job.wait_for_output("DEADLOCK")
            job.process.kill()
            job.wait()
            self.pid = json.loads((tmp_path / "ddpdiag-out/report.json").read_text())["ranks"][0][
                "pid"
            ]
            (self.folder,) = tmp_path.glob("ddpdiag-rings-*")
            yield job

    def attach(self, *words):
        # With no PID it would look at every job of this machine.
        alone = ["unshare", "--user", "--map-current-user", "--pid", "--fork", "--mount-proc"]
        return ddpdiag("attach", *words, env=self.env, prefix=() if words else alone).stdout

    def end(self, job):
        job.kill_all()
        wait_until(
            lambda: not any(Path(f"/proc/{ring.stem}").exists() for ring in self.folder.iterdir()),
            "the end",
        )

    def test_attach_finds_them_while_the_job_lives_and_after(self, job):
        alive = json.loads(self.attach("--format", "json", self.pid))
        self.end(job)
        dead = json.loads(self.attach("--format", "json", self.pid))

        assert f"ddpdiag attach {self.pid}" in self.attach()
        for report in (alive, dead):
            assert report["findings"][0]["culprit_ranks"] == [0]
            assert {rank["trace"] for rank in report["ranks"]} == {"shim"}

    def test_they_are_removed_a_day_later_once_the_job_has_ended(self, job):
        os.utime(self.folder, (0, 0))
        ddpdiag("run", "--", "true", env=self.env)
        assert self.folder.exists()
        self.end(job)
        ddpdiag("run", "--", "true", env=self.env)
        assert not self.folder.exists()


class TestOtherUsers:
    def test_they_can_neither_read_a_ring_nor_plant_one(self, tmp_path):
        script = f'umask 0; "{ROUGH_JOB}" none && stat -c "%a" "$DDPDIAG_RINGS" "$DDPDIAG_RINGS"/*'
        result = ddpdiag("run", "--", "sh", "-c", script, cwd=tmp_path, umask=0)
        assert result.stdout.split()[1:] == ["700", "600"]

    @pytest.mark.parametrize("trap", ["open to all", "a link", "theirs"])
    def test_a_folder_that_they_could_control_is_not_used(self, tmp_path, trap):
        folder, target = tmp_path / "rings", tmp_path / "target"
        target.mkdir(mode=0o700)
        if trap == "a link":
            folder.symlink_to(target)
        else:
            target = target.rename(folder)
            folder.chmod(0o777 if trap == "open to all" else 0o755)
        if trap == "theirs":
            as_root = Path(__file__).with_name("as-root")
            subprocess.run([as_root, "chown", str(NOBODY), folder], check=True, timeout=PATIENCE)
        finish(Shimmed([ROUGH_JOB, "none"], tmp_path))
        assert list(target.iterdir()) == []

    @pytest.mark.parametrize("link", ["ln -s ../precious", "ln precious"])
    def test_a_link_in_a_rings_place_is_not_written_through(self, tmp_path, link):
        (tmp_path / "precious").write_text("kept")
        job = finish(
            Shimmed(["sh", "-c", f'{link} rings/$$.ring && exec "$0" none', ROUGH_JOB], tmp_path)
        )
        assert (tmp_path / "precious").read_text() == "kept"
        assert stat.S_ISREG((job.rings / f"{job.pid}.ring").lstat().st_mode)
