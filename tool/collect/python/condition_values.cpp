#include "tool/collect/python/condition_values.h"

#include <algorithm>
#include <cstdlib>

#include "analyzers/program/conditions.h"
#include "tool/collect/python/plain_values.h"
#include "tool/collect/python/python_objects.h"

namespace ddpdiag {
namespace {

constexpr std::size_t max_conditions = 128;
constexpr std::size_t max_variables = 8;

// The frames of `path` before this depth are the thread's own, and the one at it is of the function
// that the thread is in. Nothing if they share none.
std::optional<std::size_t> deepest_live(const CallPath& path, const CallPath& live) {
  std::optional<std::size_t> deepest;
  for (std::size_t depth = 0; depth < std::min(path.size(), live.size()); ++depth) {
    if (!is_same_function(path[depth], live[depth])) break;
    deepest = depth;
    if (path[depth].line != live[depth].line) break;
  }
  return deepest;
}

struct FoundObject {
  Address object = 0;
  bool stands_for_length = false;  // The variable holds what len() gave for it.
};

// Finds what a variable of one of a path's functions stands for, in one thread.
class VariableFinder {
 public:
  VariableFinder(const PythonHeap& heap, const CallPath& path, const LivePath& thread,
                 std::size_t live_depth, const ProgramOf& program_of)
      : heap_{heap},
        path_{path},
        thread_{thread},
        live_depth_{live_depth},
        program_of_{program_of} {}

  // As it was at `line` of the function at `depth`.
  [[nodiscard]] FoundObject find(const Expression& variable, std::size_t depth, int line,
                                 const Gate* gate) const {
    if (variable.kind == Expression::Kind::call && variable.parts.size() == 2 &&
        variable.parts[0].is(Expression::Kind::name, "len"))
      return {find(variable.parts[1], depth, line, gate).object, true};
    ReadProgram* program = program_of_(path_[depth]);
    if (program == nullptr || !variable.is_path()) return {};
    const bool is_live = depth <= live_depth_;
    // What was passed to a function that has returned is found in its caller.
    const bool is_passed = !is_live && variable.parts.empty();
    const auto now = is_live ? std::optional{thread_.path[depth].line} : std::nullopt;
    if (!is_passed && program->assignments.may_have_changed(variable, line, gate, now)) return {};
    if (!is_live) return find_in_caller(variable, depth, line, gate, *program);
    const cpython::CodeFrame& frame = thread_.frames[depth];
    require(heap_.code_of(frame.address) == frame.code);  // Or it has returned since.
    return {follow_path(heap_, variable_in(heap_, frame, variable.root()), variable)};
  }

 private:
  [[nodiscard]] FoundObject find_in_caller(const Expression& variable, std::size_t depth, int line,
                                           const Gate* gate, ReadProgram& program) const {
    const Outline& outline = program.outline;
    const SourceStatement* function = outline.function_at(path_[depth].line);
    if (function == nullptr) return {};
    const Expression root = parse_expression(variable.root());
    const std::string rest = variable.text.substr(root.word.size());
    const auto changes_root = [&](const SourceStatement& one) {
      return program.assignments.changes(one, root);
    };
    if (std::ranges::any_of(outline.inside(*function), changes_root)) {
      const std::string aliased = program.assignments.aliased_at(line, root);
      return aliased.empty() ? FoundObject{}
                             : find(parse_expression(aliased + rest), depth, line, gate);
    }
    const Signature signature = signature_of(outline, *function);
    if (signature.name != path_[depth].function) return {};
    if (std::ranges::count(signature.parameters, root.word) == 0) {
      const bool is_nested =
          outline.function_at(function->first) != nullptr &&
          !outline.text_of(*outline.function_at(function->first)).starts_with("class");
      return {is_nested ? 0 : find_global(variable, path_[depth].file)};
    }
    const auto call = call_of(signature, function->first, depth);
    if (!call) return {};
    const std::string passed =
        root.word == "self"
            ? call->object
            : argument_for(signature, call->call, root.word).value_or(Expression{}).text;
    if (passed.empty()) return {};
    return find_at_call(passed + rest, depth);
  }

