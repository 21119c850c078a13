"""Logs that state their cause, and the forms in which people save a log."""

import csv
import io
import json

from log_lines import (
    C10D,
    LOST_PEER,
    SITE,
    STEPS,
    failure_line,
    faulthandler,
    init,
    labelled,
    mismatch,
    nccl,
    pid,
    py_spy,
    ras,
    ras_behind,
    ras_rank,
    ras_status,
    summary,
    timeout,
    traceback,
    warning,
    watchdog,
)
from saved_jobs import LOGS

CUDA_ERROR = (
    "[PG ID 0 PG GUID 0(default_pg) Rank 2] Process group watchdog thread terminated with "
    "exception: CUDA error: an illegal memory access was encountered"
)
NCCL_ERROR = (
    "torch.distributed.DistBackendError: NCCL error in: NCCLUtils.hpp:268, NCCL version 2.21.5\n"
    "ncclSystemError: System call failed.\nLast error:\n"
)
ALL_REDUCE = ["all_reduce (torch/distributed/distributed_c10d.py:99)", "<module> (train.py:20)"]
LOADER = ["_try_get_data (torch/utils/data/dataloader.py:1243)", "<module> (train.py:17)"]
TIMED_OUT = "RuntimeError: [gloo/transport/tcp/unbound_buffer.cc:78] Timed out waiting 9ms for recv"
RAS_JSON = (LOGS / "ncclras.json").read_text()


def other_model(rank, count, other, other_count):
    return traceback(
        f"RuntimeError: DDP expects same model across all ranks, but Rank {rank} has {count} "
        f"params, while rank {other} has inconsistent {other_count} params."
    )


def ras_json(change):
    content = json.loads(RAS_JSON)
    for communicator in content["communicators"]:
        for rank in communicator["ranks"]:
            rank["collective_counts"] = {"AllReduce": 2}
    change(content["communicators"][0])
    return json.dumps(content, indent=2) + "\n"


def lose_rank(communicator, **status):
    lost = communicator["ranks"].pop(1)
    del lost["collective_counts"], lost["status"]
    communicator["missing_ranks"] = [{**lost, "status": status}]


