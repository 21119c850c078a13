// Exceptions, read without running any of their code.
#pragma once

#include "analyzers/model/snapshot.h"
#include "tool/collect/python/thread_states.h"

namespace ddpdiag {

// The one that the thread handles, or carries through a `finally`; 0 if there is none.
Address handled_exception(const PythonHeap& heap, const PythonThreadState& thread);

// Nothing for another object. The message is made of the arguments that are strings or integers.
std::optional<PythonException> describe_exception(const PythonHeap& heap, Address object);

}  // namespace ddpdiag
