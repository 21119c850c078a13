#include "analyzers/libraries/messages.h"

#include <algorithm>
#include <array>
#include <cstring>
#include <tuple>
#include <vector>

#include "analyzers/model/words.h"

namespace ddpdiag {
namespace {

// Finds any of many texts in one pass over a line, by a hash of their first bytes.
class TextIndex {
 public:
  static constexpr std::size_t key_size = 4;  // No text is shorter.

  void add(std::string_view text) {
    std::uint16_t& first = first_[hash_at(text.data())];
    entries_.push_back({text, first});
    first = static_cast<std::uint16_t>(entries_.size());
  }

  // Visits the number of each text that the line holds.
  void search(std::string_view line, auto visit) const {
    const char* const end = line.data() + line.size();
    const std::uint16_t* const first = first_.data();
    for (const char* at = line.data(); end - at >= std::ptrdiff_t{key_size}; ++at) {
      for (std::size_t place = first[hash_at(at)]; place != 0; place = entries_[place - 1].next) {
        if (std::string_view{at, end}.starts_with(entries_[place - 1].text)) visit(place - 1);
      }
    }
  }

 private:
  static constexpr int hash_bits = 13;

  struct Entry {
    std::string_view text;
    std::uint16_t next = 0;  // From 1, as in `first_`.
  };

  static std::size_t hash_at(const char* bytes) {
    std::uint32_t key = 0;
    std::memcpy(&key, bytes, key_size);
    return key * 2654435761U >> (32 - hash_bits);
  }

  std::array<std::uint16_t, std::size_t{1} << hash_bits> first_{};
  std::vector<Entry> entries_;
};

bool fits(std::string_view line, std::string_view also) {
  return also.ends_with('$') ? line.ends_with(also.substr(0, also.size() - 1)) : holds(line, also);
}

struct MessageIndex {
  std::vector<const KnownMessage*> rows;
  TextIndex texts;

  MessageIndex() {
    // A line often wraps one library's message in another's, and the inner one says more.
    for (const auto table : {ras_messages(), cuda_messages(), nccl_messages(), pytorch_messages(),
                             launcher_messages()}) {
      for (const KnownMessage& row : table) rows.push_back(&row);
    }
    std::stable_partition(rows.begin(), rows.end(), [](const KnownMessage* row) {
      return row->kind == MessageKind::harmless || strength_of(row->kind) > Strength::echo;
    });
    for (const KnownMessage* row : rows) texts.add(row->text);
  }
};

}  // namespace

bool is_error(MessageKind kind) {
  using enum MessageKind;
  return kind != harmless && kind != all_clear && kind != note;
}

bool is_failure(MessageKind kind) {
  using enum MessageKind;
  return kind == ending || kind == error || kind == fault;
}

Strength strength_of(MessageKind kind) {
  using enum MessageKind;
  switch (kind) {
    case echo:
    case vague:
      return Strength::echo;
    case odd_state:
      return Strength::hint;
    case names_peer:
      return Strength::majority;
    case link:
    case ending:
      return Strength::recorded;
    case error:
    case fault:
      return Strength::stated;
    default:
      return Strength::status;
  }
}

bool explains_more(MessageKind one, MessageKind other) {
  const auto key = [](MessageKind kind) {
    const bool is_own = kind == MessageKind::fault || kind == MessageKind::vague;
    return std::tuple{is_error(kind), is_failure(kind), strength_of(kind), is_own};
  };
  return key(one) > key(other);
}

const KnownMessage* find_message(std::string_view line) {
  static const MessageIndex index;
  std::size_t best = index.rows.size();
  index.texts.search(line, [&](std::size_t row) {
    if (row < best && fits(line, index.rows[row]->also)) best = row;
  });
  return best < index.rows.size() ? index.rows[best] : nullptr;
}

bool is_sign_of_life(std::string_view line) {
  static const TextIndex words = [] {
    TextIndex index;
    for (const std::string_view word :
         {"loss=", "loss:", "loss ", "loss'", "loss\"", "Loss", "it/s", "s/it", "step ", "step=",
          "step:", "Step ", "epoch ", "epoch:", "Epoch", "iteration ", "tokens/s", "bus bandwidth"})
      index.add(word);
    return index;
  }();
  bool found = false;
  words.search(line, [&](std::size_t /*word*/) { found = true; });
  return found;
}

}  // namespace ddpdiag
