// An optional for what is large and seldom there: absent, it takes the room of a pointer.
#pragma once

#include <memory>
#include <optional>
#include <utility>

namespace ddpdiag {

template <typename T>
class Rare {
 public:
  Rare() = default;
  Rare(T value) : value_{std::make_unique<T>(std::move(value))} {}
  Rare(std::optional<T> value) : Rare{value ? Rare{std::move(*value)} : Rare{}} {}
  Rare(const Rare& other) : Rare{other ? Rare{*other} : Rare{}} {}
  Rare(Rare&&) noexcept = default;
  Rare& operator=(Rare other) noexcept {
    value_.swap(other.value_);
    return *this;
  }

  [[nodiscard]] bool has_value() const { return value_ != nullptr; }
  explicit operator bool() const { return has_value(); }
  T& operator*() { return *value_; }
  const T& operator*() const { return *value_; }
  T* operator->() { return value_.get(); }
  const T* operator->() const { return value_.get(); }
  [[nodiscard]] T value_or(T otherwise) const { return value_ ? *value_ : std::move(otherwise); }

  T& emplace() { return *(value_ = std::make_unique<T>()); }
  void reset() { value_.reset(); }

 private:
  std::unique_ptr<T> value_;
};

}  // namespace ddpdiag
