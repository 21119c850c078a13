#include "tool/collect/python/store_chain.h"

#include "inject/shared/store_prefix.h"
#include "tool/collect/memory/std_containers.h"

namespace ddpdiag {
namespace {

constexpr std::size_t string_size = 32;

// The type's mangled name, through the type_info that precedes its virtual functions.
std::string class_of(const TargetMemory& memory, Address object) {
  return memory.terminated_text(memory.load(memory.load(memory.load(object) - 8) + 8), 64);
}

// Each of the three classes begins with a string: its prefix, host or path. That follows a header
// whose size differs between versions.
Address first_member(const TargetMemory& memory, Address store) {
  for (const Address member : {store + 24, store + 32}) {
    if (attempt([&] { return read_std_string(memory, member); })) return member;
  }
  throw BadMemory{};
}

std::optional<Venue> follow_prefixes(const TargetMemory& memory, Address store) {
  constexpr std::size_t max_prefixes = 16;
  std::vector<std::string> prefixes;
  while (class_of(memory, store) == "N4c10d11PrefixStoreE") {
    require(prefixes.size() < max_prefixes);
    const Address prefix = first_member(memory, store);
    prefixes.push_back(read_std_string(memory, prefix));
    store = memory.load(prefix + string_size);
  }
  const std::string kind = class_of(memory, store);
  const bool is_tcp = kind == "N4c10d8TCPStoreE";
  if (!is_tcp && kind != "N4c10d9FileStoreE") return std::nullopt;
  const Address host = first_member(memory, store);
  Venue venue{read_std_string(memory, host),
              is_tcp ? memory.load<std::uint16_t>(host + string_size) : 0};
  for (auto prefix = prefixes.rbegin(); prefix != prefixes.rend(); ++prefix)
    venue.prefix = with_prefix(venue.prefix, *prefix);
  return venue;
}

}  // namespace

std::optional<Venue> read_venue(const TargetMemory& memory, Address store) {
  return attempt([&] { return follow_prefixes(memory, store); }).value_or(std::nullopt);
}

}  // namespace ddpdiag
