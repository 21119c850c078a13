// What the name of a variable or an option says of its value.
#pragma once

#include <initializer_list>

#include "inject/shared/random_words.h"

namespace ddpdiag::secret {

// A name's last letters, in lower case: "dbpass" for "dbPass" and for "--DB-PASS".
class NameEnd {
 public:
  constexpr explicit NameEnd(std::string_view name) {
    name.remove_prefix(name.size() - std::min(name.size(), letters_.size()));
    for (char last = ' '; const char c : name) {
      if (is_letter(c) && (!is_letter(last) || (is_lower(last) && is_upper(c)))) word_ = size_;
      if (is_letter(c)) letters_[size_++] = lowered(c);
      last = c;
    }
  }

  using Words = std::initializer_list<std::string_view>;
  // The word may be run together with the one before it, as in "PGPASSWORD".
  [[nodiscard]] constexpr bool ends_with(Words words) const {
    return std::any_of(words.begin(), words.end(), [&](auto one) { return all().ends_with(one); });
  }
  [[nodiscard]] constexpr bool last_word_is(Words words) const {
    return std::find(words.begin(), words.end(), all().substr(word_)) != words.end();
  }
  [[nodiscard]] constexpr bool holds(std::string_view word) const {
    return all().find(word) != std::string_view::npos;
  }
  [[nodiscard]] constexpr bool is_one_word() const { return word_ == 0; }

 private:
  [[nodiscard]] constexpr std::string_view all() const { return {letters_.data(), size_}; }

  std::array<char, 48> letters_{};
  std::size_t size_ = 0;
  std::size_t word_ = 0;  // Where the last one starts.
};

constexpr bool ends_like_secret(const NameEnd& name) {
  return name.ends_with({"token",         "secret",  "password",   "passwd",      "passphrase",
                         "pwd",           "apikey",  "accesskey",  "secretkey",   "privatekey",
                         "accountkey",    "authkey", "credential", "credentials", "creds",
                         "authorization", "auth",    "cookie",     "cookies",     "sessionid"});
}

// Alone, these are common in messages.
constexpr bool ends_in_weak_word(const NameEnd& name) {
  return name.last_word_is({"key", "pass", "pw"});
}

// "HF_TOKEN", "--db-pass" and "wandb.key", but not "max_tokens", "eos_token" or "tokenizer".
constexpr bool is_secret_name(std::string_view name) {
  const NameEnd end{name};
  if (end.ends_with({"eostoken", "bostoken", "padtoken", "unktoken", "masktoken", "pertoken"}))
    return false;
  return ends_like_secret(end) ||
         (ends_in_weak_word(end) && (!end.is_one_word() || name.starts_with('-')));
}

// "HEAD_NODE", "--local-addr" and "DATA_DIR".
constexpr bool names_place_or_kind(std::string_view name) {
  const NameEnd end{name};
  return !end.holds("hook") &&
         (end.ends_with({"hostname", "nodename", "nodelist", "address", "backend", "dtype"}) ||
          end.last_word_is({"host", "hosts", "addr", "ip", "ipaddr", "node", "nodes", "dir", "path",
                            "file", "folder", "home", "root", "device", "lang", "version"}));
}

}  // namespace ddpdiag::secret
