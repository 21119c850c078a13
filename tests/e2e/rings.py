"""Runs commands under the shim alone, and reads back what their rings hold."""

import json
import os
import re
import subprocess
from collections import defaultdict
from itertools import accumulate
from pathlib import Path
from types import SimpleNamespace

from harness import BUILD, ON_DEVICE, PATIENCE, SHIM, Command

PROGRAMS = BUILD / "tests/programs"
JOBS = Path(__file__).parent / "hook_jobs"

# The numbers of analyzers/model/trace.h.
NAMES = {
    "kind": dict(
        enumerate(
            "unknown all_reduce broadcast reduce all_gather gather scatter reduce_scatter "
            "all_to_all barrier monitored_barrier send recv".split()
        )
    ),
    "type": {-1: None, 0: "uint8", 3: "int32", 4: "int64", 6: "float32", 7: "float64"},
    "reduction": {-1: None, 0: "sum", 1: "avg", 2: "product", 3: "min", 4: "max"},
    "state": {0: "pending", 1: "finished", 2: "failed"},
}
BLANK_CALL = {
    **dict.fromkeys("seq order kind tag site model step state ticket".split(), 0),
    **dict.fromkeys("type reduction count peer".split(), -1),
}


def line_of(path, marker):
    """The number of the one line that ends in this comment."""
    lines = Path(path).read_text().splitlines()
    (number,) = [index + 1 for index, line in enumerate(lines) if line.endswith(f" {marker}")]
    return number


def operations(calls):
    return [(call.kind, call.count, call.type, call.peer, call.reduction) for call in calls]


def device_work(output):
    """By pid, the functions in the simulated device's trace that give it work or wait for it."""
    calls = defaultdict(list)
    work = r"device (\d+) .*: (\w*(?:Launch|Memcpy|Memset|Synchronize)\w*)$"
    for pid, function in re.findall(work, output, re.MULTILINE):
        calls[int(pid)].append(function)
    return calls


class Recorded:
    """One process. Its groups have lists of calls, each with a `stack`."""

    def __init__(self, document, process):
        self.document = document
        self.trace = process["trace"]
        self.pid = process["pid"]
        self.gaps = process.get("gaps", [])
        self.stderr = process.get("printed", {}).get("last_words", "")
        self.threads = process.get("threads", [])
        self.groups = [self._group(group) for group in self.trace.get("communicators", [])]

    def stack(self, site):
        return self.document["stacks"][self.document["site_tables"][self.trace["sites"]][site]]

    def waits(self):
        return [thread["wait"] for thread in self.threads if "wait" in thread]

    def _column(self, index):
        runs = [
            run if isinstance(run, list) else [run, 1] for run in self.document["columns"][index]
        ]
        return list(accumulate(step for step, times in runs for _ in range(times)))

    def thread_of(self, call):
        starts = self.trace["starts"]
        threads = dict(zip(self._column(starts["order"]), self._column(starts["thread"])))
        return threads[call.order]

    def _calls(self, index):
        table = {} if index is None else self.document["histories"][index]
        calls = [SimpleNamespace() for _ in range(table.get("length", 0))]
        for field, blank in BLANK_CALL.items():
            values = self._column(table[field]) if field in table else [blank] * len(calls)
            for call, value in zip(calls, values):
                setattr(call, field, NAMES.get(field, {}).get(value, value))
        for call in calls:
            call.stack = self.stack(call.site)
        return calls

    def _group(self, group):
        decoded = {
            "members": self._column(group["members"]) if "members" in group else [],
            "collectives": self._calls(group.get("collectives")),
            "transfers": self._calls(group.get("transfers")),
        }
        return SimpleNamespace(**{**group, **decoded})


def read_rings(folder):
    """The recorded processes by pid, oldest first."""
    command = [PROGRAMS / "read_rings/read_rings", folder]
    document = json.loads(subprocess.check_output(command, timeout=PATIENCE))
    (snapshot,) = document["snapshots"]
    assert "gaps" not in snapshot, snapshot["gaps"]
    return {item["pid"]: Recorded(document, item) for item in snapshot.get("processes", [])}


class Shimmed(Command):
    """A command with the shim preloaded, and no ddpdiag watching it."""

    def __init__(self, arguments, folder, env=None, device=False, before_shim=()):
        self.rings = Path(folder) / "rings"
        self.rings.mkdir(mode=0o700, exist_ok=True)
        preload = ":".join(map(str, [*before_shim, SHIM]))
        shim = {"LD_PRELOAD": preload, "DDPDIAG_RINGS": str(self.rings)}
        wrapper = [ON_DEVICE] if device else []
        super().__init__([*wrapper, *arguments], folder, {**shim, **(env or {})})

    def read(self):
        return read_rings(self.rings)

    def files(self):
        return sorted(os.listdir(self.rings))


def finish(command):
    """Waits for the command to succeed, and returns it."""
    with command:
        assert command.wait() == 0
    return command
