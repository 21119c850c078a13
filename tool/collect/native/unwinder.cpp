#include "tool/collect/native/unwinder.h"

#include <dwarf.h>
#include <libunwind.h>

#include <cstring>

// Exported for remote unwinders such as this one, but missing from libunwind's headers.
extern "C" int UNW_OBJ(dwarf_search_unwind_table)(unw_addr_space_t, unw_word_t, unw_dyn_info_t*,
                                                  unw_proc_info_t*, int, void*);

namespace ddpdiag {
namespace {

constexpr std::size_t max_frames = 512;

struct Walk {
  AddressSpace& memory;
  const ThreadImage& image;
  bool lacked_registers = false;
};

// .eh_frame_hdr as every linker writes it. A sorted table of pairs of 32-bit offsets follows.
struct UnwindIndex {
  std::uint8_t version;
  std::uint8_t frame_encoding;
  std::uint8_t count_encoding;
  std::uint8_t table_encoding;
  std::int32_t frame;
  std::uint32_t count;

  [[nodiscard]] bool usable() const {
    return version == 1 && (frame_encoding & 0xf) == DW_EH_PE_sdata4 &&
           count_encoding == DW_EH_PE_udata4 &&
           table_encoding == (DW_EH_PE_datarel | DW_EH_PE_sdata4);
  }
};

// Errors are not UNW_ENOINFO, upon which libunwind would guess frames from the frame pointer.
int find_procedure(unw_addr_space_t space, unw_word_t address, unw_proc_info_t* procedure,
                   int need_unwind_info, void* argument) {
  AddressSpace& memory = static_cast<Walk*>(argument)->memory;
  const Module* module = memory.module_at(address);
  UnwindIndex index{};
  if (module == nullptr || !memory.read(module->unwind_index, &index, sizeof index) ||
      !index.usable()) {
    return -UNW_EINVAL;
  }
  unw_dyn_info_t table{};
  table.start_ip = module->start;
  table.end_ip = module->end;
  table.format = UNW_INFO_FORMAT_REMOTE_TABLE;
  table.u.rti.segbase = module->unwind_index;
  table.u.rti.table_data = module->unwind_index + sizeof index;
  table.u.rti.table_len = index.count;
  const int result = UNW_OBJ(dwarf_search_unwind_table)(space, address, &table, procedure,
                                                        need_unwind_info, argument);
  return result < 0 ? -UNW_EINVAL : 0;
}

int read_word(unw_addr_space_t, unw_word_t address, unw_word_t* value, int write, void* argument) {
  const Walk& walk = *static_cast<Walk*>(argument);
  if (write != 0) return -UNW_EINVAL;
  const std::vector<char>& stack = walk.image.stack;
  const std::uint64_t offset = address - walk.image.stack_address;
  if (offset < stack.size() && stack.size() - offset >= sizeof *value) {
    std::memcpy(value, stack.data() + offset, sizeof *value);
    return 0;
  }
  return walk.memory.read(address, value, sizeof *value) ? 0 : -UNW_EINVAL;
}

int read_register(unw_addr_space_t, unw_regnum_t number, unw_word_t* value, int write,
                  void* argument) {
  Walk& walk = *static_cast<Walk*>(argument);
  const auto found = walk.image.registers.find(number);
  if (write != 0 || found == walk.image.registers.end()) {
    walk.lacked_registers = true;
    return -UNW_EBADREG;
  }
  *value = found->second;
  return 0;
}

unw_addr_space_t make_space() {
  unw_accessors_t accessors{
      .find_proc_info = find_procedure,
      .put_unwind_info = [](unw_addr_space_t, unw_proc_info_t*, void*) {},
      .get_dyn_info_list_addr = [](unw_addr_space_t, unw_word_t*, void*) { return -UNW_ENOINFO; },
      .access_mem = read_word,
      .access_reg = read_register,
      .access_fpreg = [](unw_addr_space_t, unw_regnum_t, unw_fpreg_t*, int,
                         void*) { return -UNW_EBADREG; }};
  return unw_create_addr_space(&accessors, 0);
}

}  // namespace

Unwinder::Unwinder(AddressSpace& memory)
    : memory_{memory}, space_{make_space(), unw_destroy_addr_space} {
  if (space_) unw_set_caching_policy(space_.get(), UNW_CACHE_GLOBAL);
}

Unwound Unwinder::unwind(const ThreadImage& image) {
  Walk walk{memory_, image};
  Unwound result;
  unw_cursor_t cursor;
  if (space_ && unw_init_remote(&cursor, space_.get(), &walk) == 0) {
    do {
      unw_word_t address = 0;
      if (unw_get_reg(&cursor, UNW_REG_IP, &address) != 0 || address == 0) break;
      result.addresses.push_back(result.addresses.empty() ? address : address - 1);
    } while (result.addresses.size() < max_frames && unw_step(&cursor) > 0);
  }
  result.lacked_registers = walk.lacked_registers;
  return result;
}

}  // namespace ddpdiag
