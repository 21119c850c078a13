"""Shows what a new PyTorch changes for the shim: torch_changes.py OLD_PYTHON NEW_PYTHON [SHIM]

It lists the hooked functions that came or went, and the new methods of hooked classes.
"""

from __future__ import annotations

import re
import subprocess
import sys
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]
LIBRARIES = ("libtorch_cpu.so", "libtorch_cuda.so")
# A method that starts communication takes tensors or options. The rest need no hook.
COMMUNICATES = re.compile(r"at::Tensor|c10d::\w+Options")


def exports(library: Path) -> set[str]:
    listing = subprocess.check_output(["nm", "-DC", "--defined-only", library], text=True)
    return set(re.findall(r"^\w+ [TW] ((?:c10d|torch::autograd)::.*)$", listing, re.MULTILINE))


def torch_exports(python: str) -> set[str]:
    where = "import importlib.util; print(importlib.util.find_spec('torch').origin)"
    folder = Path(subprocess.check_output([python, "-c", where], text=True).strip()).parent / "lib"
    found = [folder / name for name in LIBRARIES if (folder / name).exists()]
    return {function for library in found for function in exports(library)}


def class_of(function: str) -> str:
    return function.partition("(")[0].rpartition("::")[0]


def main(old_python: str, new_python: str, shim: str = "") -> None:
    hooks = exports(Path(shim or ROOT / "build/release/libddpdiag.so"))
    old, new = torch_exports(old_python), torch_exports(new_python)
    classes = {class_of(hook) for hook in hooks}
    unhooked = {one for one in new - old - hooks if class_of(one) in classes}
    sections = {
        "Hooked, and gone": (old - new) & hooks,
        "New, and hooked": (new - old) & hooks,
        "New, and not hooked": set(filter(COMMUNICATES.search, unhooked)),
    }
    for title, functions in sections.items():
        print(f"{title}: {len(functions)}")
        for function in sorted(functions):
            print(f"  {function}")


if __name__ == "__main__":
    if len(sys.argv) not in (3, 4):
        sys.exit(__doc__)
    main(*sys.argv[1:])
