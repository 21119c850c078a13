#include "tool/bundle/secret_patterns.h"

#include <algorithm>
#include <array>
#include <cctype>
#include <vector>

namespace ddpdiag {
namespace {

constexpr auto npos = std::string_view::npos;

using secret::is_alphanumeric;
using secret::is_digit;
using secret::is_letter;
using secret::is_lower;
using secret::is_upper;

// "db", "pass" for "dbPass" and for "--DB-PASS".
std::vector<std::string> parts_of(std::string_view names) {
  std::vector<std::string> parts;
  for (char last = ' '; const char c : names) {
    if (is_letter(c) && (!is_letter(last) || (is_lower(last) && is_upper(c)))) parts.emplace_back();
    if (is_letter(c)) parts.back() += static_cast<char>(std::tolower(c));
    last = c;
  }
  return parts;
}

bool is_weak_word(std::string_view word) { return word == "key" || word == "pass" || word == "pw"; }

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
  return false;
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
Span value_after(std::string_view text, std::size_t at, bool is_option) {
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
  if (text[begin] == '(') return {begin + 1, until(text, begin + 1, ")\n")};
  if (listed) return {};
  for (const std::string_view scheme : {"Bearer ", "Basic ", "token "}) {
    if (text.substr(begin).starts_with(scheme)) begin += scheme.size();
  }
  return {begin, until(text, begin, " \t\r\n\"'&")};
}

// A password may hold a slash, so the host begins after the last "@".
Span credentials_in_url(std::string_view text, std::size_t begin) {
  constexpr std::size_t longest = 1024;
  std::string_view url = text.substr(begin, longest);
  url = url.substr(0, until(url, 0, " \t\r\n\"'"));
  const std::size_t at = url.rfind('@');
  const bool has_user = at != npos && std::min(url.find(':'), url.find('@')) < url.find('/');
  return has_user ? Span{begin, begin + at} : Span{};
}

// The secret that a word is, or that it announces.
Span secret_at(std::string_view text, Span place) {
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
  if (rest.starts_with("://")) return credentials_in_url(text, place.end + 3);
  if (word == "-u" || word == "--user") {
    const Span user = value_after(text, place.end, true);
    return text.substr(user.begin, user.end - user.begin).find(':') == npos ? Span{} : user;
  }
  const bool in_query = (before == '?' || before == '&') && rest.starts_with('=');
  if (in_query &&
      (word == "sig" || word == "key" || word.ends_with("Signature") || is_secret_name(word))) {
    return value_after(text, place.end, false);
  }
  if (!is_secret_name(word) && !(before == '.' && is_weak_word(word))) return {};
  Span value = value_after(text, place.end, word.starts_with("--"));
  // A header lists several.
  if (value.end > 0 && (word.ends_with("ookie") || word.ends_with("ookies")))
    value.end = std::max(value.end, until(text, value.begin, "\r\n\"'"));
  return value;
}

}  // namespace

bool speaks_of_secrets(std::string_view code) {
  return std::ranges::any_of(parts_of(code), [](const std::string& word) {
    return ends_like_secret(secret::NameEnd{word}) || is_weak_word(word) || word == "login" ||
           word == "bearer";
  });
}

void mask_patterns(std::string& text) {
  std::string out;
  std::size_t copied = 0;
  for (std::size_t at = 0; at < text.size();) {
    Span word{at, at};
    while (word.end < text.size() && is_word_character(text[word.end])) ++word.end;
    at = word.end + 1;
    if (word.end == word.begin) continue;
    if (const Span secret = secret_at(text, word); secret.end > secret.begin) {
      out.append(text, copied, secret.begin - copied).append(mask);
      at = copied = secret.end;
    }
  }
  if (copied > 0) text = out.append(text, copied);
}

}  // namespace ddpdiag
