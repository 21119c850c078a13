"""Adds damaged copies of a folder's inputs, the same ones every time: write_mutants.py FOLDER"""

import random
import sys
from pathlib import Path

COUNT = 2000

folder = Path(sys.argv[1])
chance = random.Random(1)
seeds = [path.read_bytes() for path in sorted(folder.rglob("*")) if path.is_file()]


def part_of(data):
    start = chance.randint(0, len(data))
    return slice(start, start + chance.choice([1, 4, 80, len(data)]))


for number in range(COUNT):
    # A parser of memory has no seeds: its fuzzer reads any bytes as damage to a sound image.
    data = bytearray(chance.choice(seeds) if seeds else chance.randbytes(chance.randint(1, 64)))
    for _ in range(chance.randint(1, 3)):
        other = chance.choice(seeds or [b""])
        data[part_of(data)] = chance.choice([b"", chance.randbytes(1), other[part_of(other)]])
    (folder / f"mutant-{number}").write_bytes(data)
