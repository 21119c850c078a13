#include "analyzers/program/conditions.h"

#include <algorithm>
#include <cmath>
#include <cstdlib>
#include <functional>
#include <numeric>
#include <span>

#include "analyzers/model/sources.h"
#include "analyzers/model/words.h"

namespace ddpdiag {
namespace {

using Node = Expression::Kind;

// `dist.NAME()` or `torch.distributed.NAME()`.
bool calls_c10d(const Expression& call, std::string_view name) {
  if (call.kind != Node::call || call.parts.size() != 1) return false;
  const Expression& callee = call.parts[0];
  return callee.is(Node::attribute, name) && holds(callee.parts[0].text, "dist");
}

bool is_about_shape(const Expression& path) {
  if (path.kind == Node::subscript) return path.parts[0].is(Node::attribute, "shape");
  return path.is(Node::attribute, "shape") || path.is(Node::attribute, "ndim");
}

void add_variables(const Expression& node, std::vector<Expression>& found) {
  std::span<const Expression> inner = node.parts;
  if (node.is_path() && !is_about_shape(node)) {
    if (std::ranges::count(found, node.text, &Expression::text) == 0) found.push_back(node);
    return;
  }
  if (node.kind == Node::call) {  // A method's object is a variable, and the function is none.
    if (inner[0].kind == Node::attribute) add_variables(inner[0].parts[0], found);
    inner = inner.subspan(1);
  }
  for (const Expression& part : inner) add_variables(part, found);
}

// What is known of an expression's value. With nothing set, nothing.
struct Known {
  std::optional<double> number;
  std::optional<bool> truth;
  std::optional<bool> is_none;
  std::optional<double> length;
  std::optional<std::vector<double>> shape;
  bool is_boolean = false;
};

Known known_number(double number) {
  // Python's integers are exact, and ours only so far.
  if (std::isfinite(number) && std::abs(number) > 0x1p53) return {.is_none = false};
  return {number, number != 0, false};
}

Known known_truth(std::optional<bool> truth) {
  return truth ? Known{*truth ? 1 : 0, truth, false, {}, {}, true} : Known{};
}

Known known_from(std::string text) {
  if (text == "None") return {.truth = false, .is_none = true};
  if (text == "True" || text == "False") return known_truth(text == "True");
  std::erase(text, '_');
  char* end = nullptr;
  const double number = std::strtod(text.c_str(), &end);
  return !text.empty() && *end == '\0' ? known_number(number) : Known{.is_none = false};
}

Known known_tensor(const std::string& text) {
  std::vector<double> shape;
  for (const Expression& size : parse_expression(text).parts)
    shape.push_back(known_from(size.word).number.value_or(0));
  return {.is_none = false,
          .length = shape.empty() ? std::nullopt : std::optional{shape[0]},
          .shape = shape};
}

Known size_along(const Known& tensor, const Known& dimension) {
  if (!tensor.shape || !dimension.number) return {};
  const auto count = static_cast<double>(tensor.shape->size());
  const double index = *dimension.number + (*dimension.number < 0 ? count : 0);
  return index >= 0 && index < count
             ? known_number((*tensor.shape)[static_cast<std::size_t>(index)])
             : Known{};
}

Known arithmetic(std::string_view word, double a, double b) {
  if (word == "==") return known_truth(a == b);
  if (word == "!=") return known_truth(a != b);
  if (word == "<") return known_truth(a < b);
  if (word == "<=") return known_truth(a <= b);
  if (word == ">") return known_truth(a > b);
  if (word == ">=") return known_truth(a >= b);
  if (word == "+") return known_number(a + b);
  if (word == "-") return known_number(a - b);
  if (word == "*") return known_number(a * b);
  if (b == 0) return {};
  if (word == "/") return known_number(a / b);
  if (word == "//") return known_number(std::floor(a / b));
  return word == "%" ? known_number(a - b * std::floor(a / b)) : Known{};
}

Known identity_of(const Known& a, const Known& b) {
  if (!a.is_none || !b.is_none) return {};
  if (*a.is_none || *b.is_none) return known_truth(a.is_none == b.is_none);
  return a.is_boolean && b.is_boolean ? known_truth(a.truth == b.truth) : Known{};
}

Known negation_of(const Known& value) { return value.truth ? known_truth(!*value.truth) : Known{}; }

class Evaluator {
 public:
  explicit Evaluator(const KnownValues& known) : known_{known} {}

  [[nodiscard]] Known value(const Expression& node) const {
    if (node.kind == Node::literal) return known_from(node.word);
    if (node.kind == Node::operation) return operation(node);
    if (node.kind == Node::call) return call(node);
    if (!is_about_shape(node)) return node.is_path() ? variable(node.text) : Known{};
    if (node.kind == Node::subscript)
      return size_along(value(node.parts[0].parts[0]), value(node.parts[1]));
    const Known tensor = value(node.parts[0]);
    return tensor.shape && node.word == "ndim"
               ? known_number(static_cast<double>(tensor.shape->size()))
               : Known{};
  }

 private:
  [[nodiscard]] Known variable(const std::string& path) const {
    const auto& values = known_.values;
    if (const auto found = values.find(path); found != values.end())
      return known_from(found->second);
    if (const auto found = values.find(shape_name(path)); found != values.end())
      return known_tensor(found->second);
    const auto found = values.find(length_name(path));
    if (found == values.end()) return {};
    const Known length = known_from(found->second);
    return {.truth = length.truth, .is_none = false, .length = length.number};
  }

