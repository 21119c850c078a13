#include "tool/collect/native/unwinder.h"

#include <dwarf.h>
#include <libunwind.h>

// Exported for remote unwinders such as this one, but missing from libunwind's headers.
extern "C" int UNW_OBJ(dwarf_search_unwind_table)(unw_addr_space_t, unw_word_t, unw_dyn_info_t*,
                                                  unw_proc_info_t*, int, void*);

namespace ddpdiag {
namespace {

constexpr std::size_t max_frames = 512;

struct Walk {
  AddressSpace& memory;
  const ThreadImage& image;
  const std::map<int, std::uint64_t>& registers;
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
  if (const auto word = walk.image.word_at(address)) {
    *value = *word;
    return 0;
  }
  return walk.memory.read(address, value, sizeof *value) ? 0 : -UNW_EINVAL;
}

int read_register(unw_addr_space_t, unw_regnum_t number, unw_word_t* value, int write,
                  void* argument) {
  Walk& walk = *static_cast<Walk*>(argument);
  const auto found = walk.registers.find(number);
  if (write != 0 || found == walk.registers.end()) {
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

Unwound Unwinder::unwind(const ThreadImage& image, const std::map<int, std::uint64_t>& registers) {
  Walk walk{memory_, image, registers};
  Unwound result;
  unw_cursor_t cursor;
  int step = space_ && unw_init_remote(&cursor, space_.get(), &walk) == 0 ? 1 : -1;
  for (; step > 0 && result.frames.size() < max_frames; step = unw_step(&cursor)) {
    unw_word_t address = 0;
    unw_word_t stack_pointer = 0;
    if (unw_get_reg(&cursor, UNW_REG_IP, &address) != 0 || address == 0 ||
        unw_get_reg(&cursor, UNW_REG_SP, &stack_pointer) != 0)
      break;
    result.frames.push_back({result.frames.empty() ? address : address - 1, stack_pointer});
  }
  // A stray zero ends a walk too. But a thread's first function has no return address at all.
  unw_save_loc_t place{};
  result.is_whole = step == 0 && !result.frames.empty() &&
                    unw_get_save_loc(&cursor, UNW_REG_IP, &place) == 0 &&
                    place.type == UNW_SLT_NONE;
  result.lacked_registers = walk.lacked_registers;
  return result;
}

Unwound Unwinder::unwind(const ThreadImage& image) { return unwind(image, image.registers); }

Unwound Unwinder::unwind_from([[maybe_unused]] const ThreadImage& image,
                              [[maybe_unused]] const UnwoundFrame& frame,
                              [[maybe_unused]] std::optional<Address> frame_pointer) {
#if defined(__x86_64__)
  std::map<int, std::uint64_t> registers{{UNW_X86_64_RIP, frame.address},
                                         {UNW_X86_64_RSP, frame.stack_pointer}};
  if (frame_pointer) registers[UNW_X86_64_RBP] = *frame_pointer;
  return unwind(image, registers);
#else
  return {};
#endif
}

AddressRange Unwinder::function_around(Address address) {
  const auto [entry, is_new] = functions_.try_emplace(address);
  const ThreadImage none;
  Walk walk{memory_, none, none.registers};
  unw_proc_info_t procedure{};
  if (is_new && space_ && unw_get_proc_info_by_ip(space_.get(), address, &procedure, &walk) == 0)
    entry->second = {procedure.start_ip, procedure.end_ip};
  return entry->second;
}

}  // namespace ddpdiag
