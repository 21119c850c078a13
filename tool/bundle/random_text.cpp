#include "tool/bundle/random_text.h"

#include <vector>

#include "tool/bundle/secret_patterns.h"

namespace ddpdiag {
namespace {

// The alphabets of base64, and a URL's escapes.
bool is_in_key(char c) { return is_word_character(c) || c == '+' || c == '/' || c == '%'; }

class RandomWordFinder {
 public:
  RandomWordFinder(std::string_view text, const std::unordered_set<std::string>& shown)
      : text_{text}, shown_{shown} {}

  std::vector<std::string_view> find() {
    secret::for_each_run(text_, is_in_key, [&](std::string_view run) {
      if (run.size() >= 16) add(run);
    });
    return found_;
  }

 private:
  [[nodiscard]] std::string_view before(std::string_view word) const {
    constexpr std::size_t longest_url = 2048;
    const auto offset = static_cast<std::size_t>(word.data() - text_.data());
    return text_.substr(0, offset).substr(offset - std::min(offset, longest_url));
  }

  // requests quotes a URL's path without its host: "with url: /services/...".
  [[nodiscard]] bool is_in_url(std::string_view run) const {
    const std::string_view lead = before(run);
    const std::size_t start = lead.find_last_of(" \t\n\"'") + 1;
    const std::string word = std::string{lead.substr(start)} + std::string{run.substr(0, 2)};
    return word.find("http://") != word.npos || word.find("https://") != word.npos ||
           word.find('?') != word.npos || lead.substr(0, start).ends_with("url: ");
  }

  // It goes on as a domain or a file's ending does.
  [[nodiscard]] bool has_suffix(std::string_view word) const {
    const std::string_view rest = text_.substr(word.data() + word.size() - text_.data());
    const std::string_view suffix = rest.substr(0, rest.find_first_of(" \t\n\"'/:,)"));
    const std::string_view last = suffix.substr(suffix.rfind('.') + 1);
    return suffix.starts_with('.') && last.size() >= 2 && last.size() <= 11 &&
           std::ranges::all_of(last, secret::is_lower);
  }

  [[nodiscard]] bool is_shown(std::string_view path) const {
    bool found = false;
    secret::for_each_run(path, is_word_character, [&](std::string_view word) {
      found = found || (word.size() >= 16 && shown_.contains(std::string{word}));
    });
    return found;
  }

  [[nodiscard]] bool is_secret(std::string_view word, bool is_in_path) const {
    if (!secret::looks_random(word) || shown_.contains(std::string{word})) return false;
    if (word.starts_with("_Z") || word.starts_with("GPU-") || word.starts_with("MIG-"))
      return false;
    if (before(word).ends_with("PG GUID ")) return false;  // A group's hashed name.
    return secret::shape_of(word).mixes_cases() || !(is_in_path || has_suffix(word));
  }

  void add(std::string_view run) {
    const bool has_slash = run.find('/') != run.npos;
    const secret::WordShape shape = secret::shape_of(run);
    const bool is_base64 = has_slash && shape.mixes_cases() && shape.is_random() &&
                           !before(run).ends_with('.') && !is_in_url(run) &&
                           run.find_first_of("-_") == run.npos && !has_suffix(run) &&
                           !is_shown(run);
    if (is_base64) return found_.push_back(run);
    const bool is_in_path = has_slash && !is_in_url(run);
    secret::for_each_run(
        run, [](char c) { return c != '/'; },
        [&](std::string_view word) {
          if (is_secret(word, is_in_path)) found_.push_back(word);
        });
  }

  std::string_view text_;
  const std::unordered_set<std::string>& shown_;
  std::vector<std::string_view> found_;
};

}  // namespace

void mask_random_words(std::string& text, const std::unordered_set<std::string>& shown) {
  std::string out;
  std::size_t copied = 0;
  for (const std::string_view word : RandomWordFinder{text, shown}.find()) {
    const auto begin = static_cast<std::size_t>(word.data() - text.data());
    out.append(text, copied, begin - copied).append(mask);
    copied = begin + word.size();
  }
  if (copied > 0) text = out.append(text, copied);
}

}  // namespace ddpdiag
