#include "tool/bundle/redact.h"

#include <unistd.h>

#include <algorithm>
#include <array>
#include <cctype>
#include <set>
#include <string_view>

#include "inject/shared/environment.h"

namespace ddpdiag {
namespace {

constexpr std::string_view mask = "***";
constexpr auto npos = std::string_view::npos;

// In code a value is a secret only as a string literal: `token = next(words)` is none.
enum class Kind : std::uint8_t { prose, code };

bool is_digit(char c) { return c >= '0' && c <= '9'; }
bool is_letter(char c) { return std::isalpha(static_cast<unsigned char>(c)) != 0; }
bool is_alphanumeric(char c) { return is_digit(c) || is_letter(c); }
bool is_word_character(char c) { return is_alphanumeric(c) || c == '_' || c == '-'; }

// "HF_TOKEN", "--api-key" and "dbPassword", but not "max_tokens", "eos_token" or "tokenizer".
bool is_secret_name(std::string_view name) {
  std::string letters;
  for (const char c : name) {
    if (is_letter(c)) letters += static_cast<char>(std::tolower(c));
  }
  const auto ends_with_any = [&](std::initializer_list<std::string_view> endings) {
    return std::any_of(endings.begin(), endings.end(),
                       [&](std::string_view ending) { return letters.ends_with(ending); });
  };
  if (ends_with_any({"eostoken", "bostoken", "padtoken", "unktoken", "masktoken", "pertoken"})) {
    return false;
  }
  const bool variable_or_option = name.ends_with("_KEY") || name.ends_with("_PASS") ||
                                  (name.starts_with("--") && letters.ends_with("key"));
  return variable_or_option ||
         ends_with_any({"token", "secret", "password", "passwd", "passphrase", "apikey",
                        "accesskey", "secretkey", "privatekey", "accountkey", "authkey",
                        "credential", "credentials", "authorization", "auth"});
}

bool looks_like_token(std::string_view word) {
  constexpr auto prefixes = std::to_array<std::string_view>(
      {"hf_", "ghp_", "gho_", "ghs_", "ghu_", "ghr_", "github_pat_", "glpat-", "glcbt-", "sk-",
       "xoxb-", "xoxp-", "AKIA", "ASIA", "AIza", "eyJ", "pypi-", "nvapi-", "wandb_v1_"});
  if (word.size() < 20) return false;
  for (const std::string_view prefix : prefixes) {
    // A long unbroken run tells a token from a name such as `hf_hub_download_with_retry`.
    std::ptrdiff_t run = 0;
    const auto ends_long_run = [&](char c) {
      return (run = is_alphanumeric(c) ? run + 1 : 0) > 15;
    };
    if (word.starts_with(prefix) && (std::any_of(word.begin(), word.end(), ends_long_run) ||
                                     std::count_if(word.begin(), word.end(), is_digit) > 2)) {
      return true;
    }
  }
  return word.size() >= 32 && std::all_of(word.begin(), word.end(), is_alphanumeric) &&
         std::count_if(word.begin(), word.end(), is_digit) > 3 &&
         std::any_of(word.begin(), word.end(), is_letter);
}

struct Span {
  std::size_t begin = 0;
  std::size_t end = 0;
};

std::size_t skip(std::string_view text, std::size_t at, std::string_view characters) {
  return std::min(text.find_first_not_of(characters, at), text.size());
}

std::size_t until(std::string_view text, std::size_t at, std::string_view characters) {
  return std::min(text.find_first_of(characters, at), text.size());
}

// The value after a name that ends at `at`: `name=value`, `"name": "value"`, `--name value`,
// `environ["NAME"] = "value"`, `name: str = "value"`, `setdefault("NAME", "value")`.
Span value_after(std::string_view text, std::size_t at, bool is_option, Kind kind) {
  if (text.substr(at).starts_with(": str =")) at += 5;
  const std::size_t sign = skip(text, at, "\"'] ");
  const bool listed = text.substr(at).starts_with("\",") || text.substr(at).starts_with("',");
  std::size_t begin = 0;
  if (sign < text.size() && (text[sign] == '=' || text[sign] == ':' || listed)) {
    begin = skip(text, sign + 1, "= ");
  } else if (is_option && at < text.size() && text[at] == ' ') {
    begin = skip(text, at, " ");
  } else {
    return {};
  }
  if (begin + 1 < text.size() && (text[begin + 1] == '"' || text[begin + 1] == '\'') &&
      is_letter(text[begin])) {
    ++begin;  // b"..."
  }
  if (begin == text.size() || text[begin] == '-') return {};
  if (text[begin] == '"') return {begin + 1, until(text, begin + 1, "\"\n")};
  if (text[begin] == '\'') return {begin + 1, until(text, begin + 1, "'\n")};
  if (listed || (kind == Kind::code && !is_option)) return {};
  for (const std::string_view scheme : {"Bearer ", "Basic ", "token "}) {
    if (text.substr(begin).starts_with(scheme)) begin += scheme.size();
  }
  return {begin, until(text, begin, " \t\r\n\"'&")};
}

// The secret that a word is, or that it announces.
Span secret_at(std::string_view text, Span place, Kind kind) {
  const std::string_view word = text.substr(place.begin, place.end - place.begin);
  const std::string_view rest = text.substr(place.end);
  const char before = place.begin > 0 ? text[place.begin - 1] : ' ';
  if (word.starts_with("eyJ") && rest.starts_with('.')) {
    return {place.begin, until(text, place.end, " \t\r\n\"'&,")};
  }
  if (before != '/' && looks_like_token(word)) return place;
  if (word == "Bearer" && rest.starts_with(' ') && !rest.starts_with(" {")) {
    return {place.end + 1, until(text, place.end + 1, " \t\r\n\"'")};
  }
  if (word == "KEY-----" && text.substr(0, place.begin).ends_with("PRIVATE ")) {
    const std::size_t end = text.find("-----END", place.end);
    return {place.end, end == npos ? text.size() : until(text, end, "\n")};
  }
  if (rest.starts_with("://")) {
    const std::string_view authority = rest.substr(0, until(rest, 3, "/ \t\r\n\"'"));
    const std::size_t at = authority.rfind('@');
    return at == npos ? Span{} : Span{place.end + 3, place.end + at};
  }
  const bool in_query = (before == '?' || before == '&') && rest.starts_with('=');
  if (in_query &&
      (word == "sig" || word == "key" || word.ends_with("Signature") || is_secret_name(word))) {
    return value_after(text, place.end, false, Kind::prose);
  }
  return is_secret_name(word) ? value_after(text, place.end, word.starts_with("--"), kind) : Span{};
}

class Redactor {
 public:
  Redactor() {
    for (char** entry = environ; *entry != nullptr; ++entry) learn_assignment(*entry);
  }

