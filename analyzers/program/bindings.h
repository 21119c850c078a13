// What a function's parameters stand for in its caller, and which statements change a variable.
// Both need the whole text of a file, so they serve where values are read.
#pragma once

#include <map>
#include <optional>
#include <tuple>

#include "analyzers/program/gates.h"

namespace ddpdiag {

struct Signature {
  std::string name;
  std::vector<std::string> parameters;
  std::size_t positional = 0;  // How many of them can be given by position.
};
Signature signature_of(const Outline& outline, const SourceStatement& function);

// What the call passes for a parameter. A method's first one is its object, and no argument.
std::optional<Expression> argument_for(const Signature& signature, const Expression& call,
                                       const std::string& parameter);

// The assignments of one file, which are parsed as they are asked for.
class Assignments {
 public:
  explicit Assignments(const Outline& outline) : outline_{outline} {}

  // It assigns to the path or to what holds it, or adds or removes items.
  bool changes(const SourceStatement& statement, const Expression& path);
  // Since a rank came by `line`, if it is at `now` in the same function, or has left that. With a
  // gate on that line, a rank that is not behind it was turned away.
  bool may_have_changed(const Expression& path, int line, const Gate* gate, std::optional<int> now);
  // What a local stands for at a line of its function, if it is assigned once and on every way
  // there, as in `count = len(self.rows)`, from parameters or globals. Else empty.
  std::string aliased_at(int line, const Expression& name);

 private:
  struct Effects {
    std::vector<Expression> changed;
    std::vector<std::string> called;
  };
  const Effects& effects_of(const SourceStatement& statement);
  // It calls a function of this file that changes an attribute of that name.
  bool calls_changer(const SourceStatement& statement, const Expression& path);

  Outline outline_;
  std::map<const SourceStatement*, Effects> effects_;
  std::multimap<std::string, const SourceStatement*> functions_;
  // Ranks, and looks at them, ask the same.
  std::map<std::tuple<std::string, int, const SourceStatement*, std::optional<int>>, bool> answers_;
};

}  // namespace ddpdiag
