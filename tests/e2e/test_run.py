"""ddpdiag run: the command must not notice it, and its owner must always get a clear word."""

import contextlib
import fcntl
import json
import os
import pty
import select
import shutil
import signal
import subprocess
import termios
from pathlib import Path

import pytest
from attaching import ddpdiag
from dumping import state_of
from harness import DDPDIAG, ON_DEVICE, PATIENCE, SHIM, wait_until
from running import (
    DEADLOCK,
    HEALTHY,
    NEVER,
    SCRIPTED_JOB,
    SLOW,
    default_signals,  # noqa: F401
    finish,
    in_own_folder,  # noqa: F401
    only_sentence,
    python,
    quoted,
    saved,
    start,
    verdict_and_causes,
)

# Prints each signal as it takes it, and ends at SIGUSR2.
COUNT_SIGNALS = """
import os, signal, sys
if sys.argv[1:]: os.setpgid(0, 0)
awaited = signal.valid_signals()
signal.pthread_sigmask(signal.SIG_BLOCK, awaited)
print("ready", flush=True)
while (number := signal.sigwait(awaited)) != signal.SIGUSR2:
    print("got", int(number), flush=True)
for number in signal.sigpending():
    print("got", int(number))
print("done")
"""
OVERRUN = """
#include <stdlib.h>
const char* __asan_default_options(void) { return "detect_leaks=0"; }
int main(int count, char** words) { return ((char*)calloc(2, 1))[count]; }
"""
ONE_GLOO_RANK = """
import os, time, torch.distributed as dist
dist.init_process_group("gloo", store=dist.HashStore(), rank=0, world_size=1)
while not os.path.exists("go"): time.sleep(0.05)
dist.barrier()
"""


def copy_of_product(folder):
    Path(folder).mkdir()
    shutil.copy(SHIM, folder)
    return Path(shutil.copy(DDPDIAG, folder)).resolve()


def with_small_disk(folder, fill=False):
    """A prefix that puts a file system of 64 KiB on the folder, for this command alone."""
    Path(folder).mkdir(exist_ok=True)
    script = 'mount -t tmpfs -o size=64k tmpfs "$0" && '
    script += 'head -c 65536 /dev/zero >"$0/filler" && ' if fill else ""
    return ["unshare", "--map-root-user", "--mount", "sh", "-c", script + 'exec "$@"', folder]


class Terminal:
    def __init__(self, master):
        self.master, self.screen = master, ""

    def type(self, keys):
        os.write(self.master, keys.encode())

    def expect(self, text):
        while text not in self.screen:
            assert select.select([self.master], [], [], PATIENCE)[0], self.screen
            self.screen += os.read(self.master, 4096).decode()


@contextlib.contextmanager
def on_terminal(command, *flags, **options):
    master, slave = pty.openpty()
    streams = dict.fromkeys(["stdin", "stdout", "stderr"], slave)
    options["preexec_fn"] = lambda: fcntl.ioctl(0, termios.TIOCSCTTY, 0)
    with open(master, "rb"), start(command, *flags, **streams, **options) as job:
        os.close(slave)
        yield job, Terminal(master)


class TestExitStatus:
    @pytest.mark.parametrize(
        "script, status",
        [("exit 0", 0), ("exit 7", 7), ("kill -TERM $$", 143), ("kill -9 $$", 137)],
    )
    def test_it_is_the_commands_own(self, script, status):
        assert finish(["sh", "-c", script])[0] == status

    def test_a_missing_command(self):
        status, output = finish(["no-such-program"])
        assert status == 127
        assert "no-such-program: command not found" in only_sentence(output)

    def test_a_file_that_is_not_executable(self):
        Path("train.py").write_text("print(1)")
        status, output = finish(["./train.py"])
        assert status == 126
        assert "./train.py: Permission denied" in only_sentence(output)

    @pytest.mark.parametrize(
        "words, named",
        [
            ([], "needs a command"),
            (["--stall", "soon", "--", "touch", "ran"], '"soon"'),
            (["--stall", "0", "--", "touch", "ran"], '"0"'),
            (["--stall", "nan", "--", "touch", "ran"], '"nan"'),
            (["--kill", "--kill-ranks", "--", "touch", "ran"], "excludes"),
            (["--kil", "--", "touch", "ran"], "--kil"),
        ],
    )
    def test_bad_usage(self, words, named):
        result = ddpdiag("run", *words)
        assert (result.returncode, result.stdout) == (125, "")
        assert named in only_sentence(result.stderr)
        assert not Path("ran").exists()

    @pytest.mark.parametrize(
        "flags, own, status", [([], 0, 0), (["--strict"], 0, 1), (["--strict"], 7, 7)]
    )
    def test_strict_turns_only_success_with_a_finding_into_1(self, flags, own, status):
        crash = quoted([ON_DEVICE, SCRIPTED_JOB, "aak", "aa"])
        assert finish(["sh", "-c", f"{crash}; exit {own}"], "--out", "out", *flags)[0] == status
        assert verdict_and_causes() == ("failed", ["rank-killed"])

    def test_strict_leaves_a_healthy_job_alone(self):
        assert finish(HEALTHY, "--strict") == (0, "")
        assert not Path("ddpdiag-out").exists()


