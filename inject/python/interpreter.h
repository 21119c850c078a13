// Finds the CPython of this process, if it has one, without linking to it.
#pragma once

#include <cstring>

#include "inject/python/frames.h"
#include "inject/shared/cpython_view.h"

namespace ddpdiag::inject::python {

struct OwnMemory {
  template <class T>
  [[nodiscard]] T load(cpython::Address address) const {
    T value;
    std::memcpy(&value, reinterpret_cast<const void*>(address), sizeof value);
    return value;
  }
};

struct Interpreter {
  cpython::Runtime runtime;
  void* (*thread_state)() = nullptr;  // Needs no GIL.
  std::size_t version = 0;            // An index into cpython::layouts.
};

// Null unless `support()` is Support::supported.
const Interpreter* find_interpreter() noexcept;

}  // namespace ddpdiag::inject::python
