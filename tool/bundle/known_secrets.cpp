#include "tool/bundle/known_secrets.h"

#include <algorithm>
#include <mutex>

#include "inject/shared/environment.h"
#include "inject/shared/secret_prints.h"
#include "tool/bundle/secret_patterns.h"

namespace ddpdiag {
namespace {

using secret::Match;
using secret::SecretPrint;

// Bounds memory and the time of a search, whatever rings hold.
constexpr std::size_t max_prints_of_a_head = 256;

// "torch.distributed" and "/home/me" are one word each.
bool continues_word(std::string_view text, std::size_t at, std::size_t beyond) {
  if (at >= text.size()) return false;
  const bool joins = text[at] == '.' || text[at] == '/';
  return is_word_character(text[at]) ||
         (joins && beyond < text.size() && is_word_character(text[beyond]));
}

// What to mask for a print that was found from `begin` to `end`. It may be nothing.
std::pair<std::size_t, std::size_t> extent_of(std::string_view text, std::size_t begin,
                                              std::size_t end, Match match) {
  if (match == Match::whole_word &&
      (continues_word(text, begin - 1, begin - 2) || continues_word(text, end, end + 1)))
    return {};
  if (match == Match::url_path) {
    const std::string_view before = text.substr(0, begin);
    const std::string_view word = before.substr(before.find_last_of(" \t\n\"'(") + 1);
    if (word.find('/') != word.npos && word.find("://") == word.npos) return {};
    return {begin + 1, end};
  }
  if (match == Match::fragment) {
    while (begin > 0 && is_word_character(text[begin - 1])) --begin;
    while (end < text.size() && is_word_character(text[end])) ++end;
  }
  return {begin, end};
}

}  // namespace

void KnownSecrets::learn(std::string_view name, std::string_view value) {
  if (is_masked(value)) return;
  secret::PartFinder{[&](std::uint64_t print) { learn_print(print); }}.add_variable(name, value);
}

void KnownSecrets::learn_variable(std::string_view entry) {
  const std::string_view name = entry.substr(0, entry.find('='));
  if (name.size() < entry.size() && !is_recorded_variable(name))
    learn(name, entry.substr(name.size() + 1));
}

void KnownSecrets::learn_print(std::uint64_t print) {
  const auto fields = std::bit_cast<SecretPrint>(print);
  if (fields.size < secret::shortest_part) return;
  std::set<std::uint64_t>& alike = by_head_[fields.head];
  if (alike.size() < max_prints_of_a_head * (fields.is_certain ? 4 : 1)) alike.insert(print);
}

std::vector<std::pair<std::size_t, std::uint64_t>> KnownSecrets::find(std::string_view text) const {
  std::vector<std::pair<std::size_t, std::uint64_t>> found;
  for (std::size_t at = 0; at + secret::shortest_part <= text.size(); ++at) {
    const auto alike = by_head_.find(secret::head_of(text.substr(at)));
    if (alike == by_head_.end()) continue;
    for (const std::uint64_t print : alike->second) {
      const auto fields = std::bit_cast<SecretPrint>(print);
      if (at + fields.size <= text.size() && fnv_hash(text.substr(at, fields.size)) == fields.hash)
        found.emplace_back(at, print);
    }
  }
  return found;
}

void KnownSecrets::forget_parts_of(std::string_view text) {
  for (const auto& [at, print] : find(text)) {
    const auto fields = std::bit_cast<SecretPrint>(print);
    if (!fields.is_certain) by_head_[fields.head].erase(print);
  }
}

void KnownSecrets::mask_found(std::string& text, bool only_certain) const {
  std::vector<std::pair<std::size_t, std::size_t>> extents;
  for (const auto& [at, print] : find(text)) {
    const auto fields = std::bit_cast<SecretPrint>(print);
    if (only_certain && !fields.is_certain) continue;
    extents.push_back(extent_of(text, at, at + fields.size, static_cast<Match>(fields.match)));
  }
  if (extents.empty()) return;
  std::ranges::sort(extents);
  std::string out;
  std::size_t copied = 0;
  for (const auto& [begin, end] : extents) {
    if (end <= copied) continue;
    if (begin > copied || copied == 0) out.append(text, copied, begin - copied).append(mask);
    copied = end;
  }
  text = out.append(text, copied);
}

KnownSecrets& secrets_of_environments() {
  static KnownSecrets secrets;
  return secrets;
}

void learn_from_environment(std::string_view variable) {
  static std::mutex mutex;
  const std::scoped_lock lock{mutex};
  secrets_of_environments().learn_variable(variable);
}

}  // namespace ddpdiag