  [[nodiscard]] FoundObject find_at_call(const std::string& variable, std::size_t depth) const {
    return find(parse_expression(variable), depth - 1, path_[depth - 1].line, nullptr);
  }

  [[nodiscard]] Address find_global(const Expression& variable, const std::string& file) const {
    const auto found = std::ranges::find(thread_.path, file, &Frame::file);
    if (found == thread_.path.end()) return 0;
    const cpython::CodeFrame& frame = thread_.frames[found - thread_.path.begin()];
    return follow_path(heap_, global_in(heap_, frame, variable.root()), variable);
  }

  struct FoundCall {
    Expression call;
    std::string object;  // What `self` is, in the caller's words.
  };

  // The one call on the caller's line that leads to the function at `depth`.
  [[nodiscard]] std::optional<FoundCall> call_of(const Signature& signature, int first_line,
                                                 std::size_t depth) const {
    const ReadProgram* caller = program_of_(path_[depth - 1]);
    const SourceStatement* statement =
        caller != nullptr ? caller->outline.at(path_[depth - 1].line) : nullptr;
    if (statement == nullptr) return std::nullopt;
    const std::string text = caller->outline.text_of(*statement);
    // These have variables of their own.
    const std::vector<std::string_view> words = split_python(text);
    const auto loops = std::ranges::count(words, "for") - (text.starts_with("for ") ? 1 : 0);
    if (loops > 0 || std::ranges::count(words, "lambda") > 0) return std::nullopt;
    std::vector<FoundCall> found;
    for (const Expression& call : calls_in(text)) {
      const Expression& callee = call.parts[0];
      if (callee.word == signature.name) {
        const std::string object = callee.parts.empty() ? "" : callee.parts[0].text;
        // `Base.step(self, batch)` passes its arguments one place later.
        if (call.parts.size() < 2 || call.parts[1].text != "self") found.push_back({call, object});
      } else if (signature.name == "forward" || signature.name == "__call__") {
        if (const auto object = called_object(callee.text, signature.name, first_line, depth))
          found.push_back({call, *object});
      }
    }
    return found.size() == 1 ? std::optional{found[0]} : std::nullopt;
  }

  // `model.module`, if `model(x)` runs that method of the module inside its DDP wrapper.
  [[nodiscard]] std::optional<std::string> called_object(std::string callee,
                                                         const std::string& method, int first_line,
                                                         std::size_t depth) const {
    constexpr int max_wrappers = 3;
    constexpr int max_decorators = 2;
    for (int wrappers = 0; wrappers <= max_wrappers; ++wrappers) {
      const Address object = find_at_call(callee, depth).object;
      if (object == 0) break;
      const auto at = definition_of(heap_, class_member(heap_, object, method));
      if (at && path_[depth].file.ends_with(at->file) &&
          std::abs(at->line - first_line) <= max_decorators)
        return callee;
      if (is_instance(heap_, object, "OptimizedModule")) {
        callee += "._orig_mod";
      } else if (is_instance(heap_, object, "DistributedDataParallel")) {
        callee += ".module";
      } else {
        break;
      }
    }
    return std::nullopt;
  }

  const PythonHeap& heap_;
  const CallPath& path_;
  const LivePath& thread_;
  std::size_t live_depth_;
  const ProgramOf& program_of_;
};

class ConditionReader {
 public:
  ConditionReader(const PythonHeap& heap, const std::vector<LivePath>& threads,
                  const ProgramOf& program_of)
      : heap_{heap}, threads_{threads}, program_of_{program_of} {}

