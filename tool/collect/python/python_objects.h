// Looks up variables, attributes and items as Python would, where that needs no code to run, and
// gives 0 where it would. Any of it may throw BadMemory.
#pragma once

#include "analyzers/program/expression.h"
#include "tool/collect/python/python_heap.h"

namespace ddpdiag {

// A local, a cell or a global. 0 while it is unbound.
Address variable_in(const PythonHeap& heap, const cpython::CodeFrame& frame, std::string_view name);
Address global_in(const PythonHeap& heap, const cpython::CodeFrame& frame, std::string_view name);
// Empty if there are thousands.
std::vector<DictItem> globals_of(const PythonHeap& heap, const cpython::CodeFrame& frame);

// What the path leads to, if its first name stands for `root`.
Address follow_path(const PythonHeap& heap, Address root, const Expression& path);
Address attribute_of(const PythonHeap& heap, Address object, std::string_view name);

// By the name of the object's class, or of one of its bases.
bool is_instance(const PythonHeap& heap, Address object, std::string_view type);

// What the object's class, or the first of its bases that has one, holds under that name.
Address class_member(const PythonHeap& heap, Address object, std::string_view name);

// The file and the first line of a function written in Python.
std::optional<Frame> definition_of(const PythonHeap& heap, Address function);

}  // namespace ddpdiag
