// Reads CPython's frames and simple objects, in every supported version. It allocates nothing,
// checks each object's type before its fields, and caps every loop.
#pragma once

#include <algorithm>
#include <cstddef>
#include <span>
#include <string_view>

#include "inject/shared/cpython_lines.h"
#include "inject/shared/cpython_runtime.h"

namespace ddpdiag::cpython {

// Bits of tp_flags.
enum class Kind : std::uint32_t {
  inline_values = 1U << 2,  // From 3.13.
  managed_dict = 1U << 4,   // From 3.11.
  integer = 1U << 24,
  list = 1U << 25,
  tuple = 1U << 26,
  bytes = 1U << 27,
  text = 1U << 28,
  dict = 1U << 29,
  exception = 1U << 30,
};

// The characters of a str, the bytes of a bytes, or the pointers in a list or tuple.
struct Array {
  Address data = 0;
  std::size_t length = 0;
  std::size_t width = 1;
};

struct CodeFrame {
  Address address = 0;
  Address code = 0;
  std::int64_t instruction = 0;  // In bytes from the start of the bytecode.

  bool operator==(const CodeFrame&) const = default;
};

// Values of a frame's owner.
inline constexpr std::uint8_t owned_by_generator = 1;
inline constexpr std::uint8_t owned_by_interpreter = 3;  // Or more: a marker that runs no code.

enum class WalkEnd : std::uint8_t { outermost, stopped, broken };

template <class Memory>
class View {
 public:
  static constexpr std::size_t max_length = 1 << 24;
  static constexpr int max_frames = 1 << 14;

  View(const Memory& memory, const Runtime& runtime) : memory_{memory}, runtime_{runtime} {}

  [[nodiscard]] const Runtime& runtime() const { return runtime_; }
  [[nodiscard]] const Layout& layout() const { return runtime_.layout; }

  template <class T = Address>
  [[nodiscard]] T load(Address address) const {
    return memory_.template load<T>(address);
  }

  // A field that is `offset` bytes past the object's header.
  template <class T = Address>
  [[nodiscard]] T field(Address object, Offset offset) const {
    return load<T>(object + layout().object.header + offset);
  }

  [[nodiscard]] Address type_of(Address object) const { return field(object, -8); }

  [[nodiscard]] bool is(Address object, Kind kind) const {
    constexpr Offset tp_flags = 152;
    return object != 0 && (field<std::uint32_t>(type_of(object), tp_flags) &
                           static_cast<std::uint32_t>(kind)) != 0;
  }

  // A terminated string.
  [[nodiscard]] Address type_name(Address object) const { return field(type_of(object), 8); }

  [[nodiscard]] bool has_type(Address object, std::string_view name) const {
    if (object == 0) return false;
    const Address actual = type_name(object);
    return starts_with({actual, name.size()}, name) && load<char>(actual + name.size()) == '\0';
  }

  // Nothing for another type, or for more than 60 bits.
  [[nodiscard]] std::optional<std::int64_t> integer(Address object) const {
    if (!is(object, Kind::integer)) return std::nullopt;
    auto digits = field<std::int64_t>(object, 0);
    if (layout().minor >= 12) digits = (digits >> 3) * (1 - (digits & 3));
    if (digits < -2 || digits > 2) return std::nullopt;
    std::int64_t value = digits != 0 ? field<std::uint32_t>(object, 8) : 0;
    if (digits == 2 || digits == -2) value += std::int64_t{field<std::uint32_t>(object, 12)} << 30;
    return digits < 0 ? -value : value;
  }

  [[nodiscard]] std::optional<Array> text(Address object) const {
    if (!is(object, Kind::text)) return std::nullopt;
    const Array characters = known_text(object);
    const std::size_t width = characters.width;
    return width == 1 || width == 2 || width == 4 ? capped(characters) : std::nullopt;
  }

