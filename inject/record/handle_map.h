// A fixed-size, lock-free map from a handle or a hash to a value. All zeroes is an empty map.
// When it is crowded an entry is refused or replaced, so a missing one must mean "unknown".
#pragma once

#include "inject/record/primitives.h"

namespace ddpdiag::inject {

inline std::uint64_t key_of(const void* handle) noexcept {
  return reinterpret_cast<std::uintptr_t>(handle);
}

template <typename Value, std::size_t Capacity>
class HandleMap {
 public:
  Value* find(std::uint64_t key) noexcept {
    if (key == 0) return nullptr;
    for (std::size_t probe = 0, start = first_index(key); probe < window; ++probe) {
      const std::size_t index = (start + probe) % Capacity;
      if (load(keys_[index]) == key) [[likely]]
        return &values_[index];
    }
    return nullptr;
  }

  // The key's value, else a free one, else one that `is_spent`. The caller overwrites it.
  template <typename Predicate>
  Value* claim(std::uint64_t key, Predicate is_spent) noexcept {
    if (key == 0) return nullptr;
    if (Value* known = find(key)) return known;
    for (std::size_t probe = 0, start = first_index(key); probe < 2 * window; ++probe) {
      const std::size_t index = (start + probe % window) % Capacity;
      const std::uint64_t holder = load(keys_[index]);
      const bool usable = holder == 0 || (probe >= window && is_spent(values_[index]));
      if (usable && replace(keys_[index], holder, key)) return &values_[index];
    }
    return nullptr;
  }

  Value* claim(std::uint64_t key) noexcept {
    return claim(key, [](const Value&) { return false; });
  }

  void erase(std::uint64_t key) noexcept {
    if (const Value* value = find(key)) replace(keys_[value - values_], key, 0);
  }

  [[nodiscard]] std::size_t index_of(const Value& value) const noexcept { return &value - values_; }

  template <typename Visitor>
  void for_each(Visitor visit) noexcept {
    for (std::size_t index = 0; index < Capacity; ++index) {
      if (load(keys_[index]) != 0) visit(values_[index]);
    }
  }

 private:
  static constexpr std::size_t window = 16;

  static std::size_t first_index(std::uint64_t key) { return key * 0x9e3779b97f4a7c15 >> 40; }

  std::uint64_t keys_[Capacity];
  Value values_[Capacity];
};

}  // namespace ddpdiag::inject
