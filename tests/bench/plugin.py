"""What a call costs that NCCL's profiler plugin records, beside one that a hook records.

Both run in a hot loop over an NCCL that does nothing but give the plugin its events.
"""

import subprocess

from measuring import PROGRAMS, Cost, Row, environment

ROUNDS = 15


def loops(shim, names):
    script = "".join(f"{name} 500000\n" for name in names) * ROUNDS
    with environment(shim) as env:
        output = subprocess.check_output(PROGRAMS / "nccl_loop", env=env, input=script, text=True)
    times = [*map(float, output.split())]
    return [min(times[index :: len(names)]) for index in range(len(names))]


def rows():
    floor, bare = loops(False, ["floor", "nccl"])
    hook, plugin = loops(True, ["nccl", "plugin"])
    yield Row("Recording an NCCL call", "By the shim", Cost((hook - bare) / 1e9))
    yield Row("", "By the profiler plugin", Cost(plugin / 1e9))
    yield Row("", "The floor: a clock read and 64 bytes", Cost(floor / 1e9))
