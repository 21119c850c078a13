// The few local variables that a snapshot may hold. They are listed by name and type, since any
// other could be a secret or the user's data.
#pragma once

#include <map>
#include <string>

#include "tool/collect/python/process_groups.h"

namespace ddpdiag {

// `frame` is what `at` is known as. Of the user's frames it gives every small number, until the
// source shows which of them count a loop: see SourceReader.
std::map<std::string, std::string> read_telling_locals(const PythonHeap& heap,
                                                       const cpython::CodeFrame& at,
                                                       const Frame& frame,
                                                       const ProcessGroups& groups);

// A name under which programs keep their step or their rank.
bool is_usual_counter(std::string_view name);

// One small number that the analysis needs by name.
std::optional<std::int64_t> read_number(const PythonHeap& heap, const cpython::CodeFrame& at,
                                        const Frame& frame, std::string_view name);

// Without credentials, and without its query but for rank and world_size.
std::string redact_url(std::string_view url);

}  // namespace ddpdiag
