// The calling thread's own Python frames, read without the GIL, a lock or an allocation.
// In a process without Python, or with one whose layout is unknown, there are no frames.
#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>
#include <span>
#include <string_view>

namespace ddpdiag::inject::python {

// Deeper stacks lose their outermost frames.
inline constexpr std::size_t max_depth = 192;

// A frame's identity. Valid while the thread stays inside the hook.
struct RawFrame {
  const void* code = nullptr;
  std::uintptr_t instruction = 0;
  std::uint64_t hash = 0;  // Of this frame alone.
};

struct FrameText {
  char file[1024];  // UTF-8, terminated.
  char function[256];
  int line;
};

enum class Support : std::uint8_t { no_python, unknown_layout, supported };

Support support() noexcept;

// The hot path: a hash of all frames that differs between call sites. 0 when there are none.
// One line may have a few hashes, since the interpreter rewrites calls as it specialises them.
std::uint64_t stack_hash() noexcept;

// Fills `frames`, innermost first, and returns how many there are.
std::size_t read_stack(std::span<RawFrame> frames) noexcept;

void describe(const RawFrame& frame, FrameText& text) noexcept;

// A local variable of the innermost frame that runs `function`.
struct Local {
  std::string_view function;
  std::string_view name;
};

std::optional<std::int64_t> read_integer(Local local) noexcept;

// The text is the interpreter's own, valid while the thread stays inside the hook. ASCII only.
std::optional<std::string_view> read_text(Local local) noexcept;

// A list or tuple of integers: its length, and one of its items.
std::optional<std::size_t> read_length(Local local) noexcept;
std::optional<std::int64_t> read_item(Local local, std::size_t index) noexcept;

}  // namespace ddpdiag::inject::python
