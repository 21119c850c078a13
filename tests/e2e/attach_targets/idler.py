"""Stands in for a rank where PyTorch is not needed: it says that it is ready, and sleeps.

`spin` makes it compute, `undumpable` makes it private, NAME=VALUE sets a variable after exec, and
`trace:PID` makes it a debugger of that process.
"""

import ctypes
import os
import sys
import time

PR_SET_DUMPABLE = 4
PR_SET_PTRACER = 0x59616D61
PTRACE_SEIZE = 0x4206

libc = ctypes.CDLL(None)
libc.prctl(PR_SET_PTRACER, ctypes.c_long(-1), 0, 0, 0)  # Only matters under Yama.
for word in sys.argv[1:]:
    if word == "undumpable":
        libc.prctl(PR_SET_DUMPABLE, 0, 0, 0, 0)
    elif word.startswith("trace:"):
        assert libc.ptrace(PTRACE_SEIZE, int(word[6:]), None, None) == 0
    elif "=" in word:
        os.environ.update([word.split("=")])
print("ready", flush=True)
while "spin" in sys.argv:
    pass
time.sleep(3600)
