// The readers of processes' insides. Each keeps what it learns of files, so that ranks share it.
#pragma once

#include <span>

#include "tool/collect/native/native_reader.h"
#include "tool/collect/nccl/nccl_reader.h"
#include "tool/collect/python_reader.h"
#include "tool/collect/sources.h"

namespace ddpdiag {

struct Subject {
  Process* process = nullptr;
  Target* target = nullptr;
};

struct Readers {
  SourceReader sources;
  PythonReader python;
  NativeReader native;
  NcclReader nccl;

  // For all processes of a host, once they are read: which values tell depends on where the others
  // are.
  void add_values(std::span<const Subject> subjects);
};

}  // namespace ddpdiag