# A log, its cause, its culprits, and what the finding must say.
FAULTS = {
    "a fatal warning after a harmless one": (
        init(range(4), 4)
        + warning(3, "NET/IB : mlx5_0:1 Got non-fatal async event: client reregistration(17)")
        + warning(0, "socketProgress: Connection closed by remote peer gpu1<4711>")
        + warning(3, "Cuda failure 'invalid argument'")
        + warning(3, "Error while creating shared memory segment /dev/shm/nccl-x (size 9637888)"),
        ("device-error", [3], "/dev/shm", "gpu1", "--shm-size"),
    ),
    "a warning of no known rank": (
        warning(1, "Bootstrap : no socket interface found"),
        ("rendezvous", [], "process 701", "gpu0", "NCCL_SOCKET_IFNAME"),
    ),
    "both ends of a link": (
        init(range(4), 4)
        + warning(
            2,
            "NET/IB: Got completion from peer 10.1.2.3<4711> with "
            "status=IBV_WC_RETRY_EXC_ERR(12) opcode=IBV_WC_SEND(0) vendor_err=129",
        )
        + "".join(timeout(rank) for rank in (0, 1, 3)),
        ("transport-stall", [], "gpu1", "10.1.2.3", "retries ran out"),
    ),
    "a closed connection alone": (
        warning(0, "socketProgress: Connection closed by remote peer gpu1<4711>"),
        ("rank-absent", [], "The peer is gpu1"),
    ),
    "NCCL's last error in an exception": (
        labelled(1, traceback(NCCL_ERROR + "Cuda failure 2 'out of memory'")) + summary(1, 1, [0]),
        ("device-error", [1], "out of GPU memory", "train.py:12"),
    ),
    "an unknown last error": (
        labelled(1, traceback(NCCL_ERROR + "Could not find the flux capacitor")),
        ("device-error", [], "flux capacitor"),
    ),
    "an unknown warning in a start that fails": (
        warning(1, "NET/Plugin : the moon is full")
        + nccl(1, "NCCL INFO group.cc:65 -> 2 [Async thread]"),
        ("device-error", [], "the moon is full", "gpu0"),
    ),
    "a CUDA error, not the abort after it": (
        watchdog(2, CUDA_ERROR)
        + f"  what():  {CUDA_ERROR}\n"
        + timeout(0)
        + summary(2, -6, [0, 1]),
        ("device-error", [2], "CUDA error: an illegal memory access"),
    ),
    "the odd rank of a mismatch": (
        labelled(0, mismatch(0, 8, 2, 6)) + labelled(2, mismatch(2, 6, 0, 8)) + summary(0, 1, [1]),
        ("collective-mismatch", [2], "[6] Float", "ranks 0-1"),
    ),
    "Gloo's mismatch accuses nobody": (
        "  what():  [enforce fail at pair.cc:446] op.preamble.length <= op.nbytes. 32 vs 24\n"
        + summary(1, -6, [0]),
        ("collective-mismatch", [], "32 vs 24"),
    ),
    "an exception before the mismatch that its clean-up makes": (
        labelled(1, traceback("KeyError: 'label'")) + labelled(0, mismatch(0, 8, 2, 6)),
        ("rank-exited", [1], "KeyError"),
    ),
    "models that differ": (
        labelled(0, other_model(0, 4, 2, 6))
        + labelled(1, other_model(1, 4, 2, 6))
        + labelled(2, other_model(2, 6, 0, 4)),
        ("group-creation-mismatch", [2], "another model"),
    ),
    "a DDP constructor that met another call": (
        labelled(1, other_model(1, 4, 0, 0)) + labelled(0, traceback(LOST_PEER)),
        ("group-creation-mismatch", [], "another collective"),
    ),
    "a call that another thread's timeout cut off": (
        labelled(2, traceback("RuntimeError: Application timeout caused pair closure")),
        ("rank-absent", [], "gave up waiting"),
    ),
    "a rank that the launcher had to kill": (
        labelled(0, traceback(TIMED_OUT))
        + labelled(2, traceback(TIMED_OUT))
        + f"Sending process {pid(1)} closing signal SIGTERM\n"
        + f"Unable to shutdown process {pid(1)} via 15, forcefully exiting via 9\n"
        + summary(0, 1)
        + f"  host : gpu0\n  rank : 1 (local_rank: 1)\n  exitcode : -9 (pid: {pid(1)})\n",
        ("rank-absent", [1], "only rank 1"),
    ),
    "a monitored barrier": (
        labelled(0, traceback("RuntimeError: [Rank 0]: Ranks 1, 3 failed to pass monitoredBarrier"))
        + summary(0, 1),
        ("rank-absent", [1, 3], "monitored barrier"),
    ),
    "a rank that never starts": (
        init([0, 1, 3], 4, ["START"]),
        ("rendezvous", [2], "none completed"),
    ),
    "one host's half of a start": (init([0, 1], 4, ["START"]), ("rendezvous", [], "ranks 2-3")),
    "every rank but one times out": (
        timeout(0) + timeout(1, status=False) + timeout(3),
        ("rank-absent", [2], "all_reduce #31"),
    ),
    "an all-gather gives the size": (
        timeout(1, op="_ALLGATHER_BASE", status=False).replace("NumelOut=512", "NumelOut=1024"),
        ("rank-absent", [0], "only rank 0"),
    ),
    "the last rank is silent": (
        timeout(0) + timeout(1) + failure_line(0, -6, [1, 2]),
        ("rank-absent", [2], "only rank 2"),
    ),
    "every rank times out": (
        init(range(3), 3) + timeout(0) + timeout(1, status=False) + timeout(2),
        ("transport-stall", [], "every rank timed out"),
    ),
    "an excerpt of timeouts": (timeout(2) + timeout(7), ("rank-absent", [], "ranks 2, 7")),
    "batches have numbers of their own": (
        timeout(0, 12, "COALESCED") + timeout(1, 24, "COALESCED") + timeout(2, 13, "COALESCED"),
        ("rank-absent", [], "cannot be compared"),
    ),
    "a failure line alone": (failure_line(1, -9, [0]), ("rank-killed", [1], "SIGKILL")),
    "a failure line of a later host": (
        watchdog(12, "a line") + failure_line(1, -9, [0]),
        ("rank-killed", [], "local_rank"),
    ),
    "a traceback without a label": (
        STEPS + traceback("KeyError: 'label'") + summary(1, 1, [0]),
        ("rank-exited", [1], "KeyError: 'label'", "train.py:12"),
    ),
    "tracebacks alone": (
        traceback(LOST_PEER, 20, "all_reduce") + traceback("data.BadSample: number 7"),
        ("rank-exited", [], "BadSample", "train.py:12"),
    ),
    "a spawned process": (
        traceback("torch.multiprocessing.spawn.ProcessRaisedException: ", 40)
        + "\n-- Process 3 terminated with the following error:\n"
        + traceback("ZeroDivisionError: division by zero"),
        ("rank-exited", [3], "ZeroDivisionError", "train.py:12"),
    ),
    "the scheduler's word": (
        summary(0, -9) + "slurmstepd: error: Detected 1 oom_kill event in StepId=5.0.\n",
        ("rank-killed", [0], "OOM killer", "gpu0"),
    ),
    "py-spy": (
        py_spy(0, *ALL_REDUCE) + py_spy(1, *LOADER) + py_spy(2, *ALL_REDUCE),
        ("rank-blocked", [1], "DataLoader", "train.py:17"),
    ),
    "py-spy without ranks": (
        py_spy(0, *ALL_REDUCE, option=False)
        + py_spy(1, "spin (train.py:5)", state="active", option=False),
        ("rank-busy", [], "process 701", "train.py:5"),
    ),
    "faulthandler in a log": (
        STEPS
        + labelled(0, faulthandler((C10D, 99, "barrier"), ("/job/train.py", 30, "<module>")))
        + labelled(
            1,
            faulthandler(
                (f"{SITE}/torch/serialization.py", 5, "save"), ("/job/train.py", 28, "<module>")
            ),
        ),
        ("rank-blocked", [1], "train.py:28"),
    ),
    "a crash": (
        faulthandler(
            ("/job/train.py", 7, "decode"),
            head="Fatal Python error: Segmentation fault\n\nCurrent thread",
        )
        + summary(1, -11, [0]),
        ("rank-killed", [1], "SIGSEGV", "train.py:7"),
    ),
    "ncclras: incomplete": (
        ras(
            "RUNNING  INCOMPLETE",
            "INCOMPLETE\n  Missing communicator data from 1 job process\n"
            f"  Process {pid(2)} on node gpu1 managing GPU 0\n\n#0-0 (00000abc) INCOMPLETE\n"
            f"  Missing communicator data from 1 rank\n  Rank 2 {ras_rank(2)}",
        ),
        ("rank-absent", [2], "does not answer", "gpu1"),
    ),
    "ncclras: one rank finalises": (ras_status(1, "FINALIZE"), ("rank-exited", [1], "closing")),
    "ncclras: one rank does not": (ras_status(1, "RUNNING", "FINALIZE"), ("rank-absent", [1])),
    "ncclras: two equal reports": (ras_behind(3, 5) * 2, ("rank-absent", [3], "#6")),
    "ncclras: an abort flag": (
        ras_json(lambda one: one["ranks"][2]["status"].update(abort_flag=True)),
        ("rank-exited", [2], "aborted"),
    ),
    "ncclras: a dead rank, and no comma": (
        ras_json(lambda one: lose_rank(one, unresponsive=True, considered_dead=True)).replace(
            ',\n          "status": {\n            "unresponsive', '\n"status": {\n"unresponsive'
        ),
        ("rank-killed", [1], "dead"),
    ),
    "ncclras: a rank without the communicator": (
        ras_json(lambda one: lose_rank(one, unresponsive=False, considered_dead=False)),
        ("rank-absent", [1], "lacks the communicator"),
    ),
}


