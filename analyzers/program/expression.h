// Python expressions and headers, as far as conditions and the arguments of calls need them. What
// is beyond that, or is no Python at all, is `unknown`.
#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

namespace ddpdiag {

struct Expression {
  enum class Kind : std::uint8_t {
    unknown,
    literal,    // `word` is a number, True, False or None.
    string,     // `word` is what stands between the quotes.
    name,       // word
    attribute,  // parts[0].word
    subscript,  // parts[0][parts[1]]
    call,       // parts[0](parts[1], ...)
    keyword,    // word=parts[0], among arguments. Also *parts[0] and **parts[0].
    operation,  // `word` is the operator. "if" has the parts: then, condition, else.
    sequence,   // A tuple, a list or a set.
  };
  Kind kind = Kind::unknown;
  std::string word;
  std::vector<Expression> parts;
  std::string text;  // As it is written.

  [[nodiscard]] bool is(Kind wanted, std::string_view name) const {
    return kind == wanted && word == name;
  }
  // A name with attributes and constant subscripts: `self.config["every"]`.
  [[nodiscard]] bool is_path() const;
  // The name that a path starts with.
  [[nodiscard]] const std::string& root() const {
    return parts.empty() ? word : parts.front().root();
  }
  [[nodiscard]] bool has_call() const;
};

Expression parse_expression(std::string_view text);

// Names, numbers, strings and operators, as views of the text.
std::vector<std::string_view> split_python(std::string_view text);

// A statement on one line: `for TARGET in SUBJECT: BODY`, `if SUBJECT: BODY`, `return SUBJECT`,
// `with SUBJECT as TARGET:`, `TARGET += SUBJECT`, or only a SUBJECT.
struct StatementParts {
  std::string keyword;
  std::string target;
  std::string subject;  // Empty for a header whose colon is missing.
  std::string body;
};
StatementParts split_statement(std::string_view text);

// The calls of paths, such as `self.log(step)`, anywhere in the text.
std::vector<Expression> calls_in(std::string_view text);

}  // namespace ddpdiag
