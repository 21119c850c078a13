#include "analyzers/program/gates.h"

#include <algorithm>

#include "analyzers/model/words.h"
#include "analyzers/program/conditions.h"

namespace ddpdiag {
namespace {

constexpr std::size_t max_exits = 32;

bool is_uniform(const GateTest& test) {
  return is_same_on_all_ranks(parse_expression(test.condition));
}

GateTest test_at(const Outline& outline, const SourceStatement& header, bool leads_away) {
  const StatementParts parts = split_statement(outline.text_of(header));
  const bool is_test = parts.keyword == "if" || parts.keyword == "elif" || parts.keyword == "while";
  return {header.first, parts.subject,
          is_test && !parts.subject.empty() ? std::optional{leads_away} : std::nullopt};
}

// The tests on the way into one arm of an `if`. Their outcomes are those that lead into it if
// `arm_is_away`, and else those that do not.
std::vector<GateTest> tests_of_arm(const Outline& outline, const SourceStatement& arm,
                                   bool arm_is_away) {
  std::vector<GateTest> tests;
  for (const SourceStatement* clause : outline.clauses_of(arm)) {
    if (clause > &arm || outline.at(arm.head)->block != BlockKind::branch) break;
    if (split_statement(outline.text_of(*clause)).keyword != "else")
      tests.push_back(test_at(outline, *clause, (clause == &arm) == arm_is_away));
  }
  return tests;
}

bool is_attempt(const Outline& outline, const SourceStatement& header) {
  if (header.block != BlockKind::none && header.block != BlockKind::later_branch) return false;
  const std::string text = outline.text_of(header);
  return (text.starts_with("with ") && holds(text, "suppress(")) ||
         std::ranges::count(outline.clauses_of(header), BlockKind::handler,
                            &SourceStatement::block) > 0;
}

void add_header_gates(const Outline& outline, const SourceStatement& header,
                      std::vector<Gate>& gates) {
  if (header.block == BlockKind::loop) {
    gates.push_back({GateKind::loop,
                     {test_at(outline, header, false)},
                     &header,
                     Jump::none,
                     counter_of(outline, header)});
  } else if (header.block == BlockKind::handler) {
    gates.push_back({GateKind::handler, {{header.first}}, &header});
  } else if (is_attempt(outline, header)) {
    gates.push_back({GateKind::attempt, {{header.head}}, outline.at(header.head)});
  } else {
    for (const GateTest& test : tests_of_arm(outline, header, false))
      gates.push_back({GateKind::branch, {test}, outline.at(test.line)});
  }
}

// `total = mean(x) if is_first else 0`, `if improved and all_agree(x):`, and the tests above an
// `elif` that makes a call itself.
void add_own_gates(const Outline& outline, const SourceStatement& own, std::vector<Gate>& gates) {
  if (own.block == BlockKind::later_branch && !own.has_inline_body) {
    for (const GateTest& test : tests_of_arm(outline, own, false)) {
      if (test.line < own.first) gates.push_back({GateKind::branch, {test}, outline.at(test.line)});
    }
  }
  const Expression whole = parse_expression(split_statement(outline.text_of(own)).subject);
  if (whole.kind != Expression::Kind::operation || whole.parts.size() < 2) return;
  const auto& parts = whole.parts;
  if (whole.word == "if" && (parts[0].has_call() || parts[2].has_call())) {
    GateTest test{own.first, parts[1].text};
    if (parts[0].has_call() != parts[2].has_call()) test.leads_away = parts[2].has_call();
    gates.push_back({GateKind::branch, {test}, &own});
  } else if ((whole.word == "and" || whole.word == "or") && parts[1].has_call()) {
    gates.push_back({GateKind::branch, {{own.first, parts[0].text, whole.word == "or"}}, &own});
  }
}

// Nothing if the jump cannot take a rank past the line, or a branch around the line tells as much.
std::optional<Gate> exit_gate(const Outline& outline, const SourceStatement& jump, int line) {
  const std::vector<const SourceStatement*> headers = outline.around(jump.first);
  const auto is_loop = [](const SourceStatement* one) { return one->block == BlockKind::loop; };
  const auto has_line = [&](const SourceStatement* one) { return outline.spans(*one, line); };
  const auto shared = std::ranges::find_if(headers, has_line);
  const auto shared_loop = std::find_if(shared, headers.end(), is_loop);
  const bool is_later = jump.first > line;
  const bool is_of_loop = jump.jump == Jump::next_turn || jump.jump == Jump::leaves_loop;
  if ((is_later || is_of_loop) && shared_loop == headers.end()) return std::nullopt;
  if (is_of_loop && std::any_of(headers.begin(), shared, is_loop)) return std::nullopt;
  if (shared == headers.begin() || (is_later && jump.jump == Jump::next_turn) ||
      std::ranges::any_of(outline.clauses_of(**std::prev(shared)), has_line))
    return std::nullopt;

  Gate gate{GateKind::exit, {}, &jump, jump.jump};
  for (auto header = is_later ? shared_loop : shared; header != headers.begin();) {
    const SourceStatement& one = **--header;
    if (one.block == BlockKind::handler)
      return Gate{GateKind::attempt, {{one.head}}, &jump, jump.jump};
    std::ranges::move(tests_of_arm(outline, one, true), std::back_inserter(gate.tests));
  }
  std::erase_if(gate.tests, is_uniform);
  return gate.tests.empty() ? std::nullopt : std::optional{gate};
}

void add_exit_gates(const Outline& outline, int line, std::vector<Gate>& gates) {
  const SourceStatement* function = outline.function_at(line);
  std::vector<Gate> exits;
  for (const SourceStatement& one : outline.body_at(line)) {
    // An exception matters where it is caught, which is an attempt.
    if (one.jump == Jump::none || one.jump == Jump::raises ||
        outline.function_at(one.first) != function)
      continue;
    if (auto gate = exit_gate(outline, one, line)) exits.push_back(std::move(*gate));
  }
  std::ranges::stable_sort(exits, {}, [&](const Gate& one) { return std::abs(one.line() - line); });
  exits.resize(std::min(exits.size(), max_exits));
  std::ranges::move(exits, std::back_inserter(gates));
}

}  // namespace

std::vector<Expression> Gate::variables() const {
  Expression all{Expression::Kind::sequence};
  for (const GateTest& test : tests) all.parts.push_back(parse_expression(test.condition));
  all.parts.push_back(parse_expression(counter));
  return variables_in(all);
}

std::vector<Gate> gates_of(const Outline& outline, int line) {
  const SourceStatement* own = outline.at(line);
  if (own == nullptr) return {};
  std::vector<Gate> gates;
  for (const SourceStatement* header : outline.around(line)) {
    if (header->block != BlockKind::function) add_header_gates(outline, *header, gates);
  }
  add_own_gates(outline, *own, gates);
  add_exit_gates(outline, line, gates);
  std::erase_if(gates, [](const Gate& gate) { return is_uniform(gate.tests.back()); });
  std::ranges::stable_sort(gates, {}, &Gate::line);
  return gates;
}

int line_within_while(const Outline& outline, int line) {
  const SourceStatement* own = outline.at(line);
  if (own == nullptr || split_statement(outline.text_of(*own)).keyword != "while") return line;
  const auto body = outline.inside(*own);
  return body.empty() ? line : body.front().first;
}

std::string counter_of(const Outline& outline, const SourceStatement& loop) {
  const StatementParts parts = split_statement(outline.text_of(loop));
  const std::vector<std::string_view> targets = split_python(parts.target);
  if (parts.keyword != "for" || targets.empty() || targets[0] == "(" || targets[0] == "_")
    return {};
  Expression items = parse_expression(parts.subject);
  const auto calls = [&](std::string_view name) {
    return items.kind == Expression::Kind::call && items.parts[0].word == name;
  };
  if (calls("tqdm") && items.parts.size() > 1) items = Expression{items.parts[1]};
  // With a stride, as in `range(rank, count, world_size)`, it differs by design.
  const bool counts = calls("enumerate") || calls("count") ||
                      ((calls("range") || calls("trange")) && items.parts.size() <= 3);
  return counts ? std::string{targets[0]} : "";
}

}  // namespace ddpdiag
