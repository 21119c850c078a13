"""Writes a C++ header with the layouts and addresses of one build of libnccl.so.2.

It runs inside gdb, which reads the library's DWARF:
  gdb -nx -batch -ex 'set $header = "nccl_build.h"' -x describe_build.py libnccl.so.2
"""

from __future__ import annotations

import itertools
import re
import subprocess
from collections.abc import Iterator
from pathlib import Path

import gdb

# DWARF gives layouts but not the protocol, so a build is listed only once the tests pass on it.
KNOWN_BUILDS = {"ef499dcea939dc594e1f28f9a53cc46da3e41399": "nvidia-nccl-cu13 2.32.3 for x86-64"}

# Each after the types that it points to. A pointer to any other structure becomes void*.
TYPES = """
    ncclDevWorkStorageType ncclDevWorkType ncclDevRedOp_t ncclFunc_t ncclConnFifo ncclConnInfo
    ncclDevChannelPeer ncclDevChannel ncclProgressCountersBlock ncclKernelComm ncclDevKernelArgs
    ncclDevWorkBatch ncclDevWorkColl ncclDevWorkP2p
""".split()

# The address of each, or its offset in a structure.
PLACES = {
    "kSocketSend": "&ncclNetSocket.isend",
    "kSocketTest": "&ncclNetSocket.test",
    "kSocketCloseSend": "&ncclNetSocket.closeSend",
    "kDescriptorInSocket": "&((ncclNetSocketComm*)0)->ctrlSock.socketDescriptor",
}

JUMP_SIZE = 13
PROTOCOLS = ["LL", "LL128", "Simple"]
OPERATORS, DATA_TYPES = 5, 12
# The rows of ncclDevFuncRowToId after its first: a collective, whether it reduces, its algorithms.
KERNEL_ROWS = [
    ("AllGather", False, "Ring CollNetDirect NVLS PAT"),
    ("Broadcast", False, "Ring"),
    ("AllGatherV", False, "Ring"),
    ("AllReduce", True, "Tree Ring CollNetDirect CollNetChain NVLS NVLSTree"),
    ("Reduce", True, "Ring"),
    ("ReduceScatter", True, "Ring CollNetDirect NVLS PAT"),
]


def declaration(kind: gdb.Type, name: str) -> str:
    kind = kind.strip_typedefs().unqualified()
    if kind.code == gdb.TYPE_CODE_ARRAY:
        return declaration(kind.target(), f"{name}[{kind.range()[1] + 1}]")
    if kind.code == gdb.TYPE_CODE_PTR:
        target = kind.target().strip_typedefs().unqualified()
        known = target.code in (gdb.TYPE_CODE_INT, gdb.TYPE_CODE_PTR) or target.name in TYPES
        return declaration(target, f"*{name}") if known else f"void *{name}"
    if kind.name not in TYPES and kind.code in (gdb.TYPE_CODE_STRUCT, gdb.TYPE_CODE_UNION):
        keyword = "union" if kind.code == gdb.TYPE_CODE_UNION else "struct"
        return f"{keyword} {members(kind)} {name}"
    if kind.name not in TYPES and kind.code == gdb.TYPE_CODE_ENUM:
        return f"uint{8 * kind.sizeof}_t {name}"
    return f"{kind.name} {name}"


def members(kind: gdb.Type) -> str:
    lines = [
        declaration(field.type, field.name or "") + (f" : {field.bitsize}" if field.bitsize else "")
        for field in kind.fields()
    ]
    return "{\n" + "".join(f"{line};\n" for line in lines) + "}"


def definition(name: str) -> Iterator[str]:
    kind = gdb.lookup_type(name).strip_typedefs()
    if kind.code == gdb.TYPE_CODE_ENUM:
        values = ", ".join(f"{field.name} = {field.enumval}" for field in kind.fields())
        yield f"enum {name} : uint{8 * kind.sizeof}_t {{ {values} }};"
        return
    yield f"struct {name} {members(kind)};"
    yield f"static_assert(sizeof({name}) == {kind.sizeof});"
    for field in kind.fields():
        if field.name and not field.bitsize:
            yield f"static_assert(offsetof({name}, {field.name}) == {field.bitpos // 8});"


def table(element: str, name: str, rows: list[str]) -> str:
    return (
        f"inline constexpr {element} {name}[] = {{\n" + "".join(f"{{{r}}},\n" for r in rows) + "};"
    )


def symbol_tables(library: str) -> Iterator[str]:
    listing = subprocess.run(
        ["nm", "--print-size", "--demangle", library], capture_output=True, text=True, check=True
    ).stdout
    runtime = re.findall(r"^(\w+) (\w+) t (cuda[A-Z]\w+)$", listing, re.MULTILINE)
    nvml = re.findall(r"^(\w+) \w+ b .*::pfn_(nvml\w+)$", listing, re.MULTILINE)
    yield "struct Symbol { const char* name; uintptr_t address; };"
    yield table(
        "Symbol",
        "kRuntimeFunctions",
        [f'"{name}", 0x{at}' for at, size, name in runtime if int(size, 16) >= JUMP_SIZE],
    )
    yield table("Symbol", "kNvmlPointers", [f'"{name}", 0x{at}' for at, name in nvml])


def ring_kernels() -> Iterator[str]:
    """Signed and unsigned integers share a kernel, which is listed under the unsigned type."""
    ids = gdb.parse_and_eval("(int*)&ncclDevFuncRowToId")
    rows = itertools.count(1)
    kernels = {}
    for collective, reduces, algorithms in KERNEL_ROWS:
        arithmetic = (range(OPERATORS), range(DATA_TYPES)) if reduces else ([0], [1])
        for operator, kind, *method in itertools.product(
            *arithmetic, algorithms.split(), PROTOCOLS
        ):
            number = int(ids[next(rows)])
            if method == ["Ring", "Simple"] and number >= 0:
                kernels[number] = f"ncclFunc{collective}, ncclDevRedOp_t({operator}), {kind}"
    yield "struct RingKernel { unsigned id; ncclFunc_t collective; ncclDevRedOp_t op; int type; };"
    yield table("RingKernel", "kRingKernels", [f"{n}, {row}" for n, row in kernels.items()])


def describe(library: gdb.Objfile) -> Iterator[str]:
    yield "// Generated by describe_build.py.\n#pragma once"
    yield "#include <cstddef>\n#include <cstdint>\nnamespace device::nccl {"
    yield f'inline constexpr char kBuildName[] = "{KNOWN_BUILDS[library.build_id]}";'
    build_id = bytes.fromhex(library.build_id)
    yield f"inline constexpr unsigned char kBuildId[] = {{{', '.join(map(str, build_id))}}};"
    with open(library.filename, "rb") as file:
        yield f"inline constexpr uintptr_t kBuildIdAddress = {file.read(4096).index(build_id)};"
    for name in TYPES:
        yield from definition(name)
    for name, expression in PLACES.items():
        yield f"inline constexpr uintptr_t {name} = {int(gdb.parse_and_eval(expression))};"
    yield from symbol_tables(library.filename)
    yield from ring_kernels()
    yield "}"


def main() -> None:
    library = gdb.objfiles()[0]
    if library.build_id not in KNOWN_BUILDS:
        known = " or ".join(KNOWN_BUILDS.values())
        gdb.write(f"{library.filename} is an unknown build of NCCL: the tests need {known}.\n")
        gdb.execute("quit 1")
    gdb.execute("set language c++")
    header = Path(gdb.convenience_variable("header").string())
    header.write_text("\n".join(describe(library)) + "\n")


if __name__ == "__main__":
    main()
