"""`run` left in charge of a job: it tells someone, has the job restarted, and loses no evidence."""

import http.server
import json
import os
import random
import re
import shutil
import signal
import subprocess
import sys
import tarfile
import threading
import time
from pathlib import Path

import pytest
from attaching import ddpdiag
from harness import ON_DEVICE, ROOT, wait_until
from running import (
    DEADLOCK,
    HEALTHY,
    NEVER,
    SCRIPTED_JOB,
    SLOW,
    default_signals,  # noqa: F401
    earlier,
    finish,
    in_own_folder,  # noqa: F401
    quoted,
    recipe,
    restarting_torchrun,
    saved,
    start,
    verdict_and_causes,
)
from saved_jobs import diagnosis, report, root_cause, write_mismatch

MISMATCH = ("collective-mismatch", [2])
BLOCKED = ("rank-blocked", [1])
RECORD_HANG = 'echo "$DDPDIAG_VERDICT" >>hooked'


class TestOnHang:
    def test_it_gets_the_facts_while_the_ranks_live(self):
        hook = """env >env; cp "$DDPDIAG_REPORT" seen; echo said; ps -e -o pid= >alive"""
        with start(DEADLOCK, "--kill", "--on-hang", hook, stdout=subprocess.PIPE) as job:
            assert job.wait() == 124
            assert "said" in job.output() and job.process.stdout.read() == b""
        facts = dict(re.findall(r"^DDPDIAG_(\w+)=(.*)", Path("env").read_text(), re.M))
        seen = json.loads(Path("seen").read_text())

        assert facts["REPORT"] == str(Path("ddpdiag-out/report.json").resolve())
        assert (facts["VERDICT"], facts["CAUSE"]) == ("deadlock", "collective-mismatch")
        assert (facts["CULPRIT_RANKS"], facts["CULPRIT_HOSTS"]) == ("2", os.uname().nodename)
        assert (facts["ORIGIN"], facts["BAD_HOSTS"]) == (seen["findings"][0]["origin"], "")
        assert "RINGS" not in facts
        assert {str(rank["pid"]) for rank in seen["ranks"]} <= set(
            Path("alive").read_text().split()
        )

    @pytest.mark.parametrize(
        "hook, words",
        [
            ("exit 3", "failed with status 3"),
            (f"trap '' TERM; sleep {NEVER}", "was ended after 2 s"),
        ],
    )
    def test_its_failure_does_not_stop_the_kill(self, hook, words):
        with start(DEADLOCK, "--kill", "--on-hang", hook, "--on-hang-limit", 2) as job:
            assert job.wait() == 124
            assert words in job.output()
            assert job.pids() == []

    def test_ctrl_c_does_not_wait_for_it(self):
        hook = ["--on-hang", f"echo hooked; sleep {NEVER}", "--on-hang-limit", NEVER]
        with start(DEADLOCK, "--kill", *hook) as job:
            job.wait_for_output("hooked")
            os.killpg(job.pid, signal.SIGINT)
            assert job.wait() == -signal.SIGINT
            assert job.output().count("DEADLOCK") == 1

    def test_it_runs_once_for_each_hang_and_a_withdrawn_notice_is_kept(self):
        twice = f"{quoted(SLOW)}; rm go; echo between; {quoted(SLOW)}"
        with start(
            ["sh", "-c", twice],
            "--stall",
            1,
            "--out",
            "out",
            "--on-hang",
            f"{RECORD_HANG}; touch go",
        ) as job:
            assert job.wait() == 0
        assert Path("hooked").read_text() == "stalled\n" * 2
        assert verdict_and_causes() == ("healthy", [])
        assert [verdict_and_causes(folder) for folder in earlier()] == [
            ("stalled", ["rank-blocked"])
        ] * 2

    def test_the_manuals_webhook_gets_a_hosts_odd_name_as_text(self):
        posts = []

        class Chat(http.server.BaseHTTPRequestHandler):
            def do_POST(self):
                posts.append(json.loads(self.rfile.read(int(self.headers["Content-Length"]))))
                self.send_response(200)
                self.end_headers()

        host = '$(touch ran)"\\'
        rename = f"import os, socket, sys; socket.sethostname({host!r}); "
        rename += "os.execv(sys.argv[1], sys.argv[1:])"
        Path("tell-chat").write_text(recipe("run.md", "# tell-chat"))
        with http.server.HTTPServer(("127.0.0.1", 0), Chat) as server:
            threading.Thread(target=server.handle_request, daemon=True).start()
            env = {"WEBHOOK_URL": f"http://127.0.0.1:{server.server_port}/", "no_proxy": "*"}
            prefix = ["unshare", "--map-root-user", "--uts", sys.executable, "-c", rename]
            assert (
                finish(DEADLOCK, "--kill", "--on-hang", "sh tell-chat", prefix=prefix, env=env)[0]
                == 124
            )

        [post] = posts
        assert host in post["text"] and "collective-mismatch" in post["text"]
        assert not Path("ran").exists()


