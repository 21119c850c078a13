"""Parks threads at known places, and prints what the interpreter says of them: parked.py SCENE."""

import asyncio
import atexit
import ctypes
import json
import os
import sys
import threading
import time
import traceback
from concurrent.futures import ThreadPoolExecutor

expected = {}


def frames(summary):
    return [[os.path.abspath(f.filename), f.lineno, f.name] for f in reversed(summary)]


def announce(**facts):
    print(json.dumps({"pid": os.getpid(), "version": sys.version.split()[0], **facts}), "READY")
    sys.stdout.flush()


def stay():
    """Blocks for good on the line that records the stack, in no further Python frame."""
    stack = traceback.extract_stack
    time.sleep(expected.setdefault(threading.get_native_id(), frames(stack())) and 1000)


def announce_when_parked(count):
    def watch():
        while len(expected) < count:
            time.sleep(0.01)
        announce(stacks=expected)

    threading.Thread(target=watch).start()


def stacks():
    class Built:
        def __init__(self):
            if self.last:
                stay()

    def build():
        for round_ in range(100):  # Until the interpreter has specialised the call.
            Built.last = round_ == 99
            Built()

    def generator():
        yield stay()

    async def coroutine():
        stay()

    def deep(depth):
        return deep(depth - 1) if depth else stay()

    far = "def größe():\n" + " x = 1\n" * 300 + "\n" * 5000 + " max(\n  stay(),\n  0)\ngröße()"
    with open("模型.py", "w", encoding="utf-8") as file:
        file.write(far)
    places = [
        build,
        lambda: list(generator()),
        lambda: asyncio.run(coroutine()),
        lambda: sorted([1], key=lambda _: stay()),
        lambda: deep(800),
        lambda: exec(compile(far, "模型.py", "exec"), {"stay": stay}),
    ]
    for place in places:
        threading.Thread(target=place).start()
    announce_when_parked(len(places) + 1)
    stay()


def joins():
    def park():
        announce_when_parked(2)
        stay()

    saver = threading.Thread(target=stay, name="saver")
    saver.start()
    upload = ThreadPoolExecutor(1, "pool").submit(park)
    threading.Thread(target=upload.result, name="waiter").start()
    saver.join()


def forked():
    def fork():
        if os.fork() == 0:
            announce_when_parked(1)
            stay()

    threading.Thread(target=fork).start()
    time.sleep(1000)


def variables():
    global epoch, password
    epoch, password = 3, 1234
    os.environ.update(RANK="7", NCCL_DEBUG="INFO", HF_TOKEN="secret", NCCL_API_KEY="secret")
    scope = {"stay": stay}
    source = "def connect(host, port, url, ranks, start_daemon, token, tag):\n stay()"
    exec(compile(source, "/x/site-packages/torch/distributed/rendezvous.py", "exec"), scope)

    def train(step, batch_idx=0, i="secret", index=2**40, it=True, idx=-1, other=5):
        url = "tcp://me:secret@node:1?token=secret&rank=2"
        (lambda: scope["connect"]("node", 29500, url, [0, step], False, "secret", "secret"))()

    announce_when_parked(1)
    train(41)


def exception():
    def fail():
        raise ValueError("bad bätch", 7)

    def waiting():
        yield stay()

    announce_when_parked(1)
    try:
        fail()
    finally:
        next(waiting())


def unhandled():
    atexit.register(lambda: (announce(), stay()))
    raise KeyError("gone")


def gil():
    announce()
    ctypes.PyDLL(None).sleep(1000)


def busy():
    def left_leaf():
        return 1

    def right_leaf():
        return 2

    def left():
        return left_leaf()

    def right():
        while True:
            yield right_leaf()

    values = right()
    announce()
    while True:
        left()
        next(values)


globals()[sys.argv[1]]()