class TestSignals:
    @pytest.mark.parametrize("own_group", [[], ["own-group"]], ids=["same group", "own group"])
    def test_ctrl_c_arrives_once(self, own_group):
        with on_terminal(python(COUNT_SIGNALS, *own_group)) as (job, terminal):
            terminal.expect("ready")
            terminal.type("\x03")
            terminal.expect(f"got {signal.SIGINT:d}")
            # ddpdiag passes signals on in order, so a second SIGINT would come before this.
            os.kill(job.pid, signal.SIGUSR2)
            terminal.expect("done")
            assert job.wait() == 0
        assert terminal.screen.count("got") == 1

    @pytest.mark.parametrize("send", [os.kill, os.killpg])
    @pytest.mark.parametrize("number", [signal.SIGTERM, signal.SIGHUP, signal.SIGUSR1])
    def test_a_signal_arrives_once(self, send, number):
        with start(python(COUNT_SIGNALS)) as job:
            job.wait_for_output("ready")
            send(job.pid, number)
            job.wait_for_output(f"got {number:d}")
            # SIGTERM has the higher number, so SIGUSR2 could overtake it.
            wait_until(lambda: not pending_signals(job.pid) >> (number - 1) & 1, "ddpdiag")
            os.kill(job.pid, signal.SIGUSR2)
            assert job.wait() == 0
            assert job.output().count("got") == 1

    def test_every_signal_that_can_be_caught_is_passed_on(self):
        stops = {signal.SIGSTOP, signal.SIGTSTP, signal.SIGTTIN, signal.SIGTTOU}
        numbers = signal.valid_signals() - stops - {signal.SIGKILL, signal.SIGCHLD, signal.SIGUSR2}
        with start(python(COUNT_SIGNALS)) as job:
            job.wait_for_output("ready")
            for number in numbers:
                os.kill(job.pid, number)
                job.wait_for_output(f"got {number:d}\n")
            os.kill(job.pid, signal.SIGUSR2)
            assert job.wait() == 0
            assert job.output().count("got") == len(numbers)

    @pytest.mark.parametrize("number", [signal.SIGXCPU, signal.SIGRTMIN + 3])
    def test_a_schedulers_signal_to_the_group_leaves_the_jobs_status(self, number):
        script = f"trap 'exit 9' {number:d}; echo ready; while :; do read -r _; done"
        with start(["bash", "-c", script], stdin=subprocess.PIPE) as job:
            job.wait_for_output("ready")
            os.killpg(job.pid, number)
            assert job.wait() == 9

    def test_ctrl_c_ends_a_loop_and_ctrl_z_suspends_it_all(self):
        # What is typed is echoed, so nothing that is expected is spelled out.
        reads = "echo $$ >pid; echo turn $((40 + $0)); exec sed -u 's/.*/\\U&/'"
        waits = quoted([DDPDIAG, "run", "--", "sh", "-c", reads])
        shell = ["env", "-u", "LD_PRELOAD", "PS1=ready>", "bash", "--norc", "-i"]
        with on_terminal(shell) as (_, terminal):
            Path("loop.sh").write_text(f"for n in 1 2; do {waits} $n; done\n")
            terminal.type("bash loop.sh\n")
            terminal.expect("turn 41")
            terminal.type("\x1a")
            terminal.expect("Stopped")
            # Until it has taken its signal, sed still reads what is typed for the shell.
            wait_until(lambda: state_of(int(Path("pid").read_text())) == "T", "sed to stop")
            terminal.type("fg\nheard\n")
            terminal.expect("HEARD")
            terminal.screen = ""
            terminal.type("\x03")
            terminal.expect("ready>")
            terminal.type("echo status $?\n")
            terminal.expect("status 130")
        assert "turn 42" not in terminal.screen

    def test_the_command_inherits_ignored_and_blocked_signals(self):
        def arrange():
            for number in (signal.SIGHUP, signal.SIGINT, signal.SIGCHLD, signal.SIGPIPE):
                signal.signal(number, signal.SIG_IGN)
            signal.pthread_sigmask(signal.SIG_BLOCK, {signal.SIGUSR1})

        show = ["grep", "-E", "^Sig(Ign|Blk)", "/proc/self/status"]
        for setup in (None, arrange):
            result = ddpdiag("run", "--", *show, preexec_fn=setup)
            assert result.returncode == 0
            assert result.stdout == subprocess.check_output(show, preexec_fn=setup, text=True)

    def test_a_hangup_under_nohup_changes_nothing(self):
        with start(SLOW, "--stall", 1, "--out", "out", prefix=["nohup"]) as job:
            job.wait_for_output("STALL")
            os.killpg(job.pid, signal.SIGHUP)
            Path("go").touch()
            assert job.wait() == 0
        assert verdict_and_causes() == ("healthy", [])
        assert saved()["unknowns"] == []

    def test_the_report_is_saved_before_sigterm_is_passed_on(self):
        """The stall was never announced, and the command copies what is there when it is ended."""
        script = f"trap 'cp -r out seen; exit 3' TERM; {quoted(SLOW)} & wait"
        with start(["sh", "-c", script], "--stall", NEVER, "--out", "out") as job:

            def idle_long_enough():
                report = ddpdiag("attach", "--watch", 1, "--format", "json", job.pid).stdout
                return json.loads(report or "{}").get("idle_seconds", 0) > 6

            wait_until(idle_long_enough, "the job to be idle")
            os.kill(job.pid, signal.SIGTERM)
            assert job.wait() == 3
        assert verdict_and_causes("seen") == verdict_and_causes() == ("stalled", ["rank-blocked"])


