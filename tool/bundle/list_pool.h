// Makes equal lists share their items, whichever file or host they came from.
#pragma once

#include <unordered_map>

#include "tool/bundle/fields.h"

namespace ddpdiag {

class ListPool {
 public:
  // Replaces the list by an equal one that was seen before. False if there is none.
  template <typename T>
  bool share(SharedList<T>& list) {
    std::size_t hash = 0;
    for (const T& item : list) mix(hash, item);
    Known<T>& known = table<T>();
    for (auto [entry, end] = known.equal_range(hash); entry != end; ++entry) {
      if (entry->second != list) continue;
      list = entry->second;
      return true;
    }
    known.emplace(hash, list);
    return false;
  }

  void share(Trace& trace) {
    for (Stack& site : trace.sites.edit()) share(site);
    share(trace.sites);
    for (Communicator& communicator : trace.communicators) {
      stored::fields(communicator, [&](const char*, auto& field) {
        if constexpr (requires { field.identity(); }) share(field);
      });
    }
  }

 private:
  template <typename T>
  using Known = std::unordered_multimap<std::size_t, SharedList<T>>;

  template <typename T>
  Known<T>& table() {
    if constexpr (std::is_same_v<T, Rank>) {
      return members_;
    } else {
      return tables_.of<T>();
    }
  }

  template <typename T>
  static void mix(std::size_t& hash, const T& value) {
    if constexpr (std::is_default_constructible_v<std::hash<T>>) {
      hash = (hash ^ hash >> 29 ^ std::hash<T>{}(value)) * 0x9e3779b97f4a7c15;
    } else if constexpr (requires { value.identity(); }) {
      mix(hash, value.identity());
    } else if constexpr (requires { typename T::mapped_type; }) {
      for (const auto& [key, mapped] : value) mix(hash, mapped);
    } else if constexpr (stored::ByColumn<T>) {
      stored::columns(value, [&](const char*, auto field) { mix(hash, field(value)); });
    } else {
      stored::fields(value, [&](const char*, const auto& field) { mix(hash, field); });
    }
  }

  stored::Tables<Known> tables_;
  Known<Rank> members_;
};

}  // namespace ddpdiag