  void learn(const std::vector<std::string>& command) {
    for (std::size_t i = 0; i < command.size(); ++i) {
      learn_assignment(command[i]);
      if (follows_secret_option(command, i)) learn_value(command[i]);
    }
  }

  void clean(Snapshot& snapshot) const {
    for (Process& process : snapshot.processes) clean(process);
    for (auto& [file, lines] : snapshot.sources) {
      for (auto& [number, line] : lines) clean(line, Kind::code);
    }
  }

 private:
  static bool follows_secret_option(const std::vector<std::string>& command, std::size_t i) {
    return i > 0 && command[i - 1].starts_with('-') && command[i - 1].find('=') == npos &&
           is_secret_name(command[i - 1]) && !command[i].starts_with("--");
  }

  static std::size_t secret_value_start(std::string_view assignment) {
    const std::size_t sign = assignment.find_first_of("= ");
    const bool is_secret =
        sign != npos && assignment[sign] == '=' && is_secret_name(assignment.substr(0, sign));
    return is_secret ? sign + 1 : npos;
  }

  void learn_assignment(std::string_view text) {
    if (const auto start = secret_value_start(text); start != npos) learn_value(text.substr(start));
  }

  // Short values and paths would also match innocent text.
  void learn_value(std::string_view value) {
    constexpr std::size_t most = 256;
    if (value.size() >= 8 && !value.starts_with('/') && known_.size() < most) known_.emplace(value);
  }

  void clean_known(std::string& text) const {
    // In reverse, so that a value goes before any that it starts with.
    for (auto value = known_.rbegin(); value != known_.rend(); ++value) {
      for (auto at = text.find(*value); at != npos; at = text.find(*value, at + mask.size())) {
        text.replace(at, value->size(), mask);
      }
    }
  }

  void clean(std::string& text, Kind kind = Kind::prose) const {
    clean_known(text);
    std::string out;
    std::size_t copied = 0;
    for (std::size_t at = 0; at < text.size();) {
      Span word{at, at};
      while (word.end < text.size() && is_word_character(text[word.end])) ++word.end;
      at = word.end + 1;
      if (word.end == word.begin) continue;
      if (const Span secret = secret_at(text, word, kind); secret.end > secret.begin) {
        out.append(text, copied, secret.begin - copied).append(mask);
        at = copied = secret.end;
      }
    }
    if (copied > 0) text = out.append(text, copied);
  }

  void clean(Stack& stack) const {
    for (std::size_t depth = 0; depth < stack.size(); ++depth) {
      auto locals = stack[depth].locals;
      for (auto& [name, value] : locals) {
        if (is_secret_name(name)) value = mask;
        clean(value);
      }
      // A stack without secrets stays shared.
      if (locals != stack[depth].locals) stack.edit()[depth].locals = std::move(locals);
    }
  }

  void clean(Process& process) const {
    std::vector<std::string>& command = process.command;
    for (std::size_t i = command.size(); i-- > 0;) {
      const std::size_t start =
          follows_secret_option(command, i) ? 0 : secret_value_start(command[i]);
      if (start != npos) command[i].replace(start, npos, mask);
      clean(command[i]);
    }
    std::erase_if(process.environment,
                  [](const auto& variable) { return !is_recorded_variable(variable.first); });
    // Run ids look like tokens, and tell jobs apart.
    for (auto& [name, value] : process.environment) clean_known(value);
    clean(process.stderr_tail);
    for (Thread& thread : process.threads) {
      clean(thread.python_name);
      clean(thread.python);
      clean(thread.native);
      if (thread.exception) {
        clean(thread.exception->message);
        clean(thread.exception->raised_at);
      }
    }
    for (auto* incident : {&process.trace.device_error, &process.trace.inherited_use}) {
      if (*incident) clean((*incident)->message);
    }
  }

  std::set<std::string> known_;
};

}  // namespace

void redact(std::span<Snapshot> snapshots) {
  Redactor redactor;
  for (const Snapshot& snapshot : snapshots) {
    for (const Process& process : snapshot.processes) redactor.learn(process.command);
  }
  for (Snapshot& snapshot : snapshots) redactor.clean(snapshot);
}

}  // namespace ddpdiag
