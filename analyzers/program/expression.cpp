#include "analyzers/program/expression.h"

#include <algorithm>
#include <array>
#include <span>

namespace ddpdiag {
namespace {

using Tokens = std::span<const std::string_view>;

// These bound the depth of recursion, whatever a bundle holds.
constexpr std::size_t max_tokens = 256;
constexpr int max_nesting = 24;

bool is_among(std::string_view word, std::initializer_list<std::string_view> words) {
  return std::ranges::find(words, word) != words.end();
}

bool is_decimal(char c) { return c >= '0' && c <= '9'; }

bool is_name_part(char c) {
  return is_decimal(c) || c == '_' || (c >= 'a' && c <= 'z') || (c >= 'A' && c <= 'Z') ||
         static_cast<unsigned char>(c) >= 0x80;
}

bool is_identifier(std::string_view token) {
  return !token.empty() && is_name_part(token[0]) && !is_decimal(token[0]) &&
         !is_among(token, {"and", "or", "not", "if", "else", "elif", "while", "for", "in", "is",
                           "lambda", "await", "yield", "return", "True", "False", "None"});
}

bool starts_number(std::string_view text) {
  return is_decimal(text[0]) || (text[0] == '.' && text.size() > 1 && is_decimal(text[1]));
}

std::size_t token_length(std::string_view text) {
  std::size_t end = 1;
  if (text[0] == '"' || text[0] == '\'') {
    while (end < text.size() && text[end] != text[0]) end += text[end] == '\\' ? 2 : 1;
    return std::min(end + 1, text.size());
  }
  if (const bool is_number = starts_number(text); is_number || is_name_part(text[0])) {
    const auto continues_number = [&] {
      return text[end] == '.' || ((text[end] == '-' || text[end] == '+') && text[end - 1] == 'e');
    };
    while (end < text.size() && (is_name_part(text[end]) || (is_number && continues_number())))
      ++end;
    return end;
  }
  if (is_among(text.substr(0, 2), {"//", "**", "<<", ">>"})) ++end;
  const bool takes_equals = std::string_view{"=!<>+-*/%&|^@:"}.find(text[0]) != text.npos;
  return end + (takes_equals && text.substr(end).starts_with('=') ? 1 : 0);
}

int nesting_of(std::string_view token) {
  if (is_among(token, {"(", "[", "{"})) return 1;
  return is_among(token, {")", "]", "}"}) ? -1 : 0;
}

// The index of the first token outside of brackets that fits, or the number of tokens.
std::size_t find_outside(Tokens tokens, auto fits) {
  int depth = 0;
  for (std::size_t index = 0; index < tokens.size(); ++index) {
    if (depth == 0 && fits(tokens[index])) return index;
    depth += nesting_of(tokens[index]);
  }
  return tokens.size();
}

std::size_t find_word(Tokens tokens, std::string_view word) {
  return find_outside(tokens, [&](std::string_view token) { return token == word; });
}

std::string text_of_tokens(Tokens tokens) {
  if (tokens.empty()) return {};
  return {tokens.front().data(), tokens.back().data() + tokens.back().size()};
}

constexpr int not_level = 4;
constexpr int comparison_level = 5;
constexpr int sign_level = 12;

// How tightly a binary operator binds. 0 for any other token.
int level_of(std::string_view word) {
  if (is_among(word, {"==", "!=", "<", "<=", ">", ">=", "is", "in", "not"}))
    return comparison_level;
  constexpr std::pair<std::string_view, int> levels[] = {
      {"if", 1}, {"or", 2}, {"and", 3}, {"|", 6},  {"^", 7},   {"&", 8},  {"<<", 9}, {">>", 9},
      {"+", 10}, {"-", 10}, {"*", 11},  {"/", 11}, {"//", 11}, {"%", 11}, {"@", 11}, {"**", 13}};
  for (const auto& [name, level] : levels) {
    if (name == word) return level;
  }
  return 0;
}

class ExpressionParser {
 public:
  using Kind = Expression::Kind;

  ExpressionParser(Tokens tokens, int nesting) : tokens_{tokens}, nesting_{nesting} {}

