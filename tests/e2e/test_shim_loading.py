"""What the shim exports and needs, and how its hooks find the real functions."""

import json
import re
import subprocess
import sys
from pathlib import Path

import nvidia
import pytest
from harness import DDPDIAG, ON_DEVICE, ROOT, SHIM, Command
from rings import JOBS, PROGRAMS, Shimmed, finish

LATE = PROGRAMS / "late_libraries"
LIBC_HOOKS = """
    fork execv execve execvp _exit wait waitpid wait4 waitid kill killpg write fwrite fputs
    sigaction getenv setenv putenv ddpdiag_plugin_events __asan_default_options
"""

# A function that NCCL adds must be hooked, or listed here with its reason.
NOT_HOOKED = {
    "queries and settings": """
        CommCount CommCuDevice CommGetUniqueId CommMemStats CommQueryProperties CommUserRank
        GetErrorString GetLastError GetUniqueId GetVersion ParamBind ParamDumpAll ParamGet
        ParamGetAllParameterKeys ParamGetI8 ParamGetI16 ParamGetI32 ParamGetI64 ParamGetParameter
        ParamGetStr ParamGetU8 ParamGetU16 ParamGetU32 ParamGetU64 RedOpCreatePreMulSum
        RedOpDestroy ResetDebugInit ResetDebugInitInternal SetEncryption""",
    "memory, which docs/shim.md lists as unseen": """
        CommDeregister CommRegister CommResume CommSuspend CommWindowDeregister CommWindowRegister
        MemAlloc MemFree WinGetUserPtr""",
    "one-sided calls and the device API, likewise": """
        DevCommCreate DevCommDestroy GetCftDeviceLeInfo GetLsaDevicePointer
        GetLsaMultimemDevicePointer GetMultimemDeviceLeInfo GetMultimemDevicePointer
        GetPeerDeviceLeInfo GetPeerDevicePointer GinBarrierCreateRequirement
        GinInboxA2ACreateRequirement GinOutboxCreateRequirement LLA2ACalcSlots
        LLA2ACreateRequirement LsaBarrierCreateRequirement PutSignal Signal TeamCft TeamCftMultimem
        TeamLsa TeamRail TeamRankToLsa TeamRankToWorld TeamWorld WaitSignal""",
}


def real_library(pattern):
    return next(path for root in nvidia.__path__ for path in Path(root).glob(f"*/lib/{pattern}"))


def exports(library, prefix=""):
    lines = subprocess.check_output(["nm", "-D", "--defined-only", library], text=True).splitlines()
    return {name for line in lines if re.match(prefix, name := line.split()[-1].split("@")[0])}


def python(code, *arguments):
    return [sys.executable, "-c", f"import ctypes, sys\n{code}", *arguments]


def test_every_function_of_nccl_is_hooked_or_knowingly_left():
    left = {f"nccl{name}" for names in NOT_HOOKED.values() for name in names.split()}
    hooked = exports(SHIM, "nccl")
    assert exports(real_library("libnccl.so.2"), "nccl") - hooked - left == set()
    assert hooked & left == set()


def test_the_shim_exports_only_hooks():
    hooks = exports(
        SHIM,
        r"nccl|(__)?cuda|_ZN4c10d|_ZN5torch8autograd(6Engine7execute|8profiler25record_function_enter_new)",
    )
    assert exports(SHIM) - hooks == set(LIBC_HOOKS.split())
    # A constructor or destructor of a class that only mirrors PyTorch's would replace the real one.
    assert not {name for name in hooks if re.search(r"(Options|ReduceOp)[CD][012]E", name)}


def test_hooks_of_methods_have_even_addresses_in_a_build_for_size(tmp_path):
    source, built = ROOT / "inject/hooks/c10d_work.cpp", tmp_path / "hooks.o"
    subprocess.run(["c++", "-std=c++20", "-Os", "-I", ROOT, "-c", source, "-o", built], check=True)
    hooks = re.findall(r"(\w+) T _ZN4c10d", subprocess.check_output(["nm", built], text=True))
    assert {int(address, 16) % 2 for address in hooks} == {0}


def test_the_shim_needs_only_libc_and_libgcc():
    dynamic = subprocess.check_output(["readelf", "-d", SHIM], text=True)
    needed = set(re.findall(r"\(NEEDED\).*\[(?:(ld)-linux|(\w+))", dynamic))
    # Before 2.34, glibc came in several files.
    assert {"".join(name) for name in needed} - {"ld", "libdl", "libpthread"} == {
        "libc",
        "libgcc_s",
    }


