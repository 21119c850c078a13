"""`ddpdiag report` on how a logged run ended, and on which of a log's runs leads."""

import json

import pytest
from log_lines import (
    LOST_PEER,
    STEPS,
    failure_line,
    labelled,
    summary,
    timeout,
    traceback,
    warning,
    watchdog,
)
from logged_faults import FAULTS, FORMS
from saved_jobs import diagnosis, root_cause

START = (
    "W0614 08:15:00.100000 600 torch/distributed/run.py:792] "
    "Setting OMP_NUM_THREADS environment variable for each process to be 1\n"
)
TRAINING = "".join(f"step {step} loss 1.{step}\n" for step in range(30))
CHATTER = "".join(f"option {number} is on\n" for number in range(50))
TIME_LIMIT = "slurmstepd: error: *** JOB 5 ON gpu0 CANCELLED AT 10:00 DUE TO TIME LIMIT ***\n"
CANCELLED = "slurmstepd: error: *** STEP 5.0 ON gpu0 CANCELLED AT 10:00 ***\n"
SIGTERM = "W0614 10:00:00.1 600 api.py:719] Received 15 death signal, shutting down workers\n"
HF_END = "{'train_runtime': 61.5, 'train_loss': 0.4, 'epoch': 1.0}\n"
STUCK = "E xla/rendezvous.cc:92] This thread has been waiting for `clique` and may be stuck.\n"


def read(log):
    return diagnosis("-", input=log if isinstance(log, bytes) else log.encode())


def caught(exception):
    return traceback(exception).replace("<module>", "reward")


def interrupted(rank, line, inside=None):
    return labelled(rank, traceback("KeyboardInterrupt", line, inside))


def exits(*pids):
    return "".join(f"[launch.py:351:main] Process {pid} exits successfully.\n" for pid in pids)


def stage(script, exception, minute=15):
    log = START + labelled(0, traceback(exception)) + summary(0, 1, [1])
    return log.replace("train.py", script).replace("08:15", f"08:{minute}")


WITHOUT_FINDING = {
    "every process exits well": ("dist_world_size=2\n" + STEPS + exits(1, 2), "healthy"),
    "one of two exits well": ("dist_world_size=2\n" + STEPS + exits(1), "unknown"),
    "a framework's last word": (STEPS + caught("OSError: upload") + HF_END, "healthy"),
    "a lost peer after the end": (STEPS + HF_END + f"[E0614] {LOST_PEER}\n", "healthy"),
    "the program's last word": (STEPS + "Training complete.\n", "healthy"),
    "a script's last word after an error": (
        STEPS + "ERROR: the disk is gone\nTraining complete.\n",
        "unknown",
    ),
    "a script's last word without training": (START + "Training complete.\n", "unknown"),
    "the same word after each epoch": ((STEPS + "Training done\n") * 2, "unknown"),
    "a listing of the program": (STEPS + '    print("Training complete")\n', "unknown"),
    "another training after the first": (STEPS + HF_END + TRAINING, "unknown"),
    "an error that was handled before": (
        caught("KeyError: 1") + STEPS + caught("KeyError: 2"),
        "unknown",
    ),
    "a handled error, and other output": (caught("KeyError: 1") + CHATTER, "unknown"),
    "a handled error under a rank's label": (labelled(1, caught("KeyError: 1")) + STEPS, "unknown"),
    "an error in a hook at exit": (
        STEPS + "Exception ignored in atexit callback: <f>\n" + traceback("OSError: 39"),
        "unknown",
    ),
    "torchrun's closing warning": (
        STEPS + "The node 'a' has failed to send a keep-alive heartbeat to the rendezvous '1' "
        "due to an error of type RendezvousTimeoutError.\n",
        "unknown",
    ),
    "a server that is shut down": (
        "INFO [launcher.py:100] [shutdown] API server: shutdown triggered\n"
        + traceback("vllm.v1.engine.exceptions.EngineDeadError: See above"),
        "unknown",
    ),
    "a wait that XLA takes back": (STUCK + "E rendezvous.cc:99] Thread is unstuck!\n", "unknown"),
    "a second attempt that trains": (stage("a.py", "KeyError: 1") + START + STEPS, "unknown"),
    "one that no launcher announces": (timeout(0) + timeout(1) + TRAINING, "unknown"),
    "one that finishes": (stage("a.py", "KeyError: 1") + START + STEPS + HF_END, "healthy"),
}


