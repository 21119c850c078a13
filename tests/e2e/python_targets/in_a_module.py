"""Parks threads in modules that are laid out like PyTorch's, and in a cell like IPython's. So it
runs on each CPython with neither installed."""

import linecache
import sys
import threading
import time
from types import ModuleType


def install(name, **contents):
    sys.modules[name] = ModuleType(name)
    vars(sys.modules[name]).update(contents)


class Module:
    def __init__(self, **children):
        self.training, self._modules = True, children

    def __call__(self, *names):
        return self._modules[names[0]](*names[1:]) if names else park()


class Attention(Module):
    pass


class Unheard(Module):
    def __init__(self, *children):
        self._modules = children

    def __call__(self):
        self._modules[0]()


class Compiler:
    def __init__(self, numbers):
        self._filename_map = numbers


class Shell:
    pass


def park():
    print("parked", flush=True)
    time.sleep(3600)


def start(name, function, *arguments):
    threading.Thread(name=name, target=function, args=arguments).start()


def run_cell(file, text):
    linecache.cache[file] = (len(text), None, text.splitlines(keepends=True), file)
    exec(compile(text, file, "exec"), {"park": park, "every": 3})


install("torch.version", __version__="2.16.0")
layers = Module(**{str(index): Module(attention=Attention()) for index in range(8)})
model = Module(module=Module(layers=layers, head=Module()))
start("wrapped", model, "module", "layers", "5", "attention")
start("entered midway", layers._modules["2"], "attention")
start("unknown layout", Unheard(Attention()))

CELL, UNLISTED = "/nowhere/ipykernel_1/123.py", "/nowhere/ipykernel_1/456.py"
Shell._instance = Shell()
Shell._instance.compile = Compiler({CELL: 7})
install("IPython.core.interactiveshell", InteractiveShell=Shell)
start("cell", run_cell, CELL, "if every > 1:\n    park()\n")
start("no cell", run_cell, UNLISTED, "park()\n")
park()
