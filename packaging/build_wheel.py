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
# From Debian 12, whose builds of these need nothing of a newer glibc. conda-forge lacks libcsv, and
# its RE2 needs a newer libstdc++ than the wheel's tag allows, so Debian's is linked statically.
DEBIAN_LIB = Path(f"/usr/lib/{platform.machine()}-linux-gnu")
DEBIAN_FILES = {
    "include": [Path("/usr/include/csv.h")],
    "include/re2": [*Path("/usr/include/re2").glob("*.h")],
    "lib": [DEBIAN_LIB / name for name in ("libcsv.so", "libcsv.so.3", "libre2.a")],
}
DEBIAN_LICENCES = {
    "libcsv-dev": ["/usr/share/doc/libcsv-dev/copyright", "/usr/share/common-licenses/LGPL-2.1"],
    "libre2-dev": ["/usr/share/doc/libre2-dev/copyright"],
}
RE2_PC = f"Name: re2\nDescription: RE2\nVersion: 0\nLibs: -L{PREFIX}/lib -lre2\n"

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
    for name, texts in DEBIAN_LICENCES.items():
        version = run("dpkg-query", "--show", "--showformat=${source:Version}", name)
        folder = data / f"share/doc/ddpdiag/licenses/{name}-{version}"
        folder.mkdir()
        for text in texts:
            shutil.copy(text, folder)


def add_debians_libraries() -> None:
    for folder, files in DEBIAN_FILES.items():
        (PREFIX / folder).mkdir(exist_ok=True)
        for file in files:
            if not file.exists():
                sys.exit(
                    f"{file} is missing: the wheel needs Debian's {', '.join(DEBIAN_LICENCES)}"
                )
            shutil.copy(file, PREFIX / folder)
    (PREFIX / "lib/pkgconfig/re2.pc").write_text(RE2_PC)


def main(output: Path) -> None:
    add_debians_libraries()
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
