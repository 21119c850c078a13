// All that may be kept of a user's object: a number, a boolean, None, a length or a tensor's shape.
// Never text, and never what a container or a tensor holds.
#pragma once

#include "tool/collect/python/python_heap.h"

namespace ddpdiag {

// Entries for ConditionValues, of the object that `path` leads to. May throw BadMemory.
std::map<std::string, std::string> plain_values_of(const PythonHeap& heap, Address object,
                                                   const std::string& path);

}  // namespace ddpdiag
