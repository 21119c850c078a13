// The headers and notes of an ELF core, as the kernel or gdb writes them for this architecture.
#pragma once

#include <map>
#include <string>
#include <vector>

#include "tool/collect/memory/target.h"

namespace ddpdiag {

inline constexpr std::size_t max_core_mappings = 1 << 18;
inline constexpr std::size_t max_core_threads = 8192;
inline constexpr std::size_t max_core_note_bytes = 64 << 20;

// Where the start of a mapping was written. The rest was left out, as a library's code is.
struct StoredPart {
  std::uint64_t offset = 0;
  std::uint64_t size = 0;
};

struct CoreThread {
  int tid = 0;
  RestingThread stood;      // Its system call is the one that it last entered, and may have left.
  std::int64_t result = 0;  // What that call returns, or the number of the one that it is to make.
  Address thread_pointer = 0;
};

struct CoreNotes {
  int pid = 0;
  int parent_pid = 0;
  bool forked = false;
  std::string name;
  CoreSignal signal;
  std::vector<CoreThread> threads;
  std::map<std::uint64_t, std::uint64_t> auxiliary;  // By AT_ number.
  std::vector<Mapping> mappings;                     // In order, and none overlaps another.
  std::vector<StoredPart> stored;                    // For each mapping.
  std::uint64_t size = 0;                            // Of the file.
  std::uint64_t whole_size = 0;                      // Larger if it was cut short.
};

// Throws Error.
CoreNotes read_core_notes(int file);

// Puts the thread back where a signal interrupted it, from the context that the kernel saved for
// the handler. False if that cannot be read.
bool restore_context(CoreThread& thread, MemorySource& memory, Address context);

}  // namespace ddpdiag
