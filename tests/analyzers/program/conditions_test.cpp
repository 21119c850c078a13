// Conditions, their variables, and what may have changed those.
#include "analyzers/program/conditions.h"

#include <doctest/doctest.h>

#include <random>

#include "analyzers/program/bindings.h"

using namespace ddpdiag;

namespace {

std::string outcome_text(const std::string& condition) {
  const KnownValues known{{{"n", "7"},
                           {"loss", "nan"},
                           {"mask", "None"},
                           {"model", not_none},
                           {"c[\"every\"]", "3"},
                           {"len(self.rows)", "0"},
                           {"x.shape", "[0, 4]"}},
                          1,
                          4};
  const auto outcome = outcome_of(parse_expression(condition), known);
  return !outcome ? "unknown" : *outcome ? "true" : "false";
}

struct WholeFile {
  SourceLines lines;
  SharedList<SourceStatement> statements;

  WholeFile(std::initializer_list<const char*> text) {
    for (const char* line : text) lines.emplace(lines.size() + 1, line);
    statements = parse_outline("a.py", lines);
  }
  [[nodiscard]] Outline outline() const { return {lines, statements.items()}; }
};

}  // namespace

TEST_CASE("a condition comes out as it does in Python, or not at all") {
  for (const char* condition :
       {"n % c[\"every\"] == 1", "-n // 2 == -4", "-n % 3 == 2", "1 < n <= 7 < 8", "not self.rows",
        "mask is None and model is not None", "math.isnan(loss)", "loss != loss", "n in (1, 7)",
        "x.numel() == 0", "x.size(-1) == x.shape[1] == 4", "len(x) < 1e-3", "other() or n",
        "dist.get_rank() == dist.get_world_size() - 3", "not n == 3", "(n + 1) * 2 == 1_6"}) {
    CAPTURE(condition);
    CHECK(outcome_text(condition) == "true");
  }
  for (const char* condition : {"other() and mask", "9 < n < 12", "n not in [7]",
                                "(n, other()) == (3, 1)", "(n, 1) != (7, 1)", "loss > 0"}) {
    CAPTURE(condition);
    CHECK(outcome_text(condition) == "false");
  }
  for (const char* condition : {"model", "x", "n / 0", "other() and n", "dist.get_rank(group)",
                                "any(n for n in rows)", "n ==", "n == 'a'", ""}) {
    CAPTURE(condition);
    CHECK(outcome_text(condition) == "unknown");
  }
}

TEST_CASE("the variables of a condition are its paths, and none of its functions") {
  std::string names;
  for (const Expression& one :
       variables_in(parse_expression("f(a.b, k=c['d']) and len(e) > g.shape[0] + h.size(0)")))
    names += one.text + ' ';

  CHECK(names == "a.b c['d'] e g h ");
}

TEST_CASE("any text can be given as a condition") {
  const std::vector<std::string> words{"(", ")", "[",    "]",    ",",      ".", "n",
                                       "1", "'", "not ", " if ", " else ", "<", "=",
                                       ":", "*", " in ", " is ", "-",      "\\"};
  std::mt19937 random{1};
  for (int round = 0; round < 5000; ++round) {
    std::string text;
    for (auto count = random() % 12; count > 0; --count) text += words[random() % words.size()];
    outcome_text(text);
    calls_in(text);
    split_statement("for " + text);
  }
  CHECK(outcome_text(std::string(100'000, '(') + "n" + std::string(100'000, ')')) == "unknown");
}

TEST_CASE("a parameter stands for its argument, by position or by name") {
  const WholeFile file{"def log(self, step: int, /, a=(1, 2),  # why", "        *rest, b=0): pass"};
  const Signature signature = signature_of(file.outline(), file.statements[0]);
  const auto passed = [&](const char* call, const char* parameter) {
    return argument_for(signature, parse_expression(call), parameter).value_or(Expression{}).text;
  };

  CHECK(passed("m.log(s.n, x, y)", "step") == "s.n");
  CHECK(passed("m.log(s.n, x, y)", "b").empty());
  CHECK(passed("m.log(s.n, b=z)", "b") == "z");
  CHECK(passed("m.log(*all, x)", "a").empty());
}

TEST_CASE("a local stands for what it was assigned only while that is unchanged") {
  const WholeFile file{"def f(self):",         "    a = len(self.rows)",
                       "    b = self.queue",   "    self.queue = []",
                       "    if x: c = self.n", "    if a or b or c: return"};
  Assignments assignments{file.outline()};

  CHECK(assignments.aliased_at(6, parse_expression("a")) == "len(self.rows)");
  CHECK(assignments.aliased_at(6, parse_expression("b")).empty());
  CHECK(assignments.aliased_at(6, parse_expression("c")).empty());
}

TEST_CASE("a variable is stale if a statement that may have run since its test changes it") {
  const WholeFile file{"def reset(self): ", "    self.n = 0", "for a, b in rows:", "    c: int = 1",
                       "    early()",       "    if test:",  // 6
                       "        d += 1",    "    e.clear()",  "    self.reset()",  "    late()"};
  const Outline outline = file.outline();
  const Gate gate = gates_of(outline, 7).back();
  Assignments assignments{outline};
  const auto stale_at = [&](int now) {
    std::string names;
    for (const std::string name : {"b", "c", "d", "e", "self.n", "self.m"}) {
      if (assignments.may_have_changed(parse_expression(name), 6, &gate, now)) names += name + ' ';
    }
    return names;
  };

  CHECK(stale_at(7).empty());
  CHECK(stale_at(10) == "e self.n ");
  CHECK(stale_at(5) == "b c e self.n ");
}
