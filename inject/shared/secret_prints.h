// Which parts of a variable's value may be secret. A ring keeps only their hashes, called prints,
// by which the tool finds them in a message after the process has died.
#pragma once

#include <bit>
#include <cstdint>

#include "inject/shared/fnv.h"
#include "inject/shared/secret_names.h"

namespace ddpdiag::secret {

inline constexpr std::size_t shortest_part = 4;
inline constexpr std::size_t longest_part = 4095;
// A shorter part would also match inside innocent words.
inline constexpr std::size_t long_part = 8;

enum class Match : std::uint8_t {
  whole_word,
  anywhere,
  fragment,  // The word around it is masked, as when a message quotes the start of a key.
  url_path,  // After a host, or alone. Not inside a file's path.
};

struct SecretPrint {
  std::uint64_t hash : 32;
  std::uint64_t head : 16;  // A hash of the first characters, so that a search is quick.
  std::uint64_t size : 12;
  std::uint64_t match : 3;
  std::uint64_t is_certain : 1;  // Its name or its place says that it is a secret.
};

constexpr std::uint16_t head_of(std::string_view text) {
  return static_cast<std::uint16_t>(fnv_hash(text.substr(0, shortest_part)) >> 8);
}

constexpr bool is_number(std::string_view value) {
  return value.find_first_not_of("0123456789.,:-") == value.npos;
}

// In base64 a secret may start with a slash.
constexpr bool is_path(std::string_view value) {
  if (value.starts_with("./") || value.starts_with("../") || value.starts_with("~/")) return true;
  return value.starts_with('/') &&
         (value.find_first_of("._-:") != value.npos || !shape_of(value).is_random());
}

// Values that settings often have.
constexpr bool is_common_word(std::string_view value) {
  const NameEnd word{value};
  return word.is_one_word() && value.size() <= 11 &&
         word.last_word_is({"true", "false", "none", "null", "auto", "enabled", "disabled",
                            "localhost", "nccl", "gloo", "cuda", "cpu", "float", "bfloat"});
}

// `Visit` takes the bits of a SecretPrint.
template <typename Visit>
class PartFinder {
 public:
  explicit PartFinder(Visit visit) : visit_{visit} {}

  void add_variable(std::string_view name, std::string_view value) {
    if (name == "PWD" || name == "OLDPWD" || is_common_word(value)) return;
    const NameEnd end{name};
    const bool is_place = names_place_or_kind(name);
    const bool is_hook = end.holds("hook") && value.find('/') != value.npos;
    const bool is_certain =
        is_secret_name(name) || (!is_place && (end.holds("password") || end.holds("secret")));
    if ((is_path(value) && !is_hook) || (is_number(value) && (!is_certain || value.size() < 6)))
      return;
    // Of a URL the host is no secret.
    const bool is_url = value.find("://") < 16 && value.find(' ') == value.npos;
    if (!is_url && (is_certain || !is_place)) add(value, is_certain);
    for (auto at = value.find("://"); at != value.npos; at = value.find("://", at + 1))
      add_url(value.substr(0, at), value.substr(at + 3), is_certain || is_hook);
    add_fields(is_url ? after_host(value.substr(value.find("://") + 3)) : value, is_certain,
               is_place);
  }

 private:
  static std::string_view after_host(std::string_view url) {
    const std::size_t at = url.rfind('@');
    return url.substr(std::min(url.find_first_of("/?", at == url.npos ? 0 : at), url.size()));
  }

  void emit(std::string_view part, Match match, bool is_certain) {
    part = part.substr(0, longest_part);
    SecretPrint print{fnv_hash(part), head_of(part), 0, 0, is_certain};
    print.size = part.size() & longest_part;
    print.match = static_cast<unsigned>(match) & 7;
    visit_(std::bit_cast<std::uint64_t>(print));
  }

  void add(std::string_view part, bool is_certain) {
    if (part.size() < (is_certain ? shortest_part : long_part)) return;
    const bool is_distinct = is_certain ? part.size() >= long_part : looks_random(part);
    emit(part, is_distinct ? Match::anywhere : Match::whole_word, is_certain);
  }

  // `url` is what follows "://".
  void add_url(std::string_view scheme, std::string_view url, bool is_certain) {
    url = url.substr(0, url.find_first_of(" \"'"));
    const std::size_t at = url.rfind('@');
    if (at != url.npos && std::min(url.find(':'), at) < url.find('/')) {
      // A password, or a token in the user's place.
      const std::string_view user = url.substr(0, at);
      add(user.substr(user.find(':') + 1), user.find(':') != user.npos);
      add_fields(user, false, false);
    }
    const std::string_view path = after_host(url);
    if (path.size() >= long_part && (scheme.ends_with("http") || scheme.ends_with("https")))
      emit(path, Match::url_path, is_certain);
  }

  // The items of a list, of JSON or of a connection string, and the lines of a key.
  void add_fields(std::string_view value, bool is_certain, bool is_place) {
    constexpr std::string_view separators = " \t\r\n\\\"'{}[]()/:;,=&?@|";
    const auto is_in_field = [&](char c) { return separators.find(c) == separators.npos; };
    std::string_view before;
    for_each_run(value, is_in_field, [&](std::string_view field) {
      const bool is_named = is_secret_name(before) && !looks_random(before);
      before = field;
      if (is_number(field) || is_common_word(field)) return;
      if (is_named) add(field, true);
      if (is_certain && field.size() < value.size()) add(field, looks_made_up(field));
      if (is_named || is_certain || (!is_place && looks_random(field)))
        add_fragments(field, is_named || is_certain);
      if (!is_place && looks_made_up(field) && shape_of(field).longest == field.size())
        add(field, false);
    });
  }

  // Any twelve characters of a key hold one, and so do its first and its last eight.
  void add_fragments(std::string_view field, bool is_certain) {
    constexpr std::size_t longest_key = 128;
    for (std::size_t at = 0; field.size() > long_part && at < longest_key; at += 4) {
      const std::string_view fragment =
          field.substr(std::min(at, field.size() - long_part), long_part);
      const WordShape shape = shape_of(fragment);
      if (shape.odd_pairs >= 3 || shape.hex_letters > 0)
        emit(fragment, Match::fragment, is_certain);
      if (at + long_part >= field.size()) return;
    }
  }

  Visit visit_;
};

}  // namespace ddpdiag::secret
