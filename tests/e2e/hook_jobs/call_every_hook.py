"""Calls the named functions of an NVIDIA library, with no device, and prints what they return.

The library is opened late and privately. A call goes through a preloaded hook if there is one.
"""

import ctypes
import json
import sys

path, *names = sys.argv[1:]
library, preloaded = ctypes.CDLL(path, ctypes.RTLD_LOCAL), ctypes.CDLL(None)


def call(name, *arguments):
    hooked = hasattr(preloaded, name)
    zeroes = [None] * 24  # Enough for any signature, and for an id passed by value.
    result = getattr(preloaded if hooked else library, name)(*arguments, *zeroes)
    return {"hooked": hooked, "result": result}


# NCCL's shrink reads its communicator before it checks for null, so it gets a blank one.
first_arguments = {"ncclCommShrink": [ctypes.create_string_buffer(1 << 24)]}
answers = {name: call(name, *first_arguments.get(name, [])) for name in names}
if "ncclCommGrow" in names:
    # NCCL's words repeat the arguments that reached it.
    library.ncclGetLastError.restype = ctypes.c_char_p
    out = ctypes.byref(ctypes.c_void_p())
    answers["words"] = call("ncclCommGrow", None, 31, out, 47, out)
    answers["words"]["result"] = library.ncclGetLastError(None).decode()
print(json.dumps(answers))
