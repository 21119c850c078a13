"""`report` on long logs, beside `grep -ciE 'error|timeout'`, which only counts lines."""

import csv
import io
import itertools
import json

from log_lines import call, init, labelled, summary, timeout, traceback, warning, watchdog
from measuring import Row, ddpdiag, measure, scratch

MIB = 250
WORLD = 512


def training():
    yield warning(3, "NET/IB : mlx5_0:1 Got async event : port error")
    for step in itertools.count():
        yield "".join(
            f"2026-06-14 08:15:00,123 INFO rank {rank} step {step} loss 2.{step} lr 0.0003\n"
            for rank in range(64)
        )
        yield watchdog(step % WORLD, "A warning that means nothing")


def collectives():
    yield init(range(WORLD), WORLD)
    for number in itertools.count():
        yield "".join(call(rank, number) for rank in range(WORLD))


def tracebacks():
    for number in itertools.count():
        yield labelled(1, traceback(f"KeyError: {number}")) + summary(1, 1, [0])


def as_docker(text):
    return "".join(
        json.dumps({"log": line, "stream": "stderr", "time": "2026-06-14T08:15:00Z"}) + "\n"
        for line in text.splitlines(True)
    )


def as_csv(text):
    table = io.StringIO()
    csv.writer(table).writerows(["2026-06-14T08:15:00Z", line] for line in text.splitlines())
    return table.getvalue()


def write(path, size, pieces, wrap=str, head=""):
    with path.open("w") as log:
        log.write(head)
        for piece in pieces():
            if (size := size - log.write(wrap(piece))) <= 0:
                break
        log.write(wrap(timeout(0) + timeout(2)))
    return path


def rows():
    kinds = {
        "training output": [training],
        "Docker's JSON": [training, as_docker],
        "a CSV export": [training, as_csv, "timestamp,message\n"],
        "NCCL's call log": [collectives],
        "nothing but failed runs": [tracebacks],
    }
    with scratch() as folder:
        path = folder / "job.log"
        for name, kind in kinds.items():
            tenth, cost = (ddpdiag("report", write(path, n << 20, *kind)) for n in (MIB // 10, MIB))
            grep = measure(["grep", "-ciE", "error|timeout", path]).seconds
            yield Row("`report` on a log", f"{MIB} MiB of {name}", cost, tenth, {"grep": grep})