  Expression whole() {
    if (tokens_.size() <= max_tokens && nesting_ <= max_nesting) {
      Expression result = binary(1);
      if (!failed_ && at_ == tokens_.size()) return result;
    }
    return {.text = text_of_tokens(tokens_)};
  }

 private:
  [[nodiscard]] std::string_view peek() const { return at_ < tokens_.size() ? tokens_[at_] : ""; }

  std::string_view take() {
    failed_ |= at_ == tokens_.size();
    return failed_ ? "" : tokens_[at_++];
  }

  bool accept(std::string_view word) { return peek() == word && !take().empty(); }

  template <typename... Parts>
  Expression made(std::size_t start, Kind kind, std::string_view word, Parts... parts) {
    Expression result{
        kind, std::string{word}, {}, text_of_tokens(tokens_.subspan(start, at_ - start))};
    (result.parts.push_back(std::move(parts)), ...);
    return result;
  }

  Expression binary(int least) {
    const std::size_t start = at_;
    Expression left = unary();
    for (int previous = 0; !failed_ && level_of(peek()) >= least;) {
      const int level = level_of(peek());
      std::string word{take()};
      if (word == "is" && accept("not")) word = "is not";
      if (word == "not" && accept("in")) word = "not in";
      Expression right = binary(level + 1);
      if (word == "if") {
        failed_ |= !accept("else");
        Expression otherwise = binary(1);
        return made(start, Kind::operation, word, left, right, otherwise);
      }
      if (level == comparison_level && previous == level) {  // a < b < c
        const Expression& last = left.word == "and" ? left.parts.back() : left;
        right = made(start, Kind::operation, word, last.parts.back(), right);
        word = "and";
      }
      left = made(start, Kind::operation, word, std::move(left), std::move(right));
      previous = level;
    }
    return left;
  }

  Expression unary() {
    const std::size_t start = at_;
    if (!is_among(peek(), {"not", "-", "+", "~", "await"})) return with_trailers();
    const std::string_view word = take();
    if (failed_) return {};
    Expression operand = binary(word == "not" ? not_level : sign_level);
    return made(start, Kind::operation, word, std::move(operand));
  }

  Expression with_trailers() {
    const std::size_t start = at_;
    Expression result = atom();
    while (!failed_) {
      if (accept(".")) {
        const std::string_view name = take();
        result = made(start, Kind::attribute, name, std::move(result));
      } else if (peek() == "(" || peek() == "[") {
        const Kind kind = take() == "(" ? Kind::call : Kind::subscript;
        std::vector<Expression> inner = items();
        if (kind == Kind::subscript && inner.size() != 1) inner = {Expression{}};
        result = made(start, kind, "", std::move(result));
        std::ranges::move(inner, std::back_inserter(result.parts));
      } else {
        break;
      }
    }
    return result;
  }

  Expression atom() {
    const std::size_t start = at_;
    const std::string_view token = take();
    if (failed_) return {};
    if (nesting_of(token) > 0) {
      std::vector<Expression> inner = items();
      if (!failed_ && token == "(" && inner.size() == 1 && tokens_[at_ - 2] != ",") return inner[0];
      Expression sequence = made(start, Kind::sequence, "");
      sequence.parts = std::move(inner);
      return sequence;
    }
    if (token[0] == '"' || token[0] == '\'')
      return made(start, Kind::string, token.substr(1, token.size() - 2));
    if (starts_number(token) || is_among(token, {"True", "False", "None"}))
      return made(start, Kind::literal, token);
    failed_ |= !is_identifier(token);
    return made(start, Kind::name, token);
  }

  // Up to and with the closing bracket. An item that is not understood spoils no other.
  std::vector<Expression> items() {
    std::vector<Expression> found;
    const auto ends_item = [](std::string_view one) { return one == "," || nesting_of(one) < 0; };
    do {
      const Tokens rest = tokens_.subspan(at_);
      const Tokens own = rest.first(find_outside(rest, ends_item));
      if (!own.empty()) found.push_back(item(own));
      at_ += own.size();
    } while (take() == ",");
    return found;
  }