def stamp(number):
    return f"2026-06-14T08:{number // 60:02}:{number % 60:02}.5Z"


def records(log):
    return [(stamp(number), line) for number, line in enumerate(log.splitlines())]


def prefixed(prefix):
    return lambda log: "".join(f"{prefix(n)}{line}\n" for n, line in enumerate(log.splitlines()))


def as_csv(log, header=("timestamp", "host", "message"), **dialect):
    text = io.StringIO()
    rows = [(time, "pod-0", line) for time, line in records(log)]
    csv.writer(text, **dialect).writerows([header, *rows] if header else rows)
    return text.getvalue()


def as_cloud_logging(log):
    labels = {"resource": {"labels": {"pod_name": "pod-0"}}}
    newest_first = reversed(records(log))
    return json.dumps(
        [{"textPayload": line, **labels, "timestamp": time} for time, line in newest_first],
        indent=2,
    )


def wrapped(width):
    return lambda log: "".join(
        line[at : at + width] + "\n"
        for line in log.splitlines()
        for at in range(0, len(line) or 1, width)
    )


FORMS = {
    "crlf": lambda log: log.replace("\n", "\r\n"),
    "blank lines": lambda log: "\n" + log.replace("\n", "\n\n"),
    "byte order mark": lambda log: "\ufeff" + log,
    "utf-16": lambda log: log.encode("utf-16"),
    "no indentation": lambda log: "\n".join(line.strip() for line in log.splitlines()),
    "quoted": prefixed(lambda n: "> "),
    "srun": prefixed(lambda n: " 0: "),
    "tee": prefixed(lambda n: "[default0]:"),
    "github": prefixed(lambda n: f"{stamp(n)} "),
    "jenkins": prefixed(lambda n: f"[{stamp(n)}] "),
    "buildkite": prefixed(lambda n: f"\x1b_bk;t={1781424000000 + n}\x07"),
    "stamped without a space": prefixed(lambda n: f"[{stamp(n)}]"),
    "syslog": prefixed(lambda n: f"Jun 14 08:15:{n % 60:02} node job[5]: "),
    "numbered": prefixed(lambda n: f"[{n + 95}] "),
    "containerd": prefixed(lambda n: f"{stamp(n)} stderr F "),
    "docker": lambda log: "".join(
        json.dumps({"log": line + "\n", "stream": "stderr", "time": time}) + "\n"
        for time, line in records(log)
    ),
    "cloud logging": as_cloud_logging,
    "cloud logging in a fence": lambda log: f"```json\n{as_cloud_logging(log)}\n```\n",
    "csv": as_csv,
    "csv with semicolons": lambda log: as_csv(log, delimiter=";", quoting=csv.QUOTE_ALL),
    "wrapped at 80": wrapped(80),
    "wrapped at 131": wrapped(131),
    "wrapped, then stamped": lambda log: FORMS["github"](wrapped(100)(log)),
}