def pending_signals(pid):
    lines = Path(f"/proc/{pid}/status").read_text().splitlines()
    return next(int(line.split()[1], 16) for line in lines if line.startswith("ShdPnd"))


class TestStreams:
    def test_bytes_pass_through_and_ddpdiag_writes_only_to_stderr(self):
        data = bytes(range(256)) * 4096
        command = [DDPDIAG, "run", "--kill", "--", "sh", "-c", f"cat; {quoted(DEADLOCK)}"]
        result = subprocess.run(command, input=data, capture_output=True, timeout=PATIENCE)
        assert result.stdout == data
        assert b"DEADLOCK" in result.stderr and b"\x1b" not in result.stderr

    def test_pipes_close_when_the_command_closes_them(self):
        command = ["sh", "-c", "echo last; exec <&- >&- sleep 100000"]
        with start(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, bufsize=0) as job:
            assert select.select([job.process.stdout], [], [], PATIENCE)[0]
            assert job.process.stdout.read() == b"last\n"
            with pytest.raises(BrokenPipeError):
                while True:
                    job.process.stdin.write(bytes(4096))
            assert job.process.poll() is None

    def test_a_reader_that_leaves_early_ends_the_command_with_sigpipe(self):
        with start(["yes"], stdout=subprocess.PIPE, stderr=subprocess.STDOUT) as job:
            assert job.process.stdout.readline() == b"y\n"
            job.process.stdout.close()
            assert job.wait() == 128 + signal.SIGPIPE

    def test_closed_streams_stay_closed(self):
        check = "! test -e /proc/$$/fd/0 && ! test -e /proc/$$/fd/1 && ! test -e /proc/$$/fd/2"
        closing = ["sh", "-c", 'exec "$@" <&- >&- 2>&-', "sh"]
        assert finish(["sh", "-c", check], "--out", "out", prefix=closing)[0] == 0
        assert saved()["verdict"] == "unknown"

    def test_the_command_gets_no_other_descriptor(self):
        assert ddpdiag("run", "--", "ls", "/proc/self/fd").stdout.split() == ["0", "1", "2", "3"]

    def test_breakpoint_works_on_a_terminal(self):
        code = """
import os
secret = 6 * 7000
breakpoint()
print("foreground", os.tcgetpgrp(0) == os.getpgrp(), all(map(os.isatty, range(3))))
"""
        with on_terminal(python(code)) as (job, terminal):
            terminal.expect("(Pdb)")
            terminal.type("p secret\n")
            terminal.expect("42000")
            terminal.type("c\n")
            terminal.expect("foreground True True")
            assert job.wait() == 0

    @pytest.mark.parametrize("no_color", ["", "1"])
    def test_colour_on_a_terminal(self, no_color):
        env = {"TERM": "xterm", "NO_COLOR": no_color}
        with on_terminal(DEADLOCK, "--kill", env=env) as (_, terminal):
            terminal.expect("Ending the job")
        assert ("\x1b[" in terminal.screen) == (not no_color)