@pytest.mark.parametrize("name", WITHOUT_FINDING)
def test_a_run_that_did_not_fail(name):
    log, verdict = WITHOUT_FINDING[name]
    found = read(log)

    assert (found["verdict"], found["findings"]) == (verdict, [])


OUTSIDE = ("ended-from-outside", [])
# A log, its cause and culprits, and what the finding must say.
ENDINGS = {
    "a time limit": (STEPS + SIGTERM + TIME_LIMIT, OUTSIDE, "time limit", "step 8"),
    "errors after a cancellation": (
        STEPS + CANCELLED + labelled(1, traceback("OSError: 4")) + timeout(0) + summary(1, 1, [0]),
        OUTSIDE,
        "cancelled",
    ),
    "srun is ahead of Slurm": ("srun: error: gpu0: task 0: Killed\n" + TIME_LIMIT, OUTSIDE),
    "a handled error long before": (caught("OSError: 5") + TIME_LIMIT, OUTSIDE, "time limit"),
    "Ctrl-C": (STEPS + interrupted(0, 12) + interrupted(1, 14), OUTSIDE, "Ctrl-C"),
    "Ctrl-C on ranks that wait for one": (
        interrupted(0, 20, "barrier") + interrupted(1, 14) + interrupted(2, 20, "barrier"),
        ("rank-blocked", [1]),
    ),
    "a hang before the time limit": (timeout(0) + timeout(2) + TIME_LIMIT, ("rank-absent", [1])),
    "a failure before srun's cancellation": (
        labelled(1, traceback("KeyError: 1")) + CANCELLED,
        ("rank-exited", [1]),
    ),
    "the scheduler's reason comes late": (
        CANCELLED + "slurmstepd: error: Detected 1 oom_kill event in StepId=5.0.\n",
        ("rank-killed", []),
    ),
    "a script's last word after a failure": (
        STEPS + traceback("KeyError: 1") + "Training complete.\n",
        ("rank-exited", []),
    ),
    "a failure after training": (STEPS + HF_END + traceback("OSError: 28"), ("rank-exited", [])),
    "a bar that is drawn again": (
        " 3%|#  | 3/90 [00:03<01:00, 1.0it/s]\n"
        + traceback("KeyError: 1")
        + "".join(f" 3%|#  | 3/90 [00:0{second}<01:00, 1.0it/s]\n" for second in range(4, 10)),
        ("rank-exited", []),
    ),
    "the first of a script's stages": (
        stage("a.py", "OSError: full")
        + stage("b.py", "KeyError: 2")
        + stage("c.py", "KeyError: 3"),
        ("rank-exited", [0]),
        "OSError: full",
    ),
    "the last of a person's attempts": (
        stage("a.py", "OSError: full") + stage("b.py", "KeyError: 2", minute=45),
        ("rank-exited", [0]),
        "KeyError: 2",
    ),
    "the last attempt, with no launcher": (
        traceback("OSError: full") + CHATTER + traceback("KeyError: 2"),
        ("rank-exited", []),
        "raised KeyError",
    ),
    "a restart by torchrun": (
        labelled(0, traceback("KeyError: 1"))
        + failure_line(0, 1)
        + traceback("OSError: 2")
        + summary(0, 1).replace("700", "800"),
        ("rank-exited", [0]),
        "raised OSError",
    ),
    "two hosts' summaries": (
        labelled(0, traceback("KeyError: 1"))
        + summary(0, 1)
        + labelled(2, traceback("OSError: 2"))
        + summary(2, 1),
        ("rank-exited", [0]),
        "raised KeyError",
    ),
    "an exception's later lines": (
        labelled(1, traceback("RuntimeError: Error(s) in loading:\n\tMissing key: head.bias")),
        ("rank-exited", [1]),
        "Missing key: head.bias",
    ),
    "an error that no table knows": (
        "FATAL: the flux capacitor is empty\nsrun: error: gpu0: task 0: Exited with exit code 3\n",
        ("rank-exited", []),
        "flux capacitor",
    ),
    "the world size that a launcher states": (
        "dist_world_size=3\n" + timeout(0) + timeout(1),
        ("rank-absent", [2]),
    ),
    "a group's description": (
        timeout(1).replace("0 PG GUID 0(default_pg) Rank 1", "4 PG GUID 7(mesh_tp) Rank 1"),
        ("rank-absent", []),
        "mesh dimension tp",
    ),
    "NCCL's reason after a rank's line": (
        watchdog(5, "watchdog thread terminated with exception: NCCL error: remote process exited")
        + "ncclRemoteError: A call failed.\nLast error:\n"
        + "NET/IB : Got completion from peer 10.1.2.3<4711> with error 12, opcode 0\n",
        ("transport-stall", []),
        "rank 5",
    ),
    "Ray": (
        traceback("ray.exceptions.ActorDiedError: The actor died unexpectedly before finishing.")
        + "\tclass_name: Learner\n\tpid: 7421\n\tip: 10.1.2.3\n",
        ("rank-killed", []),
        "process 7421 (10.1.2.3)",
    ),
    "vLLM": (
        "ERROR [x.py:1] Worker proc VllmWorker-2 died unexpectedly, shutting down executor.\n"
        + traceback("vllm.v1.engine.exceptions.EngineDeadError: See above"),
        ("rank-killed", [2]),
    ),
    "SGLang": (
        "[10:00 TP1] Scheduler hit an exception: "
        + caught("ValueError: no room")
        + "[10:00] Received sigquit from a child process.\n"
        + CHATTER,
        ("rank-exited", []),
        "no room",
    ),
    "ROCm": (
        "HW Exception by GPU node-2 (Agent handle: 0x5) reason :GPU Hang\n" + summary(1, -6, [0]),
        ("device-error", [1]),
    ),
    "JAX": (
        "E coordination_service.cc:1] Task /job:jax_worker/replica:0/task:3 heartbeat timeout.\n"
        + "F client.h:77] Terminating process because the JAX distributed service detected\n",
        ("rank-killed", [3]),
    ),
}