class TestKillRanks:
    def test_torchrun_restarts_the_job_and_the_report_says_that_it_recovered(self):
        with start(
            restarting_torchrun(1), "--kill-ranks", "--out", "out", "--on-hang", RECORD_HANG
        ) as job:
            assert job.wait() == 0
            assert "finished in attempt 1" in job.output()
            assert "A later attempt recovered." in job.output().splitlines()[-1]
            assert job.pids() == []
        final = saved()

        assert Path("hooked").read_text() == "deadlock\n"
        assert (final["verdict"], final["ranks_ended"], final["recovered"]) == (
            "deadlock",
            True,
            True,
        )
        assert [job["verdict"] for job in final["other_jobs"]] == ["healthy"]
        assert [saved(folder)["findings"] for folder in earlier()] == [final["findings"]]
        assert diagnosis("out") == final

    def test_another_job_is_no_recovery_and_a_later_crash_comes_first(self):
        crash = quoted([ON_DEVICE, SCRIPTED_JOB, "aak", "aa"])
        script = f"{quoted(DEADLOCK)}; {quoted(HEALTHY)}; {crash}; exit 5"
        assert finish(["sh", "-c", script], "--kill-ranks", "--out", "out")[0] == 5

        hung, healthy = saved()["other_jobs"]
        assert verdict_and_causes() == ("failed", ["rank-killed"])
        assert (root_cause(hung), hung["ranks_ended"], "recovered" in hung) == (
            MISMATCH,
            True,
            False,
        )
        assert healthy["verdict"] == "healthy"

    def test_a_job_beside_the_hung_one_goes_on(self):
        script = f"{quoted(SLOW)} & {quoted(DEADLOCK)}; touch go; wait $!"
        assert finish(["sh", "-c", script], "--kill-ranks", "--out", "out")[0] == 0
        assert root_cause(saved()) == MISMATCH
        assert [job["verdict"] for job in saved()["other_jobs"]] == ["healthy"]


class TestEarlierReports:
    def test_a_retry_moves_a_finding_aside_with_all_its_files(self):
        finish(DEADLOCK, "--kill", "--out", "out")
        files = {path.name: path.read_bytes() for path in Path("out").iterdir()}
        for _ in range(2):
            finish(HEALTHY, "--out", "out")

        [kept] = earlier()
        assert {path.name: path.read_bytes() for path in kept.iterdir()} == files
        assert root_cause(diagnosis(kept)) == MISMATCH
        assert diagnosis("out") == diagnosis(shutil.make_archive("all", "zip", "out")) == saved()
        assert saved()["verdict"] == "healthy"

    def test_every_format_shows_the_time_the_host_and_the_command(self):
        Path("launch.sh").write_text(quoted(DEADLOCK))
        finish(["sh", "launch.sh"], "--kill", "--out", "out")
        day = saved()["time"].partition("T")[0]

        for path in Path("out").glob("report.*"):
            text = path.read_text().replace("\\", "")
            assert all(part in text for part in (day, os.uname().nodename, "launch.sh")), path


def kill_with_ddpdiag(command, once):
    """Returns a rank's pid."""
    with start(command, "--stall", NEVER, "--out", "out") as job:
        wait_until(Path("out", once).exists, once)
        job.kill_all()
    return max(int(path.stem) for path in Path("rings").glob("*/*.ring"))


