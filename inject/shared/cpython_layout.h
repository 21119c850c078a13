// Where CPython 3.9 to 3.14 keep things on 64-bit Linux, as data. The numbers are `offsetof` of the
// fields named in the comments. cpython_view.h reads objects through them.
#pragma once

#include <cstdint>
#include <optional>

namespace ddpdiag::cpython {

using Address = std::uintptr_t;
using Offset = std::int32_t;

// For a field that a version does not have.
inline constexpr Offset absent = -1;

struct RuntimeLayout {  // _PyRuntimeState
  Offset finalizing;
  Offset interpreters;
  Offset main_thread;
};

struct InterpreterLayout {  // PyInterpreterState
  Offset next;
  Offset threads;
  Offset sysdict;
  Offset modules;
  Offset gil_holder;  // Before 3.12, these two count from the runtime.
  Offset gil_locked;
};

struct ThreadLayout {  // PyThreadState
  Offset next = 8;
  Offset interpreter = 16;
  Offset frame;
  Offset frame_in_cframe = absent;  // 3.11 and 3.12 reach the frame through a _PyCFrame.
  Offset pthread;
  Offset native_id = absent;
  Offset exc_info;
};

struct FrameLayout {  // PyFrameObject before 3.11, then _PyInterpreterFrame
  Offset previous;
  Offset code;
  Offset globals;
  Offset instruction;
  Offset locals;
  Offset owner = absent;
  Offset bytecode_copy = absent;  // tlbc_index
};

struct CodeLayout {  // PyCodeObject
  Offset first_line;
  Offset file;
  Offset name;
  Offset line_table;
  Offset local_names;     // co_varnames before 3.11, then co_localsplusnames.
  Offset flags = absent;  // Only needed where there is no `version`.
  Offset cell_names = absent;
  Offset free_names = absent;
  Offset bytecode = absent;
  Offset first_traceable = absent;
  Offset version = absent;
  Offset bytecode_copies = absent;  // co_tlbc
};

// The fields of plain objects count from the end of PyObject, which free threading makes longer.
struct ObjectLayout {
  Offset header = 16;
  Offset tuple_items = 8;
  Offset ascii_text;
  Offset compact_text;
  int text_kind_bit = 2;
};

struct Layout {
  int minor = 0;
  bool free_threaded = false;
  RuntimeLayout runtime;
  InterpreterLayout interpreter;
  ThreadLayout thread;
  FrameLayout frame;
  CodeLayout code;
  ObjectLayout object;
};

// clang-format off
inline constexpr Layout layouts[] = {
    {.minor = 9,
     .runtime = {.finalizing = 16, .interpreters = 32, .main_thread = 72},
     .interpreter = {.next = 0, .threads = 8, .sysdict = 872, .modules = 856,
                     .gil_holder = 360, .gil_locked = 368},
     .thread = {.frame = 24, .pthread = 176, .exc_info = 144},
     .frame = {.previous = 24, .code = 32, .globals = 48, .instruction = 104, .locals = 360},
     .code = {.first_line = 40, .file = 104, .name = 112, .line_table = 120, .local_names = 72,
              .flags = 36, .cell_names = 88, .free_names = 80},
     .object = {.ascii_text = 32, .compact_text = 56}},
    {.minor = 10,
     .runtime = {.finalizing = 16, .interpreters = 32, .main_thread = 72},
     .interpreter = {.next = 0, .threads = 8, .sysdict = 872, .modules = 856,
                     .gil_holder = 360, .gil_locked = 368},
     .thread = {.frame = 24, .pthread = 176, .exc_info = 144},
     .frame = {.previous = 24, .code = 32, .globals = 48, .instruction = 96, .locals = 352},
     .code = {.first_line = 40, .file = 104, .name = 112, .line_table = 120, .local_names = 72,
              .flags = 36, .cell_names = 88, .free_names = 80},
     .object = {.ascii_text = 32, .compact_text = 56}},
    {.minor = 11,
     .runtime = {.finalizing = 24, .interpreters = 40, .main_thread = 80},
     .interpreter = {.next = 0, .threads = 16, .sysdict = 904, .modules = 888,
                     .gil_holder = 368, .gil_locked = 376},
     .thread = {.frame = 56, .frame_in_cframe = 8, .pthread = 152, .native_id = 160,
                .exc_info = 120},
     .frame = {.previous = 48, .code = 32, .globals = 8, .instruction = 56, .locals = 72,
               .owner = 69},
     .code = {.first_line = 72, .file = 112, .name = 120, .line_table = 136, .local_names = 96,
              .flags = 48, .bytecode = 184, .first_traceable = 168},
     .object = {.ascii_text = 32, .compact_text = 56}},
    {.minor = 12,
     .runtime = {.finalizing = 24, .interpreters = 40, .main_thread = 64},
     .interpreter = {.next = 0, .threads = 72, .sysdict = 352, .modules = 944,
                     .gil_holder = 1048, .gil_locked = 1056},
     .thread = {.frame = 56, .frame_in_cframe = 0, .pthread = 136, .native_id = 144,
                .exc_info = 104},
     .frame = {.previous = 8, .code = 0, .globals = 24, .instruction = 56, .locals = 72,
               .owner = 70},
     .code = {.first_line = 68, .file = 112, .name = 120, .line_table = 136, .local_names = 96,
              .bytecode = 192, .first_traceable = 176, .version = 92},
     .object = {.ascii_text = 24, .compact_text = 40}},
    // From 3.13 the interpreter's fields come from the process itself: see `published`.
    {.minor = 13,
     .runtime = {.main_thread = 656},
     .thread = {.pthread = 152, .exc_info = 120},
     .frame = {.previous = 8, .code = 0, .globals = 24, .instruction = 56, .locals = 72,
               .owner = 70},
     .code = {.first_line = 68, .file = 112, .name = 120, .line_table = 136, .local_names = 96,
              .bytecode = 200, .first_traceable = 184, .version = 92},
     .object = {.ascii_text = 24, .compact_text = 40}},
    {.minor = 13, .free_threaded = true,
     .runtime = {.main_thread = 656},
     .thread = {.pthread = 152, .exc_info = 120},
     .frame = {.previous = 8, .code = 0, .globals = 24, .instruction = 56, .locals = 72,
               .owner = 70},
     .code = {.first_line = 84, .file = 128, .name = 136, .line_table = 152, .local_names = 112,
              .bytecode = 216, .first_traceable = 200, .version = 108},
     .object = {.header = 32, .ascii_text = 24, .compact_text = 40}},
    {.minor = 14,
     .runtime = {.main_thread = 832},
     .thread = {.pthread = 152, .exc_info = 120},
     .frame = {.previous = 8, .code = 0, .globals = 24, .instruction = 56, .locals = 80,
               .owner = 74},
     .code = {.first_line = 68, .file = 112, .name = 120, .line_table = 136, .local_names = 96,
              .bytecode = 208, .first_traceable = 192, .version = 92},
     .object = {.tuple_items = 16, .ascii_text = 24, .compact_text = 40}},
    {.minor = 14, .free_threaded = true,
     .runtime = {.main_thread = 832},
     .thread = {.pthread = 152, .exc_info = 120},
     .frame = {.previous = 8, .code = 0, .globals = 24, .instruction = 56, .locals = 80,
               .owner = 78, .bytecode_copy = 72},
     .code = {.first_line = 84, .file = 128, .name = 136, .line_table = 152, .local_names = 112,
              .bytecode = 232, .first_traceable = 208, .version = 108, .bytecode_copies = 224},
     .object = {.header = 32, .tuple_items = 16, .ascii_text = 24, .compact_text = 40,
                .text_kind_bit = 8}},
};
// clang-format on

constexpr std::optional<Layout> find_layout(int minor, bool free_threaded) {
  for (const Layout& layout : layouts) {
    if (layout.minor == minor && layout.free_threaded == free_threaded) return layout;
  }
  return std::nullopt;
}

// From 3.13, _PyRuntime opens with _Py_DebugOffsets: a table of offsets, since patch releases move
// fields. These are the positions in that table.
struct Published {
  Offset finalizing, interpreters;
  Offset next_interpreter, threads, modules, sysdict, gil_locked, gil_holder;
  Offset thread_fields;  // next, interp, current_frame, thread_id, native_thread_id
  Offset frame_fields;   // previous, executable, instr_ptr, localsplus, owner
  Offset code_file, code_line_table, code_bytecode, header;
};

inline constexpr std::uint64_t published_cookie = 0x7970677562656478;  // "xdebugpy"
inline constexpr Offset published_free_threaded = 16;
inline constexpr Published published[] = {
    {32, 40, 64, 72, 88, 96, 136, 144, 168, 232, 280, 304, 344, 352},   // 3.13
    {32, 40, 64, 72, 96, 104, 144, 152, 192, 256, 320, 344, 384, 400},  // 3.14
};

}  // namespace ddpdiag::cpython