  void add(const CallPath& path) {
    const auto depth_in = [&](const LivePath& thread) { return deepest_live(path, thread.path); };
    const auto thread = std::ranges::max_element(threads_, {}, depth_in);
    const auto live_depth = thread != threads_.end() ? depth_in(*thread) : std::nullopt;
    if (!live_depth) return;
    const VariableFinder finder{heap_, path, *thread, *live_depth, program_of_};
    for (std::size_t depth = 0; depth < path.size(); ++depth) {
      ReadProgram* program = program_of_(path[depth]);
      if (program == nullptr) continue;
      const auto [gates, is_new] = program->gates.try_emplace(path[depth].line);
      if (is_new)
        gates->second =
            gates_of(program->outline, line_within_while(program->outline, path[depth].line));
      for (const Gate& gate : gates->second)
        add(finder, place_on(path, depth, gate.line()), gate.variables(), &gate);
    }
  }

  // What a thread is working on: which sample, shard or input.
  void add_arguments(const LivePath& thread) {
    constexpr std::size_t innermost = 2;
    const CallPath& path = thread.path;
    const VariableFinder finder{heap_, path, thread, path.size() - 1, program_of_};
    for (std::size_t depth = 0; depth < path.size(); ++depth) {
      if (depth + innermost < path.size() && path[depth].function != "__getitem__") continue;
      const ReadProgram* program = program_of_(path[depth]);
      const SourceStatement* function =
          program != nullptr ? program->outline.function_at(path[depth].line) : nullptr;
      if (function == nullptr) continue;
      std::vector<Expression> parameters;
      for (const std::string& name : signature_of(program->outline, *function).parameters) {
        if (name != "self") parameters.push_back(parse_expression(name));
      }
      const std::size_t before = read_.size();
      add(finder, place_on(path, depth, function->first), std::move(parameters), nullptr);
      // That tells something only where it is tested.
      if (read_.size() > before)
        std::erase_if(read_.back().values, [](const auto& one) { return one.second == not_none; });
    }
  }

  std::vector<ConditionValues> take() {
    std::erase_if(read_, [](const ConditionValues& one) { return one.values.empty(); });
    return std::move(read_);
  }

 private:
  void add(const VariableFinder& finder, const Stack& place, std::vector<Expression> variables,
           const Gate* gate) {
    if (variables.empty() || read_.size() == max_conditions ||
        std::ranges::count(read_, place, &ConditionValues::place) > 0)
      return;
    ConditionValues& known = read_.emplace_back(ConditionValues{place});
    variables.resize(std::min(variables.size(), max_variables));
    for (const Expression& variable : variables) {
      attempt([&] {
        const auto [object, stands_for_length] =
            finder.find(variable, place.size() - 1, place.front().line, gate);
        if (object == 0) return false;
        for (const auto& [name, value] : plain_values_of(heap_, object, variable.text)) {
          if (!stands_for_length) known.values.emplace(name, value);
          if (stands_for_length && name == length_name(variable.text))
            known.values.emplace(variable.text, value);
        }
        return true;
      });
    }
  }

  const PythonHeap& heap_;
  const std::vector<LivePath>& threads_;
  const ProgramOf& program_of_;
  std::vector<ConditionValues> read_;
};

}  // namespace

LivePath live_path_of(const Stack& stack, std::span<const cpython::CodeFrame> frames) {
  LivePath live{call_path_of(stack)};
  live.frames.resize(live.path.size());
  std::size_t depth = live.path.size();
  for (std::size_t index = 0; index < stack.size() && depth > 0; ++index) {
    if (stack[index] == live.path[depth - 1]) live.frames[--depth] = frames[index];
  }
  return live;
}

std::vector<ConditionValues> read_condition_values(const PythonHeap& heap,
                                                   const std::vector<LivePath>& threads,
                                                   std::span<const CallPath> paths,
                                                   const ProgramOf& program_of) {
  ConditionReader reader{heap, threads, program_of};
  for (const LivePath& thread : threads) reader.add(thread.path);
  for (const LivePath& thread : threads) reader.add_arguments(thread);
  for (const CallPath& path : paths) reader.add(path);
  return reader.take();
}

}  // namespace ddpdiag
