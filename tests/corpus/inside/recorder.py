"""Process 1 of the neutral namespaces: records each job of jobs.json. It imports PyTorch once."""

import contextlib
import json
import os
import shlex
import shutil
import signal
import subprocess
import sys
import time
from pathlib import Path
from types import SimpleNamespace

import fork_ranks
import timed_out

DDPDIAG = "/opt/ddpdiag/ddpdiag"
RECORDINGS = Path("/srv/recordings")
OUT = Path("out")
PORT = 29500
PATIENCE = 180


def others():
    return [int(path.name) for path in Path("/proc").glob("[0-9]*") if path.name != "1"]


def end_the_job():
    """The namespace holds nothing else."""
    while pids := others():
        for pid in pids:
            with contextlib.suppress(ProcessLookupError, ChildProcessError):
                os.kill(pid, signal.SIGKILL)
                os.waitpid(pid, 0)


def start(function, *arguments):
    """In a forked process, which prints to log.txt."""

    def call():
        os.setsid()
        log = os.open("log.txt", os.O_WRONLY | os.O_CREAT | os.O_APPEND)
        os.dup2(log, 1)
        os.dup2(log, 2)
        function(*arguments)

    process = fork_ranks.FORK.Process(target=call)
    process.start()
    return process


def start_ranks(job, ranks):
    environments = [fork_ranks.environment(rank, job.world_size, PORT) for rank in ranks]
    return start(fork_ranks.run_job, shlex.split(job.script), environments or [{}])


def keep(path, folder, name):
    shutil.copyfile(path, folder / name)


def record_run(job, folder):
    command = [sys.executable, "fork_ranks.py", "--job", str(job.world_size), job.script]
    if job.restarts:
        command = [sys.executable, "-m", "torch.distributed.run", *timed_out.torchrun_words(job)]
    if job.unseen_rank is not None:
        start_ranks(job, [job.unseen_rank])
        seen = [str(rank) for rank in range(job.world_size) if rank != job.unseen_rank]
        command += ["--port", str(PORT), "--only", *seen]
    run = [DDPDIAG, "run", "--kill", "--stall", str(job.stall), "--out", OUT, "--", *command]
    subprocess.run(run, capture_output=True, timeout=PATIENCE)
    keep(OUT / "bundle.tar.zst", folder, "run.tar.zst")


def cpu_seconds():
    ticks = 0
    for pid in others():
        with contextlib.suppress(OSError):
            fields = Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()
            ticks += int(fields[11]) + int(fields[12])
    return ticks / os.sysconf("SC_CLK_TCK")


def settle(launcher):
    """Until the job ends, goes quiet, or has spun for too long to be starting."""
    before = -1
    while launcher.is_alive() and 0.04 < (now := cpu_seconds()) - before and now < 5:
        before = now
        launcher.join(0.7)


def record_attach(job, folder):
    """A job that ends by itself leaves nothing to attach to."""
    (folder / "attach.tar.zst").unlink(missing_ok=True)
    launcher = start_ranks(job, range(job.world_size))
    settle(launcher)
    deadline = time.monotonic() + PATIENCE
    while launcher.is_alive():
        if time.monotonic() > deadline:
            raise TimeoutError("attach saw no hang")
        attach = [DDPDIAG, "attach", "--watch", "2", "--format", "json", "--out", OUT]
        answer = subprocess.run([*attach, str(launcher.pid)], capture_output=True, timeout=PATIENCE)
        is_hung = json.loads(answer.stdout or "{}").get("verdict") in ("deadlock", "stalled")
        if is_hung and launcher.is_alive():
            return keep(OUT / "bundle.tar.zst", folder, "attach.tar.zst")
        launcher.join(1)


def record_log(job, folder):
    (folder / "dumps.tar.zst").unlink(missing_ok=True)
    launcher = start(timed_out.launch, job, OUT)
    launcher.join(PATIENCE / 2)
    if launcher.is_alive():
        raise TimeoutError("the job did not end")
    keep("log.txt", folder, "log.txt")
    if dumps := sorted(path.name for path in OUT.glob("comm_lib_trace_rank_*")):
        nobody = ["--owner=0", "--group=0", "--numeric-owner"]
        subprocess.run(
            ["tar", *nobody, "-caf", folder / "dumps.tar.zst", "-C", OUT, *dumps], check=True
        )


def main():
    ways = {"run": record_run, "attach": record_attach, "log": record_log}
    failed = False
    for job in json.loads(
        Path("jobs.json").read_text(), object_hook=lambda d: SimpleNamespace(**d)
    ):
        folder = RECORDINGS / job.name
        folder.mkdir(exist_ok=True)
        shutil.rmtree(OUT, ignore_errors=True)
        OUT.mkdir()
        Path("log.txt").unlink(missing_ok=True)
        began, problem = time.monotonic(), ""
        try:
            ways[job.way](job, folder)
        except (OSError, subprocess.SubprocessError) as error:
            failed, problem = True, f"  FAILED: {error}"
        end_the_job()
        print(f"{job.way:7}{job.name:48}{time.monotonic() - began:3.0f} s{problem}", flush=True)
    os._exit(failed)  # multiprocessing would wait for children that end_the_job has reaped.


if __name__ == "__main__":
    main()
