"""Runs clang-tidy quickly: tidy.py BUILD CACHE FILE...

Nearly all of its time goes into the system's headers, so files with the same flags are checked as
one translation unit. A file that passed is not checked again until something it depends on changes.
"""

from __future__ import annotations

import hashlib
import json
import os
import re
import shlex
import subprocess
import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from functools import cache
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]
CONFIG = ROOT / ".clang-tidy"
BATCH_SIZE = 24
# The compiler has judged the warnings, and some of its flags are GCC's alone.
EXTRA_FLAGS = ["-Wno-error", "-Wno-unknown-warning-option", "-Wno-ignored-optimization-argument"]
INCLUDE = re.compile(r'^#include "([^"]+)"', re.MULTILINE)
# The name that a line at file scope defines, as clang-format lays it out.
DEFINITION = re.compile(
    r"^(?:(?:struct|class|enum class|enum|#define) (\w+)"
    r"|(?!(?:using )?namespace|template)[\w\[][^\n=({]*[ *&](\w+)(?:\(| =|\{|\[|;))",
    re.MULTILINE,
)


@dataclass(frozen=True)
class Source:
    path: Path
    text: str
    flags: tuple[str, ...]

    def names(self) -> set[str]:
        return {kind or other for kind, other in DEFINITION.findall(self.text)}


def read_flags(build: Path) -> dict[Path, tuple[str, ...]]:
    flags = {}
    for entry in json.loads((build / "compile_commands.json").read_text()):
        words = shlex.split(entry["command"])
        unit = Path(entry["file"])
        # A unity build's file includes the sources of one folder.
        names = INCLUDE.findall(unit.read_text()) if unit.parent.name == "Unity" else [unit]
        for name in names:
            flags[Path(name).resolve()] = tuple(words[1 : words.index("-o")])
    return flags


@cache
def project_headers(path: Path) -> list[Path]:
    folders = (ROOT, *path.parents)
    names = INCLUDE.findall(path.read_text())
    return [folder / name for name in names for folder in folders if (folder / name).is_file()]


def fingerprint(source: Source, tools: bytes) -> str:
    files = [source.path]
    for file in files:
        files += sorted(set(project_headers(file)) - set(files))
    flags = " ".join(source.flags).replace(str(ROOT), "")
    return hashlib.sha256(
        b"\0".join([tools, flags.encode(), *map(Path.read_bytes, files)])
    ).hexdigest()


def make_batches(sources: list[Source]) -> list[list[Source]]:
    """Keeps apart the files that seem to define the same name."""
    batches: list[tuple[list[Source], set[str]]] = []
    for source in sources:
        names = source.names()
        for batch, taken in batches:
            if batch[0].flags == source.flags and len(batch) < BATCH_SIZE and not names & taken:
                batch.append(source)
                taken |= names
                break
        else:
            batches.append(([source], names))
    return sorted((batch for batch, _ in batches), key=len, reverse=True)


def run_tidy(batch: list[Source]) -> tuple[bool, str]:
    """Whether it passed, and the diagnostics with each file's own name and lines."""
    places = [
        f"{source.path}:{number}"
        for source in batch
        for number in range(1, source.text.count("\n") + 1)
    ]
    folders = sorted({f"-iquote{source.path.parent}" for source in batch})
    with tempfile.NamedTemporaryFile("w", suffix=".cpp") as unit:
        unit.write("".join(source.text for source in batch))
        unit.flush()
        command = ["clang-tidy", "--quiet", f"--config-file={CONFIG}", unit.name, "--"]
        result = subprocess.run(
            [*command, *batch[0].flags, *folders, *EXTRA_FLAGS], capture_output=True, text=True
        )
    output = re.sub(
        rf"{re.escape(unit.name)}:(\d+)",
        lambda match: places[min(int(match[1]), len(places)) - 1],
        result.stdout or result.stderr,
    )
    return result.returncode == 0, output


def check(batch: list[Source]) -> list[Source]:
    """Prints the findings, and returns the files that passed."""
    passed, output = run_tidy(batch)
    if passed:
        return batch
    if len(batch) > 1 and "[clang-diagnostic-error]" in output:
        # They do not compile as one: those that the errors name go apart, or else half of them.
        named = [source for source in batch if re.search(f"{source.path}:.*: error:", output)]
        apart = named if 0 < len(named) < len(batch) else batch[::2]
        return check(apart) + check([source for source in batch if source not in apart])
    print(output, flush=True)
    return []


def main(build: Path, passes: Path, paths: list[Path]) -> int:
    flags = read_flags(build)
    # The fuzzers are built only with Clang. They use what the tool's tests use.
    usual = next(words for path, words in flags.items() if ROOT / "tests/tool" in path.parents)
    version = subprocess.check_output(["clang-tidy", "--version"])
    tools = version + CONFIG.read_bytes() + Path(__file__).read_bytes()
    sources = [Source(path, path.read_text(), flags.get(path, usual)) for path in paths]
    marks = {source: passes / fingerprint(source, tools) for source in sources}
    due = [source for source in sources if not marks[source].exists()]
    batches = make_batches(due)
    print(f"{len(due)} of {len(sources)} files to check, in {len(batches)} batches", flush=True)

    passes.mkdir(parents=True, exist_ok=True)
    with ThreadPoolExecutor(len(os.sched_getaffinity(0))) as pool:
        for passed in pool.map(check, batches):
            for source in passed:
                marks[source].touch()
    return 0 if all(mark.exists() for mark in marks.values()) else 1


if __name__ == "__main__":
    build_folder, cache_folder, *files = (Path(word).resolve() for word in sys.argv[1:])
    sys.exit(main(build_folder, cache_folder, files))
