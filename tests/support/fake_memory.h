// A made-up address space, for the readers of another process's memory.
#pragma once

#include <algorithm>
#include <cstring>
#include <functional>
#include <string_view>
#include <vector>

#include "tool/collect/memory/target_memory.h"

namespace ddpdiag::testing {

class FakeMemory : public MemorySource {
 public:
  static constexpr Address base = 0x10000;

  // Runs before each read, as the target would.
  std::function<void()> meanwhile;

  bool read(Address address, std::span<char> out) override {
    if (meanwhile) meanwhile();
    if (address < base || address - base >= bytes_.size()) return false;
    std::fill(out.begin(), out.end(), 0);
    const std::size_t offset = address - base;
    std::memcpy(out.data(), &bytes_[offset], std::min(out.size(), bytes_.size() - offset));
    return true;
  }

  // Filled with zeros.
  Address allocate(std::size_t size) {
    const Address address = base + bytes_.size();
    bytes_.resize(bytes_.size() + size / 16 * 16 + 16);
    return address;
  }

  template <class T = Address>
  void store(Address address, std::type_identity_t<T> value) {
    store_bytes(address, {reinterpret_cast<const char*>(&value), sizeof value});
  }

  void store_bytes(Address address, std::string_view bytes) {
    std::copy(bytes.begin(), bytes.end(), &bytes_.at(address - base));
  }

  Address copy_of(std::string_view bytes) {
    const Address address = allocate(bytes.size());
    store_bytes(address, bytes);
    return address;
  }

  // Each five bytes of `damage` pick a word that is in use, and make it a pointer to another word,
  // a small number, a huge one, or change one of its bytes.
  void corrupt(std::span<const std::uint8_t> damage) {
    std::vector<Address> used;
    for (std::size_t offset = 0; offset < bytes_.size(); offset += 8) {
      const auto word = std::span{bytes_}.subspan(offset, 8);
      if (std::any_of(word.begin(), word.end(), [](char byte) { return byte != 0; })) {
        used.push_back(base + offset);
      }
    }
    for (; damage.size() >= 5; damage = damage.subspan(5)) {
      const Address word = used[(damage[0] + 256 * damage[1]) % used.size()];
      const Address value = damage[2] + 256 * damage[3];
      const Address values[] = {base + 8 * value % bytes_.size(), value, ~value};
      if (damage[4] % 4 < 3) {
        store(word, values[damage[4] % 4]);
      } else {
        store<std::uint8_t>(word + damage[3] % 8, damage[2]);
      }
    }
  }

 private:
  std::vector<char> bytes_;
};

}  // namespace ddpdiag::testing
