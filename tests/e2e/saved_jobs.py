"""What hung jobs leave behind, made without PyTorch, and `ddpdiag report` to read it."""

import json
import os
import pickle
import subprocess
from pathlib import Path

from harness import DDPDIAG, PATIENCE, ROOT

DATA = ROOT / "tests/data"
LOGS = DATA / "logs"


def report(*arguments, env=None, **options):
    return subprocess.run(
        [DDPDIAG, "report", *arguments],
        capture_output=True,
        timeout=PATIENCE,
        env={**os.environ, "GITHUB_ACTIONS": "false", **(env or {})},
        **options,
    )


def diagnosis(*paths, **options):
    result = report("--format", "json", *paths, **options)
    assert result.stdout, result.stderr
    return json.loads(result.stdout)


def root_cause(found):
    finding = found["findings"][0]
    return finding["cause"], finding["culprit_ranks"]


def lines_of(found):
    return {(Path(at["file"]).name, at["line"]) for at in found["findings"][0]["locations"]}


def line_marked(path, comment):
    lines = path.read_text().splitlines()
    return path.name, next(n for n, line in enumerate(lines, 1) if line.endswith(f"# {comment}"))


def dump(rank, world, late, steps=3, tensor_parallel=2, file="model.py", function="forward"):
    """One rank's dump of a tensor- and data-parallel job.

    Rank `late` never makes its last tensor-parallel call, so everyone waits for it, most of them
    through another rank.
    """
    node, slot = divmod(rank, tensor_parallel)
    groups = {
        "0": range(world),
        f"dp{slot}": range(slot, world, tensor_parallel),
        f"tp{node}": range(node * tensor_parallel, (node + 1) * tensor_parallel),
    }
    _, data, tensor = groups
    calls = [(group, step) for step in range(1, steps + 1) for group in (tensor, data)]
    if late in groups[tensor]:
        del calls[-2 if rank == late else -1 :]
    entries = []
    for index, (group, step) in enumerate(calls):
        done = rank == late or index < len(calls) - 1
        line = 40 if group == tensor else 77
        entries.append(
            {
                "record_id": index,
                "pg_id": list(groups).index(group),
                "process_group": (group, "undefined"),
                "profiling_name": "nccl:all_reduce",
                "collective_seq_id": step,
                "p2p_seq_id": 0,
                "op_id": step,
                "is_p2p": False,
                **{f"{side}_sizes": [[64, line]] for side in ("input", "output")},
                **{f"{side}_dtypes": ["Float"] for side in ("input", "output")},
                "state": "completed" if done else "scheduled",
                "retired": done,
                "time_created_ns": 1_800_000_000 * 10**9 + index * 10**6,
                "frames": [
                    {"filename": file, "line": line, "name": function},
                    {"filename": "train.py", "line": 120, "name": "<module>"},
                ],
            }
        )
    config = {
        name: {"name": name, "desc": "default_pg" if name == "0" else "", "ranks": str([*ranks])}
        for name, ranks in groups.items()
    }
    return {"version": "2.10", "pg_config": config, "entries": entries}


def write_dumps(folder, world=8, late=5, name="trace_{}", protocol=2, **options):
    folder.mkdir(parents=True, exist_ok=True)
    for rank in range(world):
        data = pickle.dumps(dump(rank, world, late, **options), protocol=protocol)
        (folder / name.format(rank)).write_bytes(data)
    return folder


def write_mismatch(path, world):
    """`collect` output of a job whose last rank is in a barrier, and the rest in an all_reduce."""
    columns = [[[1, 50]], [1, [0, 49]], [1, [0, 48], 8], [1, [0, 48], 1], [1, [0, 48], -1]]

    def process(rank):
        calls = 1 if rank == world - 1 else 0
        group = {"name": "0", "backend": "nccl", "is_world": True, "size": world}
        group |= {"group_rank": rank, "collective_count": 50, "collectives": calls}
        return {
            "pid": 1000 + rank % 8,
            "environment": {"RANK": str(rank), "WORLD_SIZE": str(world)},
            "trace": {"source": "flight_recorder", "sites": 0, "communicators": [group]},
        }

    document = {
        "format": "ddpdiag-snapshots",
        "version": 1,
        "columns": columns,
        "stacks": [
            [],
            *([{"file": "/src/train.py", "line": n, "function": "main"}] for n in (6, 9)),
        ],
        "site_tables": [[0, 1, 2]],
        "histories": [
            {"length": 50, "seq": 0, "order": 0, "state": 4, "kind": kind, "site": site}
            for kind, site in ((1, 1), (2, 3))
        ],
        "snapshots": [
            {"host": f"node{first // 8}", "processes": [*map(process, range(first, world)[:8])]}
            for first in range(0, world, 8)
        ],
    }
    path.write_text(json.dumps(document, separators=(",", ":")))
    return path
