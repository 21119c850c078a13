"""Runs the benchmarks, and prints one Markdown table: table.py [NAME...]

Each is a module whose rows() yields its figures. Profiles go to stderr.
"""

import importlib
import sys
import time

NAMES = [
    *("calls", "plugin", "steps", "footprint", "watcher"),
    *("attach", "crowd", "via", "groups", "commands"),
    *("formats", "scale", "runs", "dumps", "cores", "logs", "replay"),
]
HEADINGS = ["What", "Input", "Time", "Memory", "A tenth of the input", "Growth", "Peer", "Lead"]


def number(value):
    return f"{value:,.0f}" if value >= 9.95 else f"{value:#.2g}"


def duration(seconds):
    units = [("s", 1), ("ms", 1e3), ("µs", 1e6), ("ns", 1e9)]
    unit, factor = next((one for one in units if abs(seconds) * one[1] >= 0.9995), units[-1])
    return f"{number(seconds * factor)} {unit}"


def memory(cost):
    return f"{number(cost.mib)} MiB" if cost.mib else ""


def cells(row):
    cost, tenth = row.cost, row.tenth
    peer, peers_seconds = min(row.peers.items(), key=lambda peer: peer[1], default=("", 0))
    return [
        row.what,
        row.input,
        row.text or (duration(cost.seconds) if cost.seconds else ""),
        memory(cost),
        ", ".join(filter(None, [duration(tenth.seconds), memory(tenth)])) if tenth else "",
        number(cost.seconds / tenth.seconds) if tenth else "",
        f"{peer}, {duration(peers_seconds)}" if peer else "",
        number(peers_seconds / cost.seconds) if peer else "",
    ]


def main(names):
    if unknown := [name for name in names if name not in NAMES]:
        sys.exit(f"there is no benchmark named {unknown[0]}: use {', '.join(NAMES)} or soak.")
    print("| " + " | ".join(HEADINGS) + " |\n" + "|---" * len(HEADINGS) + "|")
    for name in names:
        began = time.monotonic()
        for row in importlib.import_module(name).rows():
            print("| " + " | ".join(cells(row)) + " |", flush=True)
        print(f"==> {name} took {time.monotonic() - began:.0f} s", file=sys.stderr)


if __name__ == "__main__":
    main(sys.argv[1:] or NAMES)