  [[nodiscard]] Known call(const Expression& node) const {
    if (calls_c10d(node, "is_initialized") || calls_c10d(node, "is_available"))
      return known_truth(true);
    if (calls_c10d(node, "get_rank") && known_.rank) return known_number(*known_.rank);
    if (calls_c10d(node, "get_world_size") && known_.world_size)
      return known_number(*known_.world_size);
    const Expression& callee = node.parts[0];
    const Known argument = node.parts.size() == 2 ? value(node.parts[1]) : Known{};
    if (callee.is(Node::name, "len") && argument.length) return known_number(*argument.length);
    if (callee.is(Node::name, "bool")) return known_truth(argument.truth);
    if (const std::optional<double> number = argument.number) {
      if (callee.is(Node::name, "abs")) return known_number(std::abs(*number));
      if (callee.word == "isnan") return known_truth(std::isnan(*number));
      if (callee.word == "isinf") return known_truth(std::isinf(*number));
      if (callee.word == "isfinite") return known_truth(std::isfinite(*number));
    }
    const Known tensor = callee.kind == Node::attribute ? value(callee.parts[0]) : Known{};
    if (!tensor.shape) return {};
    if (callee.word == "size") return size_along(tensor, argument);
    if (callee.word == "dim") return known_number(static_cast<double>(tensor.shape->size()));
    if (callee.word != "numel") return {};
    return known_number(
        std::accumulate(tensor.shape->begin(), tensor.shape->end(), 1.0, std::multiplies{}));
  }

  [[nodiscard]] Known membership(const Known& item, const Expression& among) const {
    if (among.kind != Node::sequence || !item.number) return {};
    bool is_open = false;
    for (const Expression& part : among.parts) {
      const std::optional<double> number = value(part).number;
      if (number == item.number) return known_truth(true);
      is_open |= !number;
    }
    return is_open ? Known{} : known_truth(false);
  }

  // `(epoch, step) == (2, 3)`.
  [[nodiscard]] Known equality_of_items(const Expression& one, const Expression& other) const {
    if (one.parts.size() != other.parts.size() || one.text[0] != '(' || other.text[0] != '(')
      return {};
    bool is_open = false;
    for (std::size_t index = 0; index < one.parts.size(); ++index) {
      const std::optional<double> a = value(one.parts[index]).number;
      const std::optional<double> b = value(other.parts[index]).number;
      if (a && b && a != b) return known_truth(false);
      is_open |= !a || !b;
    }
    return is_open ? Known{} : known_truth(true);
  }

  [[nodiscard]] Known operation(const Expression& node) const {
    const std::string& word = node.word;
    Known a = value(node.parts[0]);
    if (node.parts.size() == 1) {
      if (word == "not") return negation_of(a);
      return word == "-" && a.number ? known_number(-*a.number) : Known{};
    }
    if (node.parts[0].kind == Node::sequence && node.parts[1].kind == Node::sequence) {
      Known equal = equality_of_items(node.parts[0], node.parts[1]);
      return word == "==" ? equal : word == "!=" ? negation_of(equal) : Known{};
    }
    if (word == "in") return membership(a, node.parts[1]);
    if (word == "not in") return negation_of(membership(a, node.parts[1]));
    Known b = value(node.parts[1]);
    if (word == "if") return !b.truth ? Known{} : *b.truth ? a : value(node.parts[2]);
    if (word == "and" || word == "or") {
      const bool decides = word == "or";
      if (a.truth) return *a.truth == decides ? a : b;
      return b.truth == decides ? Known{.truth = decides} : Known{};
    }
    if (word == "is") return identity_of(a, b);
    if (word == "is not") return negation_of(identity_of(a, b));
    return a.number && b.number ? arithmetic(word, *a.number, *b.number) : Known{};
  }

  const KnownValues& known_;
};

}  // namespace

std::vector<Expression> variables_in(const Expression& condition) {
  std::vector<Expression> found;
  add_variables(condition, found);
  return found;
}

bool is_same_on_all_ranks(const Expression& condition) {
  if (condition.kind == Node::operation)
    return std::ranges::all_of(condition.parts, is_same_on_all_ranks);
  if (condition.kind != Node::call) {
    return condition.kind == Node::literal || condition.kind == Node::string ||
           condition.is(Node::name, "__name__");
  }
  // Also a program's own wrapper, such as `is_dist_avail_and_initialized()`.
  const Expression& callee = condition.parts[0];
  const bool asks_c10d = callee.kind == Node::name || holds(callee.text, "dist");
  return condition.parts.size() == 1 &&
         (callee.word == "get_world_size" || callee.text == "torch.cuda.is_available" ||
          (asks_c10d && (callee.word == "is_initialized" || callee.word == "is_available")) ||
          (holds(callee.word, "dist") && holds(callee.word, "initialized")));
}

std::optional<double> turns_over(const Expression& items, const KnownValues& known) {
  if (items.kind != Node::call) return Evaluator{known}.value(items).length;
  const Expression& callee = items.parts[0];
  if (items.parts.size() == 1) {
    const bool is_view = callee.word == "items" || callee.word == "keys" || callee.word == "values";
    return is_view && callee.kind == Node::attribute ? turns_over(callee.parts[0], known)
                                                     : std::nullopt;
  }
  if (callee.word == "range" && items.parts.size() == 2)
    return Evaluator{known}.value(items.parts[1]).number;
  const bool keeps_all = callee.word == "enumerate" || callee.word == "tqdm" ||
                         callee.word == "sorted" || callee.word == "reversed";
  return keeps_all ? turns_over(items.parts[1], known) : std::nullopt;
}

std::optional<bool> outcome_of(const Expression& condition, const KnownValues& known) {
  return Evaluator{known}.value(condition).truth;
}

}  // namespace ddpdiag
