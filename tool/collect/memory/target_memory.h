// Reads another process's memory without stopping it. Nothing that is read can be trusted: it may
// be half written, freed, or not what we take it for.
#pragma once

#include <array>
#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <unordered_map>

#include "tool/system/file.h"

namespace ddpdiag {

using Address = std::uintptr_t;

// A process, or bytes that a test made up.
class MemorySource {
 public:
  virtual ~MemorySource() = default;
  // False unless all of `bytes` were read.
  virtual bool read(Address address, std::span<char> bytes) = 0;
};

class ProcessMemory final : public MemorySource {
 public:
  explicit ProcessMemory(int pid) : pid_{pid} {}
  bool read(Address address, std::span<char> bytes) override;

  // The errno that kept us from the process as a whole, or 0.
  [[nodiscard]] int denial() const { return denial_; }

 private:
  int pid_;
  int denial_ = 0;
  Descriptor file_;  // Only where process_vm_readv is filtered.
};

// Memory that is not mapped, or not what the reader expects.
class BadMemory : public std::exception {};

inline void require(bool expected) {
  if (!expected) throw BadMemory{};
}

// What `read` returns, or nothing if it met bad memory.
template <class Read>
auto attempt(const Read& read) -> std::optional<decltype(read())> {
  try {
    return read();
  } catch (const BadMemory&) {
    return std::nullopt;
  }
}

// Typed reads through a cache of pages. They throw BadMemory, as all do once `budget` reads were
// made: that bounds the time that any contents can cost.
class TargetMemory {
 public:
  explicit TargetMemory(MemorySource& source, std::uint64_t budget = 50'000'000)
      : source_{source}, budget_{budget} {}

  template <class T = Address>
  [[nodiscard]] T load(Address address) const {
    T value;
    copy(address, {reinterpret_cast<char*>(&value), sizeof value});
    return value;
  }

  [[nodiscard]] std::string bytes(Address address, std::size_t size) const;
  // Cut after `limit` bytes.
  [[nodiscard]] std::string terminated_text(Address address, std::size_t limit) const;

  // Later reads see the target as it is then.
  void refresh() const;

  // Counts other work against the budget: one for each word that is copied.
  void spend(std::uint64_t cost) const;

 private:
  static constexpr std::size_t page_size = 4096;
  using Page = std::array<char, page_size>;

  void copy(Address address, std::span<char> out) const;
  const Page& page_at(Address start) const;

  MemorySource& source_;
  mutable std::uint64_t budget_;
  mutable std::unordered_map<Address, Page> pages_;
  mutable const std::pair<const Address, Page>* latest_ = nullptr;
};

}  // namespace ddpdiag