  [[nodiscard]] Array known_text(Address object) const {
    const ObjectLayout& at = layout().object;
    const std::uint32_t state = field<std::uint32_t>(object, 16) >> at.text_kind_bit;
    const bool compact = (state & 8) != 0;
    const bool ascii = (state & 16) != 0;
    const Address data = !compact ? field(object, at.compact_text)
                                  : object + at.header + (ascii ? at.ascii_text : at.compact_text);
    return {data, field(object, 0), state & 7};
  }

  [[nodiscard]] std::optional<Array> bytes(Address object) const {
    return is(object, Kind::bytes) ? capped(known_bytes(object)) : std::nullopt;
  }

  [[nodiscard]] Array known_bytes(Address object) const {
    return {object + layout().object.header + 16, field(object, 0)};
  }

  // Of a list or tuple.
  [[nodiscard]] std::optional<Array> items(Address object) const {
    const ObjectLayout& at = layout().object;
    if (is(object, Kind::list)) return capped({field(object, 8), field(object, 0), 8});
    if (!is(object, Kind::tuple)) return std::nullopt;
    return capped({object + at.header + at.tuple_items, field(object, 0), 8});
  }

  [[nodiscard]] Address item(const Array& array, std::size_t index) const {
    const Address address = array.data + index * array.width;
    switch (array.width) {
      case 1:
        return load<std::uint8_t>(address);
      case 2:
        return load<std::uint16_t>(address);
      case 4:
        return load<std::uint32_t>(address);
      default:
        return load(address);
    }
  }

  [[nodiscard]] bool equals(Address object, std::string_view ascii) const {
    const std::optional<Array> characters = text(object);
    return characters && characters->length == ascii.size() && starts_with(*characters, ascii);
  }

  // Writes as many whole characters as fit, and returns the number of bytes.
  std::size_t to_utf8(const Array& characters, std::span<char> out) const {
    std::size_t size = 0;
    for (std::size_t index = 0; index < characters.length; ++index) {
      Address point = item(characters, index);
      if ((point >= 0xd800 && point < 0xe000) || point > 0x10ffff) point = 0xfffd;
      const int tail = (point >= 0x80) + (point >= 0x800) + (point >= 0x10000);
      if (size + tail >= out.size()) break;
      constexpr unsigned leads[] = {0, 0xc0, 0xe0, 0xf0};
      out[size++] = static_cast<char>(leads[tail] | (point >> (6 * tail)));
      for (int rest = tail - 1; rest >= 0; --rest) {
        out[size++] = static_cast<char>(0x80 | ((point >> (6 * rest)) & 63));
      }
    }
    return size;
  }

  [[nodiscard]] Address finalizing_flag() const {
    return runtime_.address + layout().runtime.finalizing;
  }
  [[nodiscard]] bool is_finalizing() const { return load(finalizing_flag()) != 0; }

  [[nodiscard]] bool is_code(Address object) const {
    return object != 0 && type_of(object) == runtime_.code_type;
  }

  [[nodiscard]] Address innermost_frame(Address thread_state) const {
    const ThreadLayout& at = layout().thread;
    const Address frame = load(thread_state + at.frame);
    return at.frame_in_cframe == absent || frame == 0 ? frame : load(frame + at.frame_in_cframe);
  }

  // Calls `visit(CodeFrame)`, until it returns false, with the frames that `traceback` would show.
  template <class Visit>
  WalkEnd walk(Address frame, const Visit& visit) const {
    const FrameLayout& at = layout().frame;
    for (int count = 0; frame != 0; frame = load(frame + at.previous)) {
      if (++count > max_frames) return WalkEnd::broken;
      const std::uint8_t owner = at.owner == absent ? 0 : load<std::uint8_t>(frame + at.owner);
      if (owner >= owned_by_interpreter) continue;
      const Address code = code_of(frame);
      if (!is_code(code)) return WalkEnd::broken;
      const CodeFrame found{frame, code, instruction_of(frame, code)};
      if (owner != owned_by_generator && is_being_set_up(found)) continue;
      if (!visit(found)) return WalkEnd::stopped;
    }
    return WalkEnd::outermost;
  }