class TestPreloading:
    def test_the_users_preload_is_kept(self):
        """Here it is the simulated device, without which the job cannot run."""
        status, _ = finish(HEALTHY[1:], "--out", "out", prefix=[ON_DEVICE])
        assert (status, saved()["verdict"]) == (0, "healthy")
        env = {**os.environ, "LD_PRELOAD": "libm.so.6 libdl.so.2"}
        result = ddpdiag("run", "--", "printenv", "LD_PRELOAD", env=env)
        assert result.stdout == f"{SHIM.resolve()}:libm.so.6:libdl.so.2\n"

    def test_programs_with_address_sanitizer_start(self):
        Path("overrun.c").write_text(OVERRUN)
        subprocess.run(["gcc", "-fsanitize=address", "overrun.c", "-o", "overrun"], check=True)
        library = subprocess.check_output(["gcc", "-print-file-name=libasan.so"], text=True).strip()
        preloaded = f"ASAN_OPTIONS=detect_leaks=0 LD_PRELOAD=$LD_PRELOAD:{library} sh -c 'exit 7'"

        assert finish(["./overrun"])[0] == 0
        assert "heap-buffer-overflow" in finish(["./overrun", "far"])[1]
        assert finish(["sh", "-c", preloaded])[0] == 7
        env = {"LD_PRELOAD": library, "ASAN_OPTIONS": "detect_leaks=0"}
        assert finish(python("exit(7)"), env=env)[0] == 7

    def test_shell_scripts_and_subprocess_are_followed(self):
        spawn = python("import subprocess, sys; subprocess.run(sys.argv[1:], check=True)", *HEALTHY)
        Path("launch.sh").write_text(f"set -e\n{quoted(spawn)} | cat\n")
        assert finish(["sh", "launch.sh"], "--out", "out") == (0, "")
        assert verdict_and_causes() == ("healthy", [])
        assert [(rank["rank"], rank["collectives"]) for rank in saved()["ranks"]] == [
            (0, 3),
            (1, 3),
        ]

    def test_paths_and_arguments_with_spaces(self):
        program = copy_of_product("my tools")
        command = ["sh", "-c", f'printf "[%s]" "$@"; {quoted(HEALTHY)}', "sh", "a b", "", "--kill"]
        assert finish(command, "--out", "my out", program=program) == (0, "[a b][][--kill]")
        assert saved("my out")["verdict"] == "healthy"