  [[nodiscard]] Expression item(Tokens own) const {
    const auto parsed = [&](Tokens part) { return ExpressionParser{part, nesting_ + 1}.whole(); };
    if (own.size() > 2 && own[1] == ":=") return parsed(own.first(1));
    const bool is_named = own.size() > 2 && own[1] == "=";
    if (!is_named && own[0] != "*" && own[0] != "**") return parsed(own);
    return {Kind::keyword,
            std::string{own[0]},
            {parsed(own.subspan(is_named ? 2 : 1))},
            text_of_tokens(own)};
  }

  Tokens tokens_;
  int nesting_;
  std::size_t at_ = 0;
  bool failed_ = false;
};

void split_header(Tokens tokens, StatementParts& parts) {
  const std::size_t colon = find_word(tokens, ":");
  if (colon == tokens.size()) return;
  parts.body = text_of_tokens(tokens.subspan(colon + 1));
  tokens = tokens.first(colon);
  const bool is_for = parts.keyword == "for";
  const std::size_t middle = find_word(tokens, is_for ? "in" : "as");
  parts.subject = text_of_tokens(tokens.first(middle));
  if (middle < tokens.size()) parts.target = text_of_tokens(tokens.subspan(middle + 1));
  if (is_for) std::swap(parts.subject, parts.target);
}

}  // namespace

bool Expression::is_path() const {
  if (kind == Kind::name) return true;
  if (kind == Kind::attribute) return parts[0].is_path();
  return kind == Kind::subscript && parts[0].is_path() &&
         (parts[1].kind == Kind::string || parts[1].kind == Kind::literal);
}

bool Expression::has_call() const {
  return kind == Kind::call || std::ranges::any_of(parts, &Expression::has_call);
}

std::vector<std::string_view> split_python(std::string_view text) {
  std::vector<std::string_view> tokens;
  for (;;) {
    text.remove_prefix(std::min(text.find_first_not_of(" \t"), text.size()));
    if (text.empty() || text[0] == '#') return tokens;
    text.remove_prefix(tokens.emplace_back(text.substr(0, token_length(text))).size());
  }
}

Expression parse_expression(std::string_view text) {
  return ExpressionParser{split_python(text), 0}.whole();
}

StatementParts split_statement(std::string_view text) {
  const std::vector<std::string_view> all = split_python(text);
  Tokens tokens = all;
  if (!tokens.empty() && tokens[0] == "async") tokens = tokens.subspan(1);
  StatementParts parts;
  if (tokens.empty()) return parts;
  if (is_among(tokens[0], {"if", "elif", "else", "while", "for", "with", "try", "except", "finally",
                           "def", "class"})) {
    parts.keyword = tokens[0];
    split_header(tokens.subspan(1), parts);
  } else if (is_among(tokens[0], {"return", "del"})) {
    parts.keyword = tokens[0];
    (parts.keyword == "del" ? parts.target : parts.subject) = text_of_tokens(tokens.subspan(1));
  } else {
    const auto assigns = [](std::string_view token) {
      return token.size() <= 3 && token.ends_with('=') &&
             !is_among(token, {"==", "!=", "<=", ">="});
    };
    std::size_t start = 0;  // Of what follows the last `=`.
    for (std::size_t next = 0;
         (next = start + find_outside(tokens.subspan(start), assigns)) < tokens.size();)
      start = next + 1;
    if (start > 0) parts.target = text_of_tokens(tokens.first(start - 1));
    parts.subject = text_of_tokens(tokens.subspan(start));
  }
  return parts;
}

std::vector<Expression> calls_in(std::string_view text) {
  const std::vector<std::string_view> all = split_python(text);
  const Tokens tokens = Tokens{all}.first(std::min(all.size(), max_tokens));
  std::vector<Expression> calls;
  for (std::size_t start = 0; start < tokens.size(); ++start) {
    if (!is_identifier(tokens[start]) || (start > 0 && tokens[start - 1] == ".")) continue;
    std::size_t end = start + 1;
    while (end + 1 < tokens.size() && tokens[end] == ".") end += 2;
    if (end >= tokens.size() || tokens[end] != "(") continue;
    end += 2 + find_word(tokens.subspan(end + 1), ")");
    if (end > tokens.size()) continue;
    Expression call = ExpressionParser{tokens.subspan(start, end - start), 0}.whole();
    if (call.kind == Expression::Kind::call) calls.push_back(std::move(call));
  }
  return calls;
}

}  // namespace ddpdiag
