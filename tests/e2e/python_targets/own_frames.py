"""Checks the shim's frame reader from inside an interpreter: own_frames.py LIBRARY CHECK."""

import asyncio
import ctypes
import os
import sys
import threading
import traceback

library = ctypes.CDLL(sys.argv[1])
library.stack_text.restype = library.local_text.restype = ctypes.c_char_p
library.innermost_hash.restype = ctypes.c_uint64
library.stack_hash.restype = library.stack_hash_on_native_thread.restype = ctypes.c_uint64


def compare():
    seen, expected = library.stack_text(), traceback.extract_stack()
    lines = [f"{frame.filename}|{frame.lineno}|{frame.name}" for frame in reversed(expected)]
    assert seen.decode().splitlines() == lines[:192], (seen, lines)
    return True


def stacks():
    class Built:
        def __init__(self):
            compare()

    def generator():
        yield compare()

    async def coroutine():
        compare()

    def deep(depth):
        return deep(depth - 1) if depth else compare()

    for _ in range(100):  # Until the interpreter has specialised the calls.
        Built()
        list(generator())
        sorted([1], key=lambda _: compare())
    asyncio.run(coroutine())
    deep(300)
    far = "def größe():\n" + " x = 1\n" * 300 + "\n" * 5000 + " max(\n  compare(),\n  0)\ngröße()"
    for name in ("é.py", "模型.py", "🐍.py"):
        exec(compile(far, name, "exec"), {"compare": compare})


def threads():
    passed = []
    workers = [threading.Thread(target=lambda: passed.append(compare())) for _ in range(4)]
    for worker in workers:
        worker.start()
    for worker in workers:
        worker.join()
    assert len(passed) == 4
    assert library.stack_hash_on_native_thread() == 0


def fork():
    compare()
    child = os.fork()
    if child == 0:
        os._exit(0 if compare() else 1)
    assert os.waitpid(child, 0)[1] == 0


def hashes():
    assert len({library.stack_hash() for _ in range(1000)}) <= 3
    first = library.stack_hash()
    assert 0 != first != library.stack_hash()

    # Each code object is freed before the next is made, so addresses repeat.
    sources = [("x = 1\n" * 20 + "\n" * n + "found = probe()", "<string>") for n in range(50)]
    sources += [("found = probe()", f"/{n:02}/package/module.py") for n in range(50)]
    function = "def call():\n return probe()\nfound = call()\ndel call"
    sources += [(function, f"/{n:02}/package/function.py") for n in range(50)]
    found = set()
    for source, name in sources:
        scope = {"probe": library.innermost_hash}
        exec(compile(source, name, "exec"), scope)
        found.add(scope["found"])
    assert len(found) == len(sources)


def local_variables():
    class Name(str):
        pass

    def read(name):
        return library.local_text(b"helper", name.encode()).decode()

    def helper(shared, negative=-5, large=2**40, zero=0, ranks=(0, 2), huge=2**70, wide="é"):
        members = [3, 1000]
        subclass = Name("gloo")
        for name, value in [("shared", "7"), ("negative", -5), ("large", 2**40), ("zero", 0)]:
            assert read(name) == str(value), name
        assert read("ranks") == "[0, 2]"
        assert (lambda: read("members") == str(members) and shared)()
        assert read("subclass") == subclass
        assert read("huge") == read("wide") == read("missing") == read("unbound") == "?"
        unbound = 1
        return unbound

    helper("7")
    assert read("shared") == "?"


def finalizing():
    assert library.stack_hash() != 0
    library.print_hash_at_exit()


globals()[sys.argv[2]]()