  [[nodiscard]] Address code_of(Address frame) const {
    return untagged(load(frame + layout().frame.code));
  }
  [[nodiscard]] Address file_of(Address code) const { return load(code + layout().code.file); }
  [[nodiscard]] Address name_of(Address code) const { return load(code + layout().code.name); }

  // 0 when the instruction has none.
  [[nodiscard]] int line_of(Address code, std::int64_t instruction) const {
    const auto first = load<std::int32_t>(code + layout().code.first_line);
    if (instruction < 0) return first;
    const std::optional<Array> table = bytes(load(code + layout().code.line_table));
    if (!table) return 0;
    const ByteCursor<Memory> cursor{memory_, table->data, table->data + table->length};
    const std::optional<std::int64_t> step =
        layout().minor == 9    ? line_in_lnotab(cursor, instruction)
        : layout().minor == 10 ? line_in_ranges(cursor, instruction)
                               : line_in_locations(cursor, instruction);
    return step ? static_cast<int>(std::clamp<std::int64_t>(first + *step, 0, INT32_MAX)) : 0;
  }

  // Calls `visit(name, slot)` with each local variable. See `value_in`.
  template <class Visit>
  void for_each_local(const CodeFrame& frame, const Visit& visit) const {
    constexpr std::size_t max_locals = 4096;
    const CodeLayout& at = layout().code;
    Address slot = frame.address + layout().frame.locals;
    for (const Offset list : {at.local_names, at.cell_names, at.free_names}) {
      const auto names = list == absent ? std::nullopt : items(load(frame.code + list));
      if (!names || names->length > max_locals) return;
      for (std::size_t index = 0; index < names->length; ++index, slot += sizeof(Address)) {
        visit(item(*names, index), slot);
      }
    }
  }

  // The value of a local, out of its cell if an inner function shares it. 0 while it is unbound.
  [[nodiscard]] Address value_in(Address slot) const {
    const Address value = untagged(load(slot));
    return has_type(value, "cell") ? field(value, 0) : value;
  }

  [[nodiscard]] Address local(const CodeFrame& frame, std::string_view name) const {
    Address value = 0;
    // Before 3.11 an argument in a cell is listed twice, and its first slot is empty.
    for_each_local(frame, [&](Address candidate, Address slot) {
      if (value == 0 && equals(candidate, name)) value = value_in(slot);
    });
    return value;
  }

 private:
  static std::optional<Array> capped(const Array& array) {
    return array.length <= max_length ? std::optional{array} : std::nullopt;
  }

  // 3.14 keeps flags in the low bits of a frame's references. With both set it is no pointer.
  static Address untagged(Address reference) {
    return (reference & 3) == 3 ? 0 : reference & ~Address{3};
  }

  [[nodiscard]] bool starts_with(const Array& characters, std::string_view ascii) const {
    for (std::size_t index = 0; index < ascii.size(); ++index) {
      if (item(characters, index) != static_cast<unsigned char>(ascii[index])) return false;
    }
    return true;
  }

  [[nodiscard]] std::int64_t instruction_of(Address frame, Address code) const {
    const Layout& at = layout();
    if (at.minor < 11) {
      return std::int64_t{load<std::int32_t>(frame + at.frame.instruction)} * (at.minor - 8);
    }
    Address bytecode = code + at.code.bytecode;
    if (at.frame.bytecode_copy != absent) {  // Each thread specialises a copy of its own.
      const Address copy = load<std::uint32_t>(frame + at.frame.bytecode_copy);
      if (copy != 0) bytecode = load(load(code + at.code.bytecode_copies) + 8 + 8 * copy);
    }
    return static_cast<std::int64_t>(load(frame + at.frame.instruction) - bytecode);
  }

  [[nodiscard]] bool is_being_set_up(const CodeFrame& frame) const {
    const Offset first = layout().code.first_traceable;
    return first != absent &&
           frame.instruction < 2 * std::int64_t{load<std::int32_t>(frame.code + first)};
  }

  const Memory& memory_;
  const Runtime& runtime_;
};

}  // namespace ddpdiag::cpython
