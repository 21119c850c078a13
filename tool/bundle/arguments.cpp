#include "tool/bundle/arguments.h"

#include <algorithm>
#include <map>
#include <sstream>
#include <utility>

#include "analyzers/libraries/command_line.h"
#include "inject/shared/secret_prints.h"
#include "tool/bundle/secret_patterns.h"

namespace ddpdiag {
namespace {

bool is_plain(std::string_view word, std::string_view also) {
  return std::ranges::all_of(
      word, [&](char c) { return is_word_character(c) || also.find(c) != also.npos; });
}

// Also a test's name, or a file of settings.
bool names_script(std::string_view word) {
  word = word.substr(0, word.find("::"));
  constexpr std::string_view endings[] = {".py", ".sh", ".yaml", ".yml", ".toml", ".json"};
  return word.find_first_of(":@=") == word.npos &&
         std::ranges::any_of(endings,
                             [&](std::string_view ending) { return word.ends_with(ending); });
}

// The analysis reads these from a launcher that has started no rank yet.
bool is_launchers_option(std::string name) {
  std::ranges::replace(name, '_', '-');
  constexpr std::string_view names[] = {"-m",
                                        "--nnodes",
                                        "--nproc-per-node",
                                        "--node-rank",
                                        "--master-addr",
                                        "--master-port",
                                        "--rdzv-backend",
                                        "--rdzv-endpoint",
                                        "--rdzv-id",
                                        "--role",
                                        "--start-method"};
  return std::ranges::count(names, name) > 0;
}

// A host, an address or a path.
bool is_place(const std::string& name, std::string_view value) {
  if (!is_plain(value, "./:,[]~") || secret::looks_random(value)) return false;
  const bool is_address = secret::is_number(value) && std::ranges::count(value, '.') == 3;
  const bool is_named = secret::names_place_or_kind(name) &&
                        (value.find("://") == value.npos || value.starts_with("tcp://"));
  return is_address || is_named || (secret::is_path(value) && name.find("hook") == name.npos);
}

bool is_needed(const std::string& name, std::string_view value) {
  if (is_secret_name(name)) return value.empty();
  const bool is_short_number =
      value.size() <= 6 && value.find_first_not_of("0123456789.e-") == value.npos;
  const bool is_folder = value.ends_with('/') && is_plain(value, "./") && !looks_made_up(value);
  return is_short_number || is_folder || is_place(name, value) || secret::is_common_word(value) ||
         names_script(value) || (is_launchers_option(name) && is_plain(value, ".:[]"));
}

std::vector<std::string> split_words(const std::string& line) {
  std::vector<std::string> words;
  std::istringstream stream{line};
  for (std::string word; stream >> word;) words.push_back(word);
  return words;
}

class ArgumentMasker {
 public:
  explicit ArgumentMasker(KnownSecrets& secrets) : secrets_{secrets} {}

  void mask_command(std::vector<std::string>& words) {
    // Before a script, bare words are launchers and their subcommands.
    const auto script = std::ranges::find_if(words, names_script);
    std::string option;
    bool expects_program = true;  // Variables may be set before it.
    for (auto word = words.begin(); word != words.end(); ++word) {
      const std::string before = std::exchange(option, {});
      if (expects_program && word->find('=') == word->npos) {
        expects_program = false;
        mask_patterns(*word);
      } else if (word->starts_with("--") || (word->starts_with('-') && !is_secret_name(before))) {
        option = mask_option(*word);
      } else if (before == "-c" && words.front().ends_with("sh")) {
        mask_script(*word);
      } else if (!(before.empty() && word < script && script != words.end() &&
                   is_plain(*word, "./+"))) {
        mask_operand(*word, before);
      }
    }
  }

 private:
  void mask_value(std::string& word, std::size_t start, const std::string& name) {
    const std::string_view value = std::string_view{word}.substr(start);
    if (is_needed(name, value)) return;
    if (value.find("://") != value.npos) secrets_.learn(name, value);
    // The password in "user:password".
    for (const std::string_view part : {value, value.substr(value.find(':') + 1)}) {
      if (is_secret_name(name) || (looks_made_up(part) && !part.starts_with("//")))
        secrets_.learn(name, part);
    }
    word.replace(start, word.npos, mask);
  }

  // Returns it, if the next word may be its value.
  std::string mask_option(std::string& word) {
    const std::size_t end = std::min(word.find_first_of("= "), word.size());
    const std::string name = word.substr(0, end);
    // "-pSECRET", as against "-lr" and "-xvs".
    const bool has_value_attached =
        !word.starts_with("--") && (end > 4 || !is_plain(name, "")) && !is_secret_name(name);
    if (has_value_attached) {
      mask_value(word, 2, word.substr(0, 2));
    } else if (end < word.size()) {
      mask_value(word, end + 1, name);
    } else if (word != "--") {
      return word;
    }
    return "";
  }

  void mask_operand(std::string& word, const std::string& option) {
    // Base64 ends in "=".
    const std::size_t sign = word.find('=');
    const bool assigns = sign != word.npos && word.find_first_not_of('=', sign) != word.npos &&
                         is_plain(word.substr(0, sign), ".+/") && !is_secret_name(option);
    mask_value(word, assigns ? sign + 1 : 0, assigns ? word.substr(0, sign) : option);
  }

  void mask_script(std::string& script) {
    std::vector<std::string> words = split_words(script);
    mask_command(words);
    script.clear();
    for (const std::string& word : words) {
      if (word != mask || !script.ends_with(mask)) script += (script.empty() ? "" : " ") + word;
    }
  }

  KnownSecrets& secrets_;
};

}  // namespace

void mask_arguments(std::vector<std::string>& command, KnownSecrets& secrets) {
  ArgumentMasker{secrets}.mask_command(command);
}

void mask_arguments(std::vector<Process>& processes, KnownSecrets& secrets) {
  static_assert(mask == hidden_value);
  // By the option and its use within a command, and then by the value.
  std::map<std::pair<std::string, int>, std::map<std::string, std::size_t>> numbers;
  for (Process& process : processes) {
    std::vector<std::string>& words = process.command;
    const std::vector<std::string> given = words;
    mask_arguments(words, secrets);
    std::map<std::string, int> uses;
    for (std::size_t at = 1; at < words.size(); ++at) {
      if (!words[at].ends_with(mask)) continue;
      const bool is_bare = words[at] == mask;
      const std::string& named = words[is_bare ? at - 1 : at];
      const std::string option =
          is_bare && !named.starts_with('-') ? "" : named.substr(0, named.find('='));
      if (option == "-c" || is_secret_name(option)) continue;
      auto& known = numbers[{option, uses[option]++}];
      const std::string value = given[at].substr(is_bare ? 0 : given[at].find('=') + 1);
      const std::size_t number = known.try_emplace(value, known.size() + 1).first->second;
      if (number > 1) words[at] += '#' + std::to_string(number);
    }
  }
}

}  // namespace ddpdiag