class TestKilledByTheScheduler:
    def test_the_wait_that_came_first_is_named_and_survives_a_retry(self):
        pid = kill_with_ddpdiag(SLOW, once="long-wait.tar.zst")
        attached = ddpdiag("attach", "--format", "json", pid).stdout

        assert root_cause(diagnosis("out")) == BLOCKED
        assert root_cause(json.loads(attached))[1] == [1] and "OOM" not in attached
        assert root_cause(diagnosis(shutil.copytree("rings", "copy")))[1] == [1]
        finish(HEALTHY, "--out", "out")
        assert diagnosis("out")["verdict"] == "healthy"
        assert [root_cause(diagnosis(folder)) for folder in earlier()] == [BLOCKED]

    def test_the_same_when_ddpdiag_is_spared(self):
        with start(SLOW, "--stall", NEVER, "--out", "out") as job:
            wait_until(Path("out/long-wait.tar.zst").exists, "the long wait")
            pids = [
                pid for pid in job.pids() if "scripted" in Path(f"/proc/{pid}/comm").read_text()
            ]
            for pid in sorted(pids):
                os.kill(pid, signal.SIGKILL)
            assert job.wait() == 137
        assert root_cause(saved()) == BLOCKED

    def test_a_wait_that_ends_leaves_nothing(self):
        script = f"{quoted(SLOW)}; sleep {NEVER}"
        with start(["sh", "-c", script], "--stall", NEVER, "--out", "out") as job:
            wait_until(Path("out/long-wait.tar.zst").exists, "the long wait")
            Path("go").touch()
            wait_until(lambda: not Path("out/long-wait.tar.zst").exists(), "its removal")
            assert job.output() == ""

    def test_rings_are_read_wherever_they_were_copied(self):
        kill_with_ddpdiag(DEADLOCK, once="report.json")
        with tarfile.open("rings.tgz", "w:gz") as archive:
            archive.add("rings")
        ring = max(Path("rings").glob("*/*.ring"))
        Path("cut").write_bytes(ring.read_bytes()[:5000])

        assert root_cause(diagnosis("rings.tgz")) == MISMATCH
        assert b"cut short" in report("cut").stderr


def test_it_sleeps_beside_a_job_that_waits():
    """A busy machine can only lower the rate. Checks that set each other off give hundreds."""

    def sleeps():
        status = Path(f"/proc/{job.pid}/status").read_text()
        return int(re.search(r"^voluntary_ctxt_switches:\s+(\d+)", status, re.M)[1])

    with start(SLOW, "--stall", NEVER, "--out", "out") as job:
        wait_until(Path("out/long-wait.tar.zst").exists, "the long wait")
        began, before = time.monotonic(), sleeps()
        time.sleep(2)
        assert (sleeps() - before) / (time.monotonic() - began) < 75


class TestFilesThatBlock:
    def test_a_step_summary_that_nobody_reads(self):
        os.mkfifo("summary")
        env = {"GITHUB_ACTIONS": "true", "GITHUB_STEP_SUMMARY": "summary"}
        with start(DEADLOCK, "--kill", env=env) as job:
            assert job.wait() == 124
            assert "DEADLOCK" in job.output() and "does not answer" in job.output()
            wait_until(lambda: not job.pids(), "all to end")

    def test_a_full_stderr_that_nobody_reads(self):
        script = f"yes >&2 & {quoted(DEADLOCK)}"
        with start(["sh", "-c", script], "--kill", "--out", "out", stderr=subprocess.PIPE) as job:
            assert job.wait() == 124
        assert root_cause(saved()) == MISMATCH


class TestDamagedBundles:
    @pytest.fixture
    def bundle(self):
        """Of three hosts. The last has the culprit."""
        report("--out", "out", write_mismatch(Path("job.json"), 24))
        return Path("out/bundle.tar.zst").read_bytes()

    def test_every_flipped_bit_is_named(self, bundle):
        draw = random.Random(0)
        for place in [0, *draw.sample(range(len(bundle)), 60)]:
            flipped = bytearray(bundle)
            flipped[place] ^= 1 << draw.randrange(8)
            result = report("--format", "json", "-", input=flipped)
            found = json.loads(result.stdout)

            assert b"damaged" in result.stderr
            assert len(found["ranks"]) in (16, 24) and found["verdict"] != "healthy"
            assert any("damaged" in note for note in found["unknowns"])

    def test_what_comes_before_a_cut_is_read(self, bundle):
        found = diagnosis("-", input=bundle[:-20])
        assert {rank["host"] for rank in found["ranks"]} == {"node0", "node1"}

    def test_tar_opens_it_and_an_archive_may_hold_it(self, bundle):
        assert len(subprocess.check_output(["tar", "-tf", "out/bundle.tar.zst"]).split()) == 4
        for name in ("all.tar", "all.tar.zst"):
            subprocess.run(["tar", "-caf", name, "out"], check=True)
            assert (report(name).stderr, diagnosis(name)) == (b"", saved())

    def test_one_from_before_checksums_opens_without_complaint(self):
        result = report(ROOT / "tests/data/version-1.tar.zst")
        assert (result.returncode, result.stderr) == (1, b"")
