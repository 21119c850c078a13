"""Runs a job as one who has no ddpdiag would: under torchrun, until its timeout.

torchrun is the real one, so its messages are too. It is handed ranks that were forked beforehand,
which saves each an import of PyTorch and keeps torchrun's frames out of their stacks.
"""

import contextlib
import datetime
import json
import os
import runpy
import shlex
import signal
import sys
import threading
import time

import torch
import torch._inductor.codecache  # noqa: F401  Dumping stacks needs it.
import torch.distributed as dist
import torch.distributed.checkpoint
import torch.distributed.fsdp
import torch.distributed.run
from fork_ranks import FORK
from torch.distributed.elastic.multiprocessing.subprocess_handler import SubprocessHandler

c10d = torch._C._distributed_c10d
GLOO_TIMEOUT = datetime.timedelta(seconds=4)
NCCL_TIMEOUT = datetime.timedelta(seconds=10)


def torchrun_words(job):
    options = f"--nproc-per-node {job.world_size} --max-restarts {job.restarts}"
    return shlex.split(f"--standalone --local-addr 127.0.0.1 {options} {job.script}")


def dump_when_hung(folder):
    """Does for Gloo what NCCL's watchdog does: one rank's overdue call makes every rank dump."""
    request, before = folder / "requested", None
    while not request.exists():
        time.sleep(0.1)
        trace = json.loads(c10d._dump_fr_trace_json(onlyActive=True, backend="gloo"))
        made = [one["time_created_ns"] for one in trace.get("entries", []) if not one["retired"]]
        if made and made == before and time.time() - min(made) / 1e9 > GLOO_TIMEOUT.seconds / 2:
            request.touch()
        before = made
    dump = c10d._dump_fr_trace(backend="gloo")
    (folder / f"comm_lib_trace_rank_{os.environ['RANK']}").write_bytes(dump)


def run_script(words):
    """Prints an exception as the interpreter would, through the hook that labels it with a rank."""
    sys.argv = words
    try:
        runpy.run_path(os.path.abspath(words[0]), run_name="__main__")
    except Exception as error:
        frames = error.__traceback__
        while frames.tb_frame.f_globals.get("__name__") in (__name__, "runpy"):
            frames = frames.tb_next
        sys.excepthook(type(error), error.with_traceback(frames), frames)
        sys.exit(1)


class Rank:
    """What torchrun uses of a Popen."""

    def __init__(self, words, folder):
        self.variables = FORK.SimpleQueue()
        self.process = FORK.Process(target=self.run, args=(words, folder))
        self.process.start()
        self.pid = self.process.pid

    def run(self, words, folder):
        os.setsid()
        os.environ.update(self.variables.get())
        if "nccl" not in words:
            threading.Thread(target=dump_when_hung, args=(folder,), daemon=True).start()
        run_script(words)

    def begin(self, variables):
        self.variables.put(variables)
        return self

    def poll(self):
        return self.process.exitcode

    def wait(self, timeout=None):
        self.process.join(timeout)


def launch(job, folder):
    dist.distributed_c10d.default_pg_timeout = GLOO_TIMEOUT
    dist.distributed_c10d.default_pg_nccl_timeout = NCCL_TIMEOUT
    os.environ["TORCH_FR_DUMP_TEMP_FILE"] = str(folder.resolve() / "comm_lib_trace_rank_")
    os.environ["TORCH_FR_WAIT_TIMEOUT_DUMP_MILSEC"] = "1000"
    words = shlex.split(job.script)
    if not job.world_size:
        return run_script(words)
    spare = [Rank(words, folder) for _ in range(job.world_size * (job.restarts + 1))]
    SubprocessHandler._popen = lambda _handler, _command, variables: spare.pop(0).begin(variables)
    try:
        torch.distributed.run.main(torchrun_words(job))
    except Exception as error:
        sys.excepthook(type(error), error, error.__traceback__.tb_next)
    for rank in spare:
        with contextlib.suppress(ProcessLookupError):
            os.kill(rank.pid, signal.SIGKILL)