@pytest.mark.parametrize(
    ("pattern", "prefix"), [("libnccl.so.2", "nccl"), ("libcudart.so.1?", "(__)?cuda")]
)
def test_hooks_return_what_nvidias_libraries_return(pattern, prefix, tmp_path):
    library, names = real_library(pattern), sorted(exports(SHIM, prefix))
    assert set(names) <= exports(library)
    command = [sys.executable, JOBS / "call_every_hook.py", library, *names]
    no_device = {"CUDA_VISIBLE_DEVICES": "", "NCCL_SOCKET_IFNAME": "lo", "NCCL_RAS_ENABLE": "0"}
    plain, shimmed = (
        json.loads(finish(start(command, tmp_path, no_device)).output().splitlines()[-1])
        for start in (Command, Shimmed)
    )
    assert shimmed == {name: {**answer, "hooked": True} for name, answer in plain.items()}
    assert not any(answer["hooked"] for answer in plain.values())
    if prefix == "nccl":
        assert re.search("47.*31", shimmed["words"]["result"])


def test_a_hook_with_no_library_behind_it_returns_an_error(tmp_path):
    code = "shim = ctypes.CDLL(None); print(shim.cudaDeviceSynchronize(), shim.ncclGroupStart())"
    assert finish(Shimmed(python(code), tmp_path)).output() == "302 2\n"


@pytest.mark.parametrize("order", [(12, 13), (13, 12)])
@pytest.mark.parametrize("mode", ["RTLD_LOCAL", "RTLD_GLOBAL"])
def test_late_libraries_get_the_calls_that_they_get_without_the_shim(order, mode, tmp_path):
    code = f"""
plugins = [ctypes.CDLL(path, ctypes.{mode}) for path in sys.argv[1:]]
print([(plugin.ask_runtime(), plugin.ask_nccl(None)) for plugin in plugins * 2])"""
    command = python(code, *(LATE / f"liblate_plugin{major}.so" for major in order))
    # NCCL's symbols have no versions, so a global one serves both.
    answers = [(major, major if mode == "RTLD_LOCAL" else order[0]) for major in order * 2]
    assert finish(Command(command, tmp_path)).output() == f"{answers}\n"
    shimmed = finish(Shimmed(command, tmp_path))
    assert shimmed.output() == f"{answers}\n"
    (process,) = shimmed.read().values()
    callers = [Path(group.collectives[0].stack[-1]["file"]).name for group in process.groups]
    assert callers == ["<string>"] * 4


def test_a_communicator_made_through_ctypes_is_reported_as_unseen(tmp_path):
    code = """
nccl, plugin = map(ctypes.CDLL, sys.argv[1:])
communicator = ctypes.c_void_p()
nccl.ncclCommInitRank(ctypes.byref(communicator), 1, 0)
assert plugin.ask_nccl(communicator) == 12"""
    command = python(code, LATE / "liblate_bundled12.so", LATE / "liblate_plugin12.so")
    (process,) = finish(Shimmed(command, tmp_path)).read().values()
    assert process.groups == []
    assert "through dlsym or ctypes" in process.gaps[0]


def test_a_ctypes_job_with_profilers_turned_off_is_not_called_healthy(tmp_path):
    code = """
communicator = ctypes.c_void_p()
assert ctypes.CDLL("libnccl.so.2").ncclCommInitAll(ctypes.byref(communicator), 1, None) == 0"""
    run = [ON_DEVICE, DDPDIAG, "run", "--out", "out", "--", *python(code)]
    finish(Command(run, tmp_path, {"NCCL_PROFILER_PLUGIN": "none"}))
    assert json.loads((tmp_path / "out/report.json").read_text())["verdict"] == "unknown"
    assert "ctypes" in (tmp_path / "out/report.txt").read_text()


def test_shells_make_no_file(tmp_path):
    script = "sleep 100 & kill $!; wait; (echo to stderr >&2) | cat; exec sh -c 'echo done'"
    shell = finish(Shimmed(["bash", "-c", script], tmp_path))
    assert shell.output().endswith("to stderr\ndone\n")
    assert shell.files() == []
