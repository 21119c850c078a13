"""Takes parts out of a bundle's snapshot document, as a smaller ring or a denied read would."""

import itertools


def processes(document):
    return [one for snapshot in document["snapshots"] for one in snapshot.get("processes", [])]


def drop(item, *fields):
    for field in fields:
        item.pop(field, None)


def rank(document, pid):
    """With its children, as when its host is out of reach."""
    gone = {pid}
    while more := {p["pid"] for p in processes(document) if p.get("parent_pid") in gone} - gone:
        gone |= more
    for snapshot in document["snapshots"]:
        snapshot["processes"] = [one for one in snapshot["processes"] if one["pid"] not in gone]


def drop_ring(process):
    drop(process, "trace", "printed", "sent_signal")
    for thread in process.get("threads", []):
        drop(thread, "wait", "communicates")


def ring(document, pid):
    """A collector that loses a ring knows it, and says so."""
    for snapshot in document["snapshots"]:
        snapshot["damaged"] = True
    for process in processes(document):
        if process["pid"] == pid:
            drop_ring(process)


def rings(document):
    """As without the shim and Flight Recorder: of living ranks, Python still has the groups."""
    for snapshot in document["snapshots"]:
        snapshot["processes"] = [one for one in snapshot["processes"] if one["state"] != "gone"]
    fields = "name backend is_world size group_rank members venue".split()
    for process in processes(document):
        groups = [
            {field: group[field] for field in fields if field in group}
            for group in process.get("trace", {}).get("communicators", [])
            if group["state"] == "ready"
        ]
        drop_ring(process)
        if groups:
            process["trace"] = {"source": "none", "communicators": groups}


def stacks(document, pid=None):
    for process in processes(document):
        if pid in (None, process["pid"]):
            drop(process, "python_stacks_read", "group_creations", "profile", "values")
            for thread in process.get("threads", []):
                drop(thread, "python", "native", "exception", "activity", "joins", "python_name")


def call_sites(document):
    document["stacks"].append([])
    empty = len(document["stacks"]) - 1
    document["site_tables"] = [[empty] * len(table) for table in document["site_tables"]]


def sources(document):
    for snapshot in document["snapshots"]:
        drop(snapshot, "sources", "outlines")


def values(document):
    for frame in itertools.chain.from_iterable(document["stacks"]):
        drop(frame, "locals")
    for process in processes(document):
        drop(process, "values")


def stderr(document):
    for process in processes(document):
        drop(process, "printed")


def numbers_of(column):
    runs = (item if isinstance(item, list) else [item, 1] for item in column)
    return list(itertools.accumulate(step for step, count in runs for _ in range(count)))


def older_calls(document, keep=3):
    columns = document["columns"]
    for history in document["histories"]:
        for field in history.keys() - {"length"}:
            last = numbers_of(columns[history[field]])[-keep:]
            columns.append([now - before for before, now in zip([0, *last], last)])
            history[field] = len(columns) - 1
        history["length"] = min(history["length"], keep)


def counts(document):
    for process in processes(document):
        for group in process.get("trace", {}).get("communicators", []):
            drop(group, "site_counts", "checkpoints")


OF_ALL_RANKS = [rings, stacks, call_sites, sources, values, stderr, older_calls, counts]
OF_ONE_RANK = [rank, ring, stacks]
