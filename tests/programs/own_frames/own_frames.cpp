// The shim's frame reader as C functions. Called through ctypes they run as hooks do: without the
// GIL.
#include <array>
#include <cstdio>
#include <cstdlib>
#include <string>
#include <thread>

#include "inject/python/frames.h"

namespace python = ddpdiag::inject::python;

namespace {

const char* returned(std::string text) {
  thread_local std::string kept;
  kept = std::move(text);
  return kept.c_str();
}

}  // namespace

#pragma GCC visibility push(default)
extern "C" {

std::uint64_t stack_hash() { return python::stack_hash(); }

std::uint64_t innermost_hash() {
  std::array<python::RawFrame, 1> frames;
  return python::read_stack(frames) == 1 ? frames[0].hash : 0;
}

// A line "file|line|function" for each frame.
const char* stack_text() {
  std::array<python::RawFrame, python::max_depth> frames;
  std::string lines;
  for (const python::RawFrame& frame : std::span{frames}.first(python::read_stack(frames))) {
    python::FrameText text;
    python::describe(frame, text);
    lines += std::string{text.file} + '|' + std::to_string(text.line) + '|' + text.function + '\n';
  }
  return returned(lines);
}

// As Python's str() gives it, or "?".
const char* local_text(const char* function, const char* name) {
  const python::Local local{function, name};
  if (const auto number = python::read_integer(local)) return returned(std::to_string(*number));
  if (const auto text = python::read_text(local)) return returned(std::string{*text});
  if (!python::read_length(local)) return "?";
  std::string items;
  for (std::size_t index = 0; const auto item = python::read_item(local, index); ++index) {
    items += (index == 0 ? "" : ", ") + std::to_string(*item);
  }
  return returned('[' + items + ']');
}

std::uint64_t stack_hash_on_native_thread() {
  std::uint64_t hash = 1;
  std::thread{[&] { hash = python::stack_hash(); }}.join();
  return hash;
}

void print_hash_at_exit() {
  std::atexit([] { std::printf("hash at exit: %lu\n", python::stack_hash()); });
}
}
#pragma GCC visibility pop
