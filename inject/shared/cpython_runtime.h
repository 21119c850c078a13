// Recognises a process's CPython from its exported symbols, and checks the layout against it.
//
// Here and in cpython_view.h, a Memory is anything with `template <class T> T load(Address) const`:
// the shim reads its own process, the tool another one.
#pragma once

#include "inject/shared/cpython_layout.h"

namespace ddpdiag::cpython {

struct Runtime {
  Layout layout;
  Address address = 0;    // _PyRuntime
  Address code_type = 0;  // PyCode_Type
};

// The 3.x of an interpreter, or 0 for one older than 3.9. `symbol` gives 0 for a missing name.
template <class Memory, class Symbols>
int minor_version(const Memory& memory, const Symbols& symbol) {
  if (const Address version = symbol("Py_Version")) {
    const auto hex = memory.template load<std::uint32_t>(version);
    return hex >> 24 == 3 ? static_cast<int>((hex >> 16) & 0xff) : 0;
  }
  if (symbol("PyIter_Send") != 0) return 10;
  return symbol("PyCMethod_New") != 0 ? 9 : 0;
}

// Takes the fields that may move from the process's own table. False if the table disagrees on
// frames or code objects, whose other fields it does not list.
template <class Memory>
bool adopt_published(const Memory& memory, Address runtime, Layout& layout) {
  bool plausible = memory.template load<std::uint64_t>(runtime) == published_cookie;
  const auto field = [&](Offset position, int index = 0) {
    const auto offset = memory.template load<std::uint64_t>(runtime + position + 8 * index);
    plausible = plausible && offset < (1 << 20);
    return static_cast<Offset>(offset & 0xfffff);
  };
  const Published& at = published[layout.minor - 13];
  layout.runtime.finalizing = field(at.finalizing);
  layout.runtime.interpreters = field(at.interpreters);
  layout.interpreter = {field(at.next_interpreter), field(at.threads),    field(at.sysdict),
                        field(at.modules),          field(at.gil_holder), field(at.gil_locked)};
  const bool thread_moved = field(at.thread_fields, 3) != layout.thread.pthread;
  layout.thread = {.next = field(at.thread_fields, 0),
                   .interpreter = field(at.thread_fields, 1),
                   .frame = field(at.thread_fields, 2),
                   .pthread = field(at.thread_fields, 3),
                   .native_id = field(at.thread_fields, 4),
                   .exc_info = thread_moved ? absent : layout.thread.exc_info};
  const FrameLayout& frame = layout.frame;
  return field(at.frame_fields, 0) == frame.previous && field(at.frame_fields, 1) == frame.code &&
         field(at.frame_fields, 2) == frame.instruction &&
         field(at.frame_fields, 3) == frame.locals && field(at.frame_fields, 4) == frame.owner &&
         field(at.code_file) == layout.code.file &&
         field(at.code_line_table) == layout.code.line_table &&
         field(at.code_bytecode) == layout.code.bytecode &&
         field(at.header) == layout.object.header && plausible;
}

// Nothing for a version or a build whose layout is not known.
template <class Memory, class Symbols>
std::optional<Runtime> recognise(const Memory& memory, const Symbols& symbol) {
  const Address runtime = symbol("_PyRuntime");
  const Address code_type = symbol("PyCode_Type");
  if (runtime == 0 || code_type == 0) return std::nullopt;
  const int minor = minor_version(memory, symbol);
  const bool free_threaded =
      minor >= 13 && memory.template load<std::uint64_t>(runtime + published_free_threaded) != 0;
  std::optional<Layout> layout = find_layout(minor, free_threaded);
  if (!layout || (minor >= 13 && !adopt_published(memory, runtime, *layout))) return std::nullopt;
  // Py_TRACE_REFS builds have another object header.
  const auto type = memory.template load<Address>(code_type + layout->object.header - 8);
  if (type != symbol("PyType_Type")) return std::nullopt;
  return Runtime{*layout, runtime, code_type};
}

}  // namespace ddpdiag::cpython
