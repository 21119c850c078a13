"""Cores for tests: the kernel's, gdb's, and small ones that are made up."""

import contextlib
import os
import platform
import resource
import signal
import struct
import subprocess
from pathlib import Path

from harness import wait_until

UNLIMITED = (resource.RLIM_INFINITY, resource.RLIM_INFINITY)


def has_plain_cores():
    pattern = Path("/proc/sys/kernel/core_pattern").read_text()
    return pattern.startswith("core") and "/" not in pattern


def require_plain_cores():
    assert has_plain_cores(), "this needs a kernel.core_pattern such as `core`"


def allow_cores():
    """For a command's preexec_fn."""
    resource.setrlimit(resource.RLIMIT_CORE, UNLIMITED)


def state_of(pid):
    with contextlib.suppress(OSError):
        return Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()[0]
    return "Z"


def take_core(folder, name):
    [core] = folder.glob("core*")
    (folder / "dumped").mkdir(exist_ok=True)
    return core.rename(folder / "dumped" / name)


def abort(job, pids):
    """Their cores. They share a folder, so each is aborted in turn while all others are stopped."""
    require_plain_cores()
    for pid in job.pids():
        os.kill(pid, signal.SIGSTOP)
    cores = []
    for pid in pids:
        wait_until(lambda pid=pid: state_of(pid) == "T", "the stop")
        resource.prlimit(pid, resource.RLIMIT_CORE, UNLIMITED)
        os.kill(pid, signal.SIGABRT)
        os.kill(pid, signal.SIGCONT)
        wait_until(lambda pid=pid: state_of(pid) == "Z", "the core")
        cores.append(take_core(job.folder, f"core.{pid}"))
    return cores


def gcore(job, pids):
    gdb = ["gdb", "-nx", "-batch", "-iex", "set debuginfod enabled off", "-readnever"]
    cores = []
    for pid in pids:
        subprocess.run([*gdb, "-p", str(pid), "-ex", "gcore core"], cwd=job.folder, check=True)
        cores.append(take_core(job.folder, f"core.{pid}"))
    return cores


def dump(job, pids):
    """gdb's cores where the kernel's would go to a program such as apport."""
    return (abort if has_plain_cores() else gcore)(job, pids)


def note(kind, body):
    return struct.pack("<III8s", 5, len(body), kind, b"CORE") + body + bytes(-len(body) % 4)


def made_up_core(pid=4242, variables=("RANK=1", "WORLD_SIZE=2"), files=1, machine=None):
    """One thread of `python train.py`, which died of SIGSEGV in a library that is missing."""
    stack, library = 0x7000_0000, 0x1000_0000
    is_x86 = platform.machine() == "x86_64"
    machine = machine or (62 if is_x86 else 183)
    text = "\0".join(["python", "train.py", *variables, "/bin/python", ""]).encode()
    words = struct.pack("<QQ", 2, stack + 1040).ljust(1008, b"\0")
    memory = (words + f"{pid:16}".encode() + b"x86_64".ljust(16, b"\0") + text).ljust(4096, b"\0")
    program = stack + 1040 + text.index(b"/bin/python")
    auxiliary = {9: library, 15: stack + 1024, 25: stack + 1008, 31: program}
    registers = [0] * (27 if is_x86 else 34)
    if is_x86:
        registers[15], registers[16], registers[19] = 2**64 - 1, library + 64, stack + 512
    else:
        registers[32], registers[31] = library + 64, stack + 512
    status = struct.pack(f"<12xh18xi76x{len(registers)}Q8x", signal.SIGSEGV, pid, *registers)
    mapped = struct.pack("<5Q", files, 4096, library, library + 4096, 0) + b"/gone/libtrain.so\0"
    notes = b"".join(
        [
            note(1, status),
            note(3, struct.pack("<24xii8x16s80x", pid, 1, b"python")),
            note(0x53494749, struct.pack("<iii116x", signal.SIGSEGV, 0, 1)),
            note(6, b"".join(struct.pack("<QQ", *entry) for entry in auxiliary.items())),
            note(0x46494C45, mapped),
        ]
    )
    ident = b"\x7fELF\2\1\1".ljust(16, b"\0")
    header = struct.pack("<16sHHIQQQIHHH6x", ident, 4, machine, 1, 0, 64, 0, 0, 64, 56, 3)
    segments = [(4, 0, 0, notes), (1, 5, library, header), (1, 6, stack, memory)]
    table, offset = b"", 64 + 56 * len(segments)
    for kind, flags, address, stored in segments:
        table += struct.pack("<II6Q", kind, flags, offset, address, 0, len(stored), 4096, 4)
        offset += len(stored)
    return header + table + b"".join(stored for *_, stored in segments)
