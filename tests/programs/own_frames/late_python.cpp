// late_python LIBPYTHON: a program without Python, which then loads one privately and runs code in
// it. Prints what the shim's frame reader sees before and inside.
#include <dlfcn.h>

#include <array>
#include <cstdio>
#include <string>

#include "inject/python/frames.h"
#include "inject/system/clock.h"

namespace python = ddpdiag::inject::python;

namespace {

void print_innermost() {
  std::array<python::RawFrame, 1> frames;
  python::FrameText text{.file = "no frames"};
  if (python::read_stack(frames) == 1) python::describe(frames[0], text);
  std::printf("%s:%d\n", text.file, text.line);
}

}  // namespace

int main(int count, char** arguments) {
  if (count != 2) return 2;
  print_innermost();
  // The reader looks for Python once per tick.
  for (const auto tick = ddpdiag::inject::rough_now(); tick == ddpdiag::inject::rough_now();) {
  }
  void* library = dlopen(arguments[1], RTLD_NOW | RTLD_LOCAL);
  if (library == nullptr) return 2;
  const auto call = [&]<class... Arguments>(const char* name, Arguments... values) {
    return reinterpret_cast<void* (*)(Arguments...)>(dlsym(library, name))(values...);
  };
  call("Py_Initialize");

  // Extension modules such as ctypes cannot load beside a private libpython.
  const auto probe = [](void*, void* argument) -> void* {
    print_innermost();
    return argument;
  };
  constexpr int meth_o = 8;
  struct {
    const char* name;
    void* (*function)(void*, void*);
    int flags;
    const char* doc;
  } method{"probe", probe, meth_o, nullptr};
  void* function = call("PyCFunction_NewEx", &method, nullptr, nullptr);
  call("PySys_SetObject", "probe", function);
  call("PyRun_SimpleString", "import sys\n\nsys.probe(sys)");
}
