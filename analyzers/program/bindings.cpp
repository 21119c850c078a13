#include "analyzers/program/bindings.h"

#include <algorithm>

#include "analyzers/program/conditions.h"

namespace ddpdiag {
namespace {

void add_targets(const Expression& target, std::vector<Expression>& changed) {
  if (target.is_path()) return changed.push_back(target);
  if (target.kind == Expression::Kind::subscript) return add_targets(target.parts[0], changed);
  for (const Expression& part : target.parts) add_targets(part, changed);
  if (target.kind != Expression::Kind::unknown) return;
  // `total: int`, `a = b`.
  const std::size_t end = target.text.find_first_of(":=");
  if (end == std::string::npos) return;
  add_targets(parse_expression(target.text.substr(0, end)), changed);
  if (target.text[end] == '=') add_targets(parse_expression(target.text.substr(end + 1)), changed);
}

bool changes_items(std::string_view method) {
  constexpr std::string_view methods[] = {"append",  "appendleft", "extend", "insert",
                                          "add",     "update",     "clear",  "pop",
                                          "popleft", "popitem",    "remove", "discard"};
  return std::ranges::count(methods, method) > 0;
}

bool is_within(std::string_view path, std::string_view holder, std::string_view separators) {
  return path.starts_with(holder) &&
         (path.size() == holder.size() || separators.find(path[holder.size()]) != path.npos);
}

const SourceStatement* innermost_loop(const Outline& outline, int line, int other) {
  if (const SourceStatement* own = outline.at(line);
      own != nullptr && own->block == BlockKind::loop && outline.spans(*own, other))
    return own;
  for (const SourceStatement* header : outline.around(line)) {
    if (header->block == BlockKind::loop && outline.spans(*header, other)) return header;
  }
  return nullptr;
}

// The blocks that a rank at `now` stayed out of, if the gate is what turned it away.
std::vector<const SourceStatement*> blocks_not_run(const Outline& outline, const Gate& gate,
                                                   std::optional<int> now) {
  std::vector<const SourceStatement*> blocks = outline.clauses_of(*outline.at(gate.line()));
  if (gate.jump == Jump::leaves_loop || gate.jump == Jump::returns)
    blocks.push_back(innermost_loop(outline, gate.line(), gate.line()));
  std::erase_if(blocks, [&](const SourceStatement* block) {
    return block == nullptr || (now && outline.spans(*block, *now));
  });
  return blocks;
}

// The statements that a rank may have run. Nothing if it cannot have come by the line in this call
// of the function.
std::optional<std::vector<const SourceStatement*>> run_since(const Outline& outline, int line,
                                                             const Gate* gate,
                                                             std::optional<int> now) {
  std::vector<const SourceStatement*> run;
  const SourceStatement* own = outline.at(line);
  if (own == nullptr) return std::nullopt;
  if (!now && gate != nullptr && gate->jump == Jump::returns) return run;
  const bool has_turned = now && *now < own->first;
  const SourceStatement* loop = has_turned ? innermost_loop(outline, line, *now) : nullptr;
  if (has_turned && loop == nullptr) return std::nullopt;
  const bool skipped_rest = gate != nullptr && gate->jump == Jump::next_turn && has_turned &&
                            innermost_loop(outline, line, line) == loop;
  const auto not_run =
      gate != nullptr ? blocks_not_run(outline, *gate, now) : std::vector<const SourceStatement*>{};
  const int last_of_loop = loop != nullptr ? (loop + outline.inside(*loop).size())->last : 0;
  const SourceStatement* function =
      own->block == BlockKind::function ? own : outline.function_at(line);
  for (const SourceStatement& one :
       function != nullptr ? outline.inside(*function) : outline.statements()) {
    // A line that calls assigns its result afterwards, and a header does so before its block.
    const bool is_after = one.first > own->first || (&one == own && gate == nullptr);
    const bool is_before_now = !now || one.last < *now;
    const bool is_between = has_turned ? (is_after && !skipped_rest && one.first <= last_of_loop) ||
                                             (one.first >= loop->first && is_before_now)
                                       : is_after && is_before_now;
    if (!is_between || std::ranges::any_of(not_run, [&](const SourceStatement* block) {
          return is_after && outline.spans(*block, one.first);
        }))
      continue;
    if (outline.function_at(one.first) == function) run.push_back(&one);
  }
  return run;
}

}  // namespace

Signature signature_of(const Outline& outline, const SourceStatement& function) {
  const StatementParts header = split_statement(outline.text_of(function));
  const std::vector<Expression> calls = calls_in(header.subject);
  if (header.keyword != "def" || calls.empty()) return {};
  Signature signature{calls[0].parts[0].word};
  bool is_positional = true;
  for (const Expression& item : std::span{calls[0].parts}.subspan(1)) {
    const std::vector<std::string_view> words = split_python(item.text);
    if (words.empty() || words[0] == "/") continue;
    is_positional &= !words[0].starts_with('*');
    if (words[0].starts_with('*')) continue;
    signature.parameters.emplace_back(words[0]);
    signature.positional += is_positional ? 1 : 0;
  }
  return signature;
}

std::optional<Expression> argument_for(const Signature& signature, const Expression& call,
                                       const std::string& parameter) {
  const auto& names = signature.parameters;
  const bool is_method = !names.empty() && (names[0] == "self" || names[0] == "cls");
  std::size_t position = is_method ? 1 : 0;
  for (const Expression& argument : std::span{call.parts}.subspan(1)) {
    if (argument.is(Expression::Kind::keyword, parameter)) return argument.parts[0];
    if (argument.kind == Expression::Kind::keyword) position = signature.positional;
    if (position < signature.positional && names[position++] == parameter) return argument;
  }
  return std::nullopt;
}

const Assignments::Effects& Assignments::effects_of(const SourceStatement& statement) {
  const auto [entry, is_new] = effects_.try_emplace(&statement);
  Effects& effects = entry->second;
  if (!is_new || statement.block == BlockKind::function) return effects;
  const std::string text = outline_.text_of(statement);
  const StatementParts parts = split_statement(text);
  for (const std::string& target : {parts.target, split_statement(parts.body).target})
    add_targets(parse_expression('(' + target + ",)"), effects.changed);
  const std::vector<std::string_view> words = split_python(text);
  for (std::size_t index = 1; index < words.size(); ++index) {
    if (words[index] == ":=") add_targets(parse_expression(words[index - 1]), effects.changed);
  }
  for (const Expression& call : calls_in(text)) {
    const Expression& callee = call.parts[0];
    effects.called.push_back(callee.word);
    if (!callee.parts.empty() && changes_items(callee.word))
      effects.changed.push_back(callee.parts[0]);
  }
  return effects;
}

bool Assignments::changes(const SourceStatement& statement, const Expression& path) {
  return std::ranges::any_of(effects_of(statement).changed, [&](const Expression& target) {
    return is_within(path.text, target.text, ".[") || is_within(target.text, path.text, "[");
  });
}

bool Assignments::may_have_changed(const Expression& path, int line, const Gate* gate,
                                   std::optional<int> now) {
  constexpr std::size_t max_answers = 4096;
  if (answers_.size() == max_answers) answers_.clear();
  const auto [answer, is_new] =
      answers_.try_emplace({path.text, line, gate != nullptr ? gate->statement : nullptr, now});
  if (!is_new) return answer->second;
  const auto since = run_since(outline_, line, gate, now);
  return answer->second = !since || std::ranges::any_of(*since, [&](const SourceStatement* one) {
           return changes(*one, path) || (one->first != line && calls_changer(*one, path));
         });
}

std::string Assignments::aliased_at(int line, const Expression& name) {
  const auto body = outline_.body_at(line);
  const auto changer_of = [&](const Expression& path) {
    return [&](const SourceStatement& one) { return changes(one, path); };
  };
  const auto own = std::ranges::find_if(body, changer_of(name));
  if (own == body.end() || own->first >= line || own->parent != body.front().parent ||
      std::any_of(own + 1, body.end(), changer_of(name)))
    return {};
  const std::string text = outline_.text_of(*own);
  const Expression value = parse_expression(split_statement(text).subject);
  if (!text.starts_with(name.word + " = ")) return {};
  const auto at_line = std::ranges::lower_bound(body, line, {}, &SourceStatement::first);
  for (const Expression& path : variables_in(value)) {
    const Expression root = parse_expression(path.root());
    if (std::ranges::any_of(body, changer_of(root)) || std::any_of(own, at_line, changer_of(path)))
      return {};
  }
  return value.text;
}

bool Assignments::calls_changer(const SourceStatement& statement, const Expression& path) {
  if (path.kind != Expression::Kind::attribute) return false;
  if (functions_.empty()) {
    for (const SourceStatement& one : outline_.statements()) {
      if (one.block == BlockKind::function)
        functions_.emplace(signature_of(outline_, one).name, &one);
    }
  }
  const auto changes_it = [&](const SourceStatement& one) {
    return std::ranges::any_of(effects_of(one).changed, [&](const Expression& target) {
      return target.is(Expression::Kind::attribute, path.word);
    });
  };
  return std::ranges::any_of(effects_of(statement).called, [&](const std::string& name) {
    const auto [first, last] = functions_.equal_range(name);
    return std::any_of(first, last, [&](const auto& function) {
      return std::ranges::any_of(outline_.inside(*function.second), changes_it);
    });
  });
}

}  // namespace ddpdiag
