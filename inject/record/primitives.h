// Atomic access to plain fields, hashing and bounded copies: what the recorder is built from.
#pragma once

#include <algorithm>
#include <atomic>
#include <bit>
#include <cerrno>
#include <cstdint>
#include <cstring>
#include <span>
#include <string_view>
#include <type_traits>
#include <utility>

#include "inject/shared/ring_checks.h"

namespace ddpdiag::inject {

template <typename T>
T load(const T& field) noexcept {
  return std::atomic_ref{const_cast<T&>(field)}.load(std::memory_order_acquire);
}

template <typename T>
void store(T& field, std::type_identity_t<T> value) noexcept {
  std::atomic_ref{field}.store(value, std::memory_order_release);
}

// Returns the new value.
template <typename T>
T add(T& field, std::type_identity_t<T> amount) noexcept {
  return std::atomic_ref{field}.fetch_add(amount, std::memory_order_acq_rel) + amount;
}

template <typename T>
bool replace(T& field, std::type_identity_t<T> from, std::type_identity_t<T> to) noexcept {
  return std::atomic_ref{field}.compare_exchange_strong(from, to, std::memory_order_acq_rel);
}

// True if the field was lower.
template <typename T>
bool raise_to(T& field, std::type_identity_t<T> value) noexcept {
  for (T seen = load(field); seen < value; seen = load(field)) {
    if (replace(field, seen, value)) return true;
  }
  return false;
}

using ring::mix;

constexpr std::uint64_t hash_text(std::string_view text) noexcept {
  std::uint64_t hash = text.size() + 1;
  for (const char letter : text) hash = mix(hash, static_cast<unsigned char>(letter));
  return hash;
}

// Cuts the text to fit, and terminates it.
inline void copy_text(std::span<char> to, std::string_view text) noexcept {
  const std::size_t size = std::min(text.size(), to.size() - 1);
  std::copy_n(text.data(), size, to.data());
  to[size] = '\0';
}

// The program must see the errno of its own call, not of ours.
class KeptErrno {
 public:
  KeptErrno() = default;
  KeptErrno(const KeptErrno&) = delete;
  ~KeptErrno() { errno = saved_; }

 private:
  int saved_ = errno;
};

}  // namespace ddpdiag::inject