class TestHangs:
    def test_a_deadlock_is_reported_whatever_stall_says_and_not_killed(self):
        with start(DEADLOCK, "--stall", NEVER) as job:
            job.wait_for_output("The job is still running.")
            assert "DEADLOCK" in job.output()
            report = saved("ddpdiag-out")
            assert report["findings"][0]["culprit_ranks"] == [2]
            assert {rank["pid"] for rank in report["ranks"]} <= set(job.pids())
            assert len(list(Path("rings").glob("*/*.ring"))) >= 3
            os.killpg(job.pid, signal.SIGINT)
            assert job.wait() == -signal.SIGINT
            assert "the job had hung. collective-mismatch" in job.output().splitlines()[-1]
        assert saved("ddpdiag-out")["verdict"] == "deadlock"
        assert not os.listdir("rings")

    def test_kill_leaves_nothing(self):
        script = f"trap '' TERM; (setsid sleep {NEVER} &); sleep {NEVER} & kill -STOP $!; "
        with start(["sh", "-c", script + quoted(DEADLOCK)], "--kill", "--out", "out") as job:
            assert job.wait() == 124
            assert job.pids() == []
        assert verdict_and_causes() == ("deadlock", ["collective-mismatch"])
        assert not os.listdir("rings")

    def test_kill_ends_with_one_summary_after_the_jobs_last_words(self):
        script = f"trap 'echo last words; exit' TERM; {quoted(DEADLOCK)} & wait"
        _, output = finish(["sh", "-c", script], "--kill")
        assert output.count("collective-mismatch") == output.count("Full report") == 1
        assert output.index("last words") < output.index("DEADLOCK")

    def test_kill_ends_a_stall_after_an_explicit_stall(self):
        assert finish(SLOW, "--kill", "--stall", 1, "--out", "out")[0] == 124
        assert verdict_and_causes() == ("stalled", ["rank-blocked"])

    def test_a_stall_notice_is_withdrawn(self):
        with start(SLOW, "--stall", 1, "--strict") as job:
            job.wait_for_output("The job is still running.")
            assert saved("ddpdiag-out")["verdict"] == "stalled"
            Path("go").touch()
            assert job.wait() == 0
            assert job.output().count("is withdrawn") == 1
        assert verdict_and_causes("ddpdiag-out") == ("healthy", [])


class TestTheJobRunsAllTheSame:
    def test_without_ranks(self):
        status, output = finish(["true"], "--out", "out")
        assert (status, saved()["verdict"]) == (0, "unknown")
        assert "No rank was found" in only_sentence(output)
        assert not os.listdir("rings")

    def test_with_an_unwritable_out(self):
        Path("file").touch()
        status, output = finish(HEALTHY, "--out", "file/out")
        assert status == 0
        assert "file/out: Not a directory" in only_sentence(output)

    def test_with_a_full_disk_for_the_report(self):
        status, output = finish(HEALTHY, "--out", "out", prefix=with_small_disk("out", fill=True))
        assert status == 0
        assert "No space left on device" in only_sentence(output)

    def test_with_a_full_disk_for_the_rings(self):
        status, output = finish(HEALTHY, "--out", "out", prefix=with_small_disk("rings"))
        assert (status, saved()["verdict"]) == (0, "unknown")
        assert "No space left on device" in only_sentence(output)
        assert "DDPDIAG_TMPDIR" in output

    def test_without_a_folder_for_the_rings(self):
        status, output = finish(HEALTHY, "--out", "out", env={"DDPDIAG_TMPDIR": "missing"})
        assert (status, saved()["verdict"]) == (0, "unknown")
        assert "missing: No such file" in only_sentence(output)

    def test_when_the_ring_folder_is_deleted(self):
        status, output = finish(["sh", "-c", f'rm -r "$DDPDIAG_RINGS"; {quoted(HEALTHY)}'])
        assert status == 0
        assert "was deleted" in only_sentence(output)

    def test_without_the_shim(self):
        status, output = finish(HEALTHY, program=Path(shutil.copy(DDPDIAG, ".")).resolve())
        assert status == 0
        assert "cannot find libddpdiag.so" in only_sentence(output)

    def check_unwatched(self, command, reason, **options):
        with start(command, "--out", "out", **options) as job:
            job.wait_for_output(reason)
            Path("go").touch()
            assert job.wait() == 0
            assert "uses torch.distributed" in only_sentence(job.output())
        assert saved()["verdict"] == "unknown"
        assert reason in saved()["unknowns"][-1]

    def test_with_a_pytorch_whose_symbols_are_unknown(self):
        """Renaming the shim's hooks has the same effect as renaming PyTorch's functions."""
        program = copy_of_product("other")
        program.with_name(SHIM.name).write_bytes(SHIM.read_bytes().replace(b"4c10d", b"4c99d"))
        self.check_unwatched(python(ONE_GLOO_RANK), "does not know the symbols", program=program)

    def test_with_a_launcher_that_drops_the_preload(self):
        command = ["env", "-u", "LD_PRELOAD", *python(ONE_GLOO_RANK)]
        self.check_unwatched(command, "without ddpdiag's LD_PRELOAD")
