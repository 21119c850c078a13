#include "analyzers/libraries/command_line.h"

#include <algorithm>

namespace ddpdiag {
namespace {

std::string without_folder(const std::string& path) { return path.substr(path.rfind('/') + 1); }

// Not a negative number.
bool is_option_word(std::string_view word) {
  return word.size() > 1 && word[0] == '-' && word.find_first_of("0123456789.") != 1;
}

std::size_t index_of_program(std::span<const std::string> words) {
  if (!without_folder(words[0]).starts_with("python")) return 0;
  std::size_t at = 1;
  while (at < words.size() && is_option_word(words[at]))
    at += words[at] == "-W" || words[at] == "-X" ? 2 : 1;
  return at < words.size() ? at : 0;
}

}  // namespace

CommandLine read_command_line(std::span<const std::string> words) {
  if (words.empty()) return {};
  const std::size_t start = index_of_program(words);
  CommandLine line{.program = without_folder(words[start]), .is_whole = words.back() != cut_short};
  std::string* open = nullptr;  // The value that the next word belongs to.
  int bare_words = 0;
  for (const std::string& word : words.subspan(start + 1)) {
    const std::size_t sign = word.find('=');
    const bool is_awaited = open != nullptr && open->empty();
    if (is_option_word(word) || (sign != word.npos && sign > 0 && !is_awaited)) {
      const auto [entry, is_new] = line.arguments.try_emplace(word.substr(0, sign));
      // Whether a repeated option adds or replaces is up to the program.
      entry->second += !is_new ? ' ' + word : sign == word.npos ? "" : word.substr(sign + 1);
      open = sign == word.npos ? &entry->second : nullptr;
    } else if (open != nullptr) {
      *open += (open->empty() ? "" : " ") + word;
    } else {
      line.arguments['#' + std::to_string(++bare_words)] = word;
    }
  }
  if (!line.is_whole)
    std::erase_if(line.arguments, [](const auto& one) { return one.second.ends_with(cut_short); });
  return line;
}

bool is_spawned_command(std::span<const std::string> words) {
  return std::ranges::count(words, "--multiprocessing-fork") > 0;
}

}  // namespace ddpdiag