@pytest.mark.parametrize("name", ENDINGS)
def test_how_a_run_ended(name):
    log, cause, *quotes = ENDINGS[name]
    found = read(log)

    assert root_cause(found) == cause
    assert [quote for quote in quotes if quote not in json.dumps(found["findings"][0])] == []


def test_an_attempt_that_was_replaced_is_still_listed():
    found = read(stage("a.py", "KeyError: 1") + START + STEPS + HF_END)

    assert [root_cause(job) for job in found["other_jobs"]] == [("rank-exited", [0])]


def test_errors_that_no_table_knows_are_quoted():
    found = read(STEPS + "ERROR: the flux capacitor is empty\n")

    assert found["verdict"] == "unknown"
    assert "flux capacitor" in found["unknowns"][0]


def test_logs_are_asked_for_only_if_some_may_be_missing():
    def fix(size):
        log = f"dist_world_size={size}\n" + timeout(0, 5, status=False)
        return read(log + timeout(1, 9, status=False))["findings"][0]["fix"]

    assert "give those" not in fix(2)
    assert "ranks 2-7" in fix(8)


def test_the_fatal_error_is_kept_past_the_limit():
    warnings = "".join(warning(0, "Something new").replace("700", str(n + 1)) for n in range(33000))
    found = read(warnings + labelled(1, traceback("KeyError: 1")))

    assert root_cause(found) == ("rank-exited", [1])
    assert "left out" in json.dumps(found["unknowns"])


@pytest.mark.parametrize(
    ("form", "lines", "every"), [(str, 400, 1), (FORMS["docker"], 4500, 8)], ids=["text", "docker"]
)
def test_lines_that_are_passed_over_change_nothing(form, lines, every):
    """The start of a log is read line by line, and the rest only where a search finds marks."""
    filler = form("nothing to see here " * 50 + "\n")
    logs = {name: log for name, (log, *_) in list((FAULTS | ENDINGS).items())[::every]}

    def result(log):
        first = read(log)["findings"][0]
        return first["summary"], first["hosts"], first["locations"]

    differing = [
        name
        for name, log in logs.items()
        if result(filler * lines + form(log) + filler * 40) != result(form(log))
    ]

    assert differing == []
