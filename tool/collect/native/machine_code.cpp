#include "tool/collect/native/machine_code.h"

#include <algorithm>
#include <array>
#include <cstring>

#include "analyzers/model/words.h"

namespace ddpdiag {
namespace {

#if defined(__x86_64__)
constexpr bool is_x86 = true;
#else
constexpr bool is_x86 = false;
#endif

constexpr std::size_t max_body_bytes = 64 << 10;
constexpr std::size_t longest_prologue = 64;
constexpr std::size_t longest_wrapper = 64;
constexpr int max_tail_calls = 3;

// The opcode 0xff is followed by a byte that tells a call from a jump, and where the target is.
constexpr unsigned indirect_call = 2;
constexpr unsigned indirect_jump = 4;
unsigned operation_in(std::uint8_t operand) { return operand >> 3 & 7; }

std::size_t indirect_length(std::uint8_t operand) {
  const unsigned mode = operand >> 6;
  if (mode == 3) return 2;
  const std::size_t length = (operand & 7) == 4 ? 3 : 2;
  return length + (mode == 2 ? 4 : mode);
}

std::int32_t displacement(const void* bytes) {
  std::int32_t value = 0;
  std::memcpy(&value, bytes, sizeof value);
  return value;
}

}  // namespace

// An entry of the table is `jmp *offset(%rip)`, perhaps after `endbr64` and `bnd`, or the `mov`
// to r11d that mold puts there.
Address MachineCode::past_linkage_table(Address target) {
  std::array<char, 17> bytes{};
  if (!memory_.read(target, bytes.data(), bytes.size())) return target;
  std::string_view code{bytes.data(), bytes.size()};
  for (const std::string_view prefix : {"\xf3\x0f\x1e\xfa", "\xf2"}) {
    if (code.starts_with(prefix)) code.remove_prefix(prefix.size());
  }
  if (code.starts_with("\x41\xbb")) code.remove_prefix(6);
  if (!code.starts_with("\xff\x25")) return target;
  const Address next = target + (bytes.size() - code.size()) + 6;
  Address function = 0;
  return memory_.read(next + displacement(&code[2]), &function, sizeof function) ? function : 0;
}

std::optional<Address> MachineCode::target_before(Address return_address) {
  if (!is_x86 || memory_.module_at(return_address) == nullptr) return std::nullopt;
  const auto [entry, is_new] = targets_.try_emplace(return_address);
  std::optional<Address>& target = entry->second;
  std::array<std::uint8_t, 7> bytes{};
  if (!is_new || unwinder_.function_around(return_address - 1).size() == 0 ||
      !memory_.read(return_address - bytes.size(), bytes.data(), bytes.size()))
    return target;
  const Address relative = return_address + displacement(&bytes[3]);
  if (bytes[2] == 0xe8 && memory_.module_at(relative) == memory_.module_at(return_address)) {
    target = past_linkage_table(relative);
  } else if (bytes[1] == 0xff && bytes[2] == 0x15) {  // call *offset(%rip)
    memory_.read(relative, &target.emplace(), sizeof(Address));
  }
  for (std::size_t length = 2; !target && length <= bytes.size(); ++length) {
    const std::uint8_t operand = bytes.at(bytes.size() - length + 1);
    if (bytes.at(bytes.size() - length) == 0xff && operation_in(operand) == indirect_call &&
        indirect_length(operand) == length)
      target = 0;
  }
  return target;
}

std::string MachineCode::body_of(Address address) {
  const AddressRange function = unwinder_.function_around(address);
  std::string body(std::min(function.size(), max_body_bytes), '\0');
  return memory_.read(function.start, body.data(), body.size()) ? body : "";
}

// Where it may jump to outside itself. 0 stands for anywhere.
std::vector<Address> MachineCode::tail_calls(Address function) {
  const AddressRange own = unwinder_.function_around(function);
  const std::string body = body_of(function);
  std::vector<Address> targets;
  const auto add = [&](Address target) {
    if (!own.holds(target) && memory_.module_at(target) == memory_.module_at(function))
      targets.push_back(past_linkage_table(target));
  };
  for (std::size_t at = 0; at + 1 < body.size(); ++at) {
    const auto first = static_cast<std::uint8_t>(body[at]);
    const auto second = static_cast<std::uint8_t>(body[at + 1]);
    const bool is_far = first == 0xe9 || (at > 0 && body[at - 1] == 0x0f && first >> 4 == 8);
    if (is_far && at + 5 <= body.size()) add(own.start + at + 5 + displacement(&body[at + 1]));
    if (first == 0xeb) add(own.start + at + 2 + static_cast<std::int8_t>(second));
    if (first == 0xff && operation_in(second) == indirect_jump) targets.push_back(0);
  }
  return targets;
}

bool MachineCode::leads_to(Address target, Address address, int jumps) {
  if (target == 0 || unwinder_.function_around(address).holds(target)) return true;
  return jumps > 0 && std::ranges::any_of(tail_calls(target), [&](Address next) {
           return leads_to(next, address, jumps - 1);
         });
}

bool MachineCode::may_call(Address return_address, Address address) {
  const std::optional<Address> target = target_before(return_address);
  if (!target) return false;
  const auto [entry, is_new] = links_.try_emplace({*target, address});
  if (is_new) entry->second = leads_to(*target, address, max_tail_calls);
  return entry->second;
}

bool MachineCode::calls_kernel(Address return_address) {
  const auto is_system_call = [&](Address function) {
    const Module* module = memory_.module_at(function);
    return module != nullptr &&
           (holds(module->first->path, "/libc.so") || holds(module->first->path, "/libc-") ||
            holds(module->first->path, "/libpthread")) &&
           holds(body_of(function), "\x0f\x05");
  };
  const Address target = target_before(return_address).value_or(0);
  return is_system_call(target) || (unwinder_.function_around(target).size() <= longest_wrapper &&
                                    std::ranges::any_of(tail_calls(target), is_system_call));
}

bool MachineCode::calls(Address return_address, Address address) {
  return unwinder_.function_around(address).holds(target_before(return_address).value_or(0));
}

// From `sub $size, %rsp`, in its short or its long form.
std::size_t MachineCode::least_frame_size(Address address) {
  const Address start = unwinder_.function_around(address).start;
  const std::string code = body_of(address).substr(0, std::min(longest_prologue, address - start));
  const std::size_t at = std::min(code.find("\x48\x83\xec"), code.find("\x48\x81\xec"));
  if (at == code.npos) return 0;
  if (code[at + 1] == '\x83' && at + 4 <= code.size())
    return std::max<int>(static_cast<std::int8_t>(code[at + 3]), 0);
  return at + 7 <= code.size() ? std::max(displacement(&code[at + 3]), 0) : 0;
}

}  // namespace ddpdiag
