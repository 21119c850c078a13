"""Builds the self-contained wheel: build_wheel.py FOLDER. Run it through scripts/wheel.

It runs in a conda environment whose compiler targets glibc 2.28, and copies that environment's
libraries into the wheel with their licences.
"""

from __future__ import annotations

import json
import os
import platform
import re
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import Any

ROOT = Path(__file__).resolve().parents[1]
PREFIX = Path(sys.prefix)
TAG = f"manylinux_2_28_{platform.machine()}"
ON_EVERY_SYSTEM = re.compile(r"(ld-linux.*|lib(c|m|dl|rt|pthread|util|gcc_s))\.so")
COMPILED_IN = ("cli11", "fmt", "nlohmann_json", "libstdcxx")
# These allow a binary to be passed on, and put no terms on the program that links it.
ALLOWED = re.compile(
    r"(0BSD|Apache-2\.0|BSD-[23]-Clause|bzip2-1\.0\.6|LGPL-[23]\.[01]-(only|or-later)|MIT|Zlib"
    r"|GPL-3\.0-only WITH GCC-exception-3\.1)"
)
# conda-forge lacks libcsv, so the wheel takes Debian's, which needs nothing of a newer glibc.
CSV_FILES = {
    Path("/usr/include/csv.h"): "include/csv.h",
    Path(f"/usr/lib/{platform.machine()}-linux-gnu/libcsv.so.3"): "lib/libcsv.so.3",
    Path(f"/usr/lib/{platform.machine()}-linux-gnu/libcsv.so"): "lib/libcsv.so",
}
CSV_LICENCES = [
    Path("/usr/share/doc/libcsv3/copyright"),
    Path("/usr/share/common-licenses/LGPL-2.1"),
]

Package = dict[str, Any]


def run(*command: str | Path) -> str:
    return subprocess.check_output(command, text=True)


def module(*command: str | Path) -> str:
    return run(sys.executable, "-m", *command)


def bundle_libraries(program: Path, folder: Path) -> set[Path]:
    """Returns the files that were copied."""
    copied: set[Path] = set()
    binaries = [program]
    for binary in binaries:
        for name in run("patchelf", "--print-needed", binary).split():
            if ON_EVERY_SYSTEM.match(name) or (folder / name).exists():
                continue
            copied.add((PREFIX / "lib" / name).resolve())
            binaries.append(Path(shutil.copy(PREFIX / "lib" / name, folder)))
            run(os.environ["STRIP"], "--strip-unneeded", folder / name)
        # Unlike a RUNPATH, it comes before a cluster's LD_LIBRARY_PATH.
        path = "$ORIGIN/../lib/ddpdiag" if binary == program else "$ORIGIN"
        run("patchelf", "--force-rpath", "--set-rpath", path, binary)
    return copied


def packages_of(libraries: set[Path]) -> list[Package]:
    files = {str(library.relative_to(PREFIX)) for library in libraries}
    installed = [json.loads(path.read_text()) for path in (PREFIX / "conda-meta").glob("*.json")]
    return [one for one in installed if one["name"] in COMPILED_IN or files & set(one["files"])]


def add_licence(package: Package, folder: Path) -> None:
    name = f"{package['name']}-{package['version']}"
    if not ALLOWED.fullmatch(package["license"]):
        sys.exit(f"{name} has the licence {package['license']}, which has not been checked")
    unpacked = Path(package["link"]["source"])
    texts = [*unpacked.glob("info/licenses/**/*"), *unpacked.glob("share/licenses/**/*")]
    if not texts:
        sys.exit(f"{name} comes without its licence's text")
    (folder / name).mkdir(parents=True)
    for text in filter(Path.is_file, texts):
        shutil.copy(text, folder / name)
    if package["name"] not in COMPILED_IN:
        shutil.copytree(unpacked / "info/recipe", folder / name / "recipe")


def make_self_contained(unpacked: Path) -> None:
    (data,) = unpacked.glob("*.data/data")
    for injected in data.glob("lib/ddpdiag/libddpdiag*.so"):
        run("patchelf", "--remove-rpath", injected)
    libraries = bundle_libraries(data / "bin/ddpdiag", data / "lib/ddpdiag")
    for package in packages_of(libraries):
        add_licence(package, data / "share/doc/ddpdiag/licenses")
    version = run("dpkg-query", "--show", "--showformat=${source:Version}", "libcsv3")
    folder = data / f"share/doc/ddpdiag/licenses/libcsv-{version}"
    folder.mkdir()
    for text in CSV_LICENCES:
        shutil.copy(text, folder)


def main(output: Path) -> None:
    if missing := [path for path in (*CSV_FILES, *CSV_LICENCES) if not path.exists()]:
        sys.exit(f"{missing[0]} is missing: the wheel needs Debian's libcsv-dev, with its licence")
    for path, place in CSV_FILES.items():
        shutil.copy(path, PREFIX / place)
    settings = ["-Ccmake.define.DDPDIAG_PORTABLE=ON", f"-Cbuild-dir={ROOT}/build/wheel"]
    with tempfile.TemporaryDirectory() as name:
        scratch = Path(name)
        module("pip", "wheel", "--no-deps", "--wheel-dir", scratch, *settings, ROOT)
        (plain,) = scratch.glob("*.whl")
        module("wheel", "unpack", "--dest", scratch / "unpacked", plain)
        (unpacked,) = (scratch / "unpacked").iterdir()
        make_self_contained(unpacked)
        module("wheel", "pack", "--dest-dir", scratch, unpacked)
        wheel = scratch / module("wheel", "tags", "--platform-tag", TAG, plain).strip()
        verdict = " ".join(module("auditwheel", "show", wheel).split())
        glibc = re.search(r'following platform tag: "manylinux_2_(\d+)_', verdict)
        if not glibc or int(glibc[1]) > 28:
            sys.exit(f"auditwheel does not confirm {TAG}: {verdict}")
        output.mkdir(parents=True, exist_ok=True)
        print(shutil.copy(wheel, output))


if __name__ == "__main__":
    main(Path(sys.argv[1]))
