// A list whose copies share their items until one is changed. Ranks that behave alike hold equal
// histories and stacks, which are then stored, and compared, once.
#pragma once

#include <initializer_list>
#include <memory>
#include <vector>

namespace ddpdiag {

template <typename T>
class SharedList {
 public:
  using value_type = T;

  SharedList() = default;
  SharedList(std::initializer_list<T> items) : SharedList{std::vector<T>(items)} {}
  SharedList(std::vector<T> items) {
    if (!items.empty()) items_ = std::make_shared<std::vector<T>>(std::move(items));
  }

  [[nodiscard]] const std::vector<T>& items() const { return items_ ? *items_ : none; }
  // The reference must not be used once the list has been copied.
  std::vector<T>& edit() {
    if (items_.use_count() != 1) items_ = std::make_shared<std::vector<T>>(items());
    return *items_;
  }
  void push_back(T item) { edit().push_back(std::move(item)); }
  void clear() { items_.reset(); }

  // Equal for lists that share their items.
  [[nodiscard]] const void* identity() const { return items_.get(); }

  [[nodiscard]] auto begin() const { return items().begin(); }
  [[nodiscard]] auto end() const { return items().end(); }
  [[nodiscard]] auto rbegin() const { return items().rbegin(); }
  [[nodiscard]] auto rend() const { return items().rend(); }
  [[nodiscard]] const T* data() const { return items().data(); }
  [[nodiscard]] std::size_t size() const { return items().size(); }
  [[nodiscard]] bool empty() const { return items().empty(); }
  [[nodiscard]] const T& front() const { return items().front(); }
  [[nodiscard]] const T& back() const { return items().back(); }
  [[nodiscard]] const T& at(std::size_t index) const { return items().at(index); }
  const T& operator[](std::size_t index) const { return items()[index]; }

  bool operator==(const SharedList& other) const {
    return items_ == other.items_ || items() == other.items();
  }

 private:
  static inline const std::vector<T> none{};
  std::shared_ptr<std::vector<T>> items_;
};

}  // namespace ddpdiag
