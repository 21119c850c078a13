#include "tool/collect/nccl/opaque_communicators.h"

#include <algorithm>
#include <string_view>

#include "tool/collect/nccl/nccl_layout.h"

namespace ddpdiag {
namespace {

constexpr std::size_t max_opaque_communicators = 256;
constexpr Address max_communicator_bytes = 8 << 20;
constexpr Address digest_page = 4096;

// Nothing if no communicator is there.
std::optional<std::size_t> communicator_digest(Address comm, MemorySource& source) {
  std::array<std::uint64_t, digest_page / sizeof(std::uint64_t)> words{};
  char* const bytes = reinterpret_cast<char*>(words.data());
  if (!source.read(comm, {bytes, sizeof nccl_magic}) || words[0] != nccl_magic) return std::nullopt;
  std::size_t digest = 0;
  for (Address at = comm + sizeof nccl_magic; at - comm < max_communicator_bytes;) {
    const std::size_t size = digest_page - at % digest_page;
    if (!source.read(at, {bytes, size})) break;
    const std::span part = std::span{words}.first(size / sizeof nccl_magic);
    const auto end = std::ranges::find(part, nccl_magic);
    const std::string_view contents{bytes, (end - part.begin()) * sizeof nccl_magic};
    digest = 31 * digest + std::hash<std::string_view>{}(contents);
    if (end != part.end()) return digest;
    at += size;
  }
  return std::nullopt;
}

}  // namespace

std::size_t OpaqueCommunicators::add_look(const std::set<Address>& found, MemorySource& source) {
  std::set<Address> all = found;
  for (const auto& [comm, digest] : digests_) all.insert(comm);
  std::map<Address, std::size_t> now;
  std::size_t changed = 0;
  for (const Address comm : all) {
    const auto digest = communicator_digest(comm, source);
    if (!digest) continue;
    const auto before = digests_.find(comm);
    changed += before != digests_.end() && before->second != *digest;
    now[comm] = *digest;
    if (now.size() == max_opaque_communicators) break;
  }
  digests_ = std::move(now);
  return changed;
}

}  // namespace ddpdiag
