#include "tool/bundle/redact.h"

#include <unistd.h>

#include <unordered_set>

#include "analyzers/program/expression.h"
#include "inject/shared/environment.h"
#include "tool/bundle/arguments.h"
#include "tool/bundle/random_text.h"
#include "tool/bundle/secret_patterns.h"
#include "tool/bundle/source_text.h"

namespace ddpdiag {
namespace {

// The lines that frames point at, by file.
class QuotedLines {
 public:
  void add(const Process& process) {
    for (const Thread& thread : process.threads) {
      add(thread.python);
      add(thread.native);
      if (thread.exception) add(thread.exception->raised_at);
    }
    if (process.last_sleep) add(process.last_sleep->stack);
    if (process.profile) {
      for (const Stack& stack : process.profile->stacks) add(stack);
    }
    if (seen_.insert(process.trace.sites.identity()).second) {
      for (const Stack& site : process.trace.sites) add(site);
    }
    for (const PrintedException& printed : process.printed.exceptions)
      add_frames(printed.exception.raised_at);
  }

  const std::set<int>& of(const std::string& file) { return lines_[file]; }

 private:
  void add(const Stack& stack) {
    if (seen_.insert(stack.identity()).second) add_frames(stack);
  }
  void add_frames(const Stack& stack) {
    for (const Frame& frame : stack) lines_[frame.file].insert(frame.line);
  }

  std::unordered_set<const void*> seen_;
  std::map<std::string, std::set<int>> lines_;
};

class Redactor {
 public:
  Redactor() {
    for (char** entry = environ; *entry != nullptr; ++entry) secrets_.learn_variable(*entry);
  }

  // What is masked here is learnt, so this comes first for every snapshot.
  void cut_down(Snapshot& snapshot) {
    mask_arguments(snapshot.command, secrets_);
    mask_arguments(snapshot.processes, secrets_);
    for (Process& process : snapshot.processes) {
      quoted_.add(process);
      note_shown(process.directory);
      if (process.trace.store) note_shown(process.trace.store->host);
      for (const Communicator& group : process.trace.communicators) shown_.insert(group.name);
    }
    note_shown(snapshot.host);
    for (const Statement& statement : snapshot.statements) note_shown(statement.host);
    for (const auto& [file, lines] : snapshot.sources.lines) note_shown(file);
  }

  void cut_down_sources(Snapshot& snapshot) {
    for (auto& [file, lines] : snapshot.sources.lines)
      mask_source(file, lines, quoted_.of(file), secrets_);
  }

  void clean(Snapshot& snapshot) {
    for (std::string& word : snapshot.command) secrets_.mask_certain(word);
    for (Process& process : snapshot.processes) clean(process);
    for (Statement& statement : snapshot.statements) {
      clean(statement.text);
      clean(statement.stack);
    }
  }

 private:
  void note_shown(const std::string& text) {
    if (!shown_.insert(text).second) return;
    secrets_.forget_parts_of(text);
    secret::for_each_run(text, is_word_character, [&](std::string_view word) {
      if (secret::looks_random(word)) shown_.emplace(word);
    });
  }

  void clean(std::string& text) const {
    secrets_.mask_all(text);
    mask_patterns(text);
    mask_random_words(text, shown_);
  }

  // Another thread's line may stand where a traceback has its exception's type.
  void clean(PythonException& exception) const {
    secrets_.mask_certain(exception.type);
    mask_patterns(exception.type);
    mask_random_words(exception.type, shown_);
    if (exception.type.find(' ') != std::string::npos) clean(exception.type);
    clean(exception.message);
    clean(exception.raised_at);
  }

  void clean(Stack& stack) const {
    for (std::size_t depth = 0; depth < stack.size(); ++depth) {
      auto locals = stack[depth].locals;
      for (auto& [name, value] : locals) {
        if (is_secret_name(name)) value = mask;
        clean(value);
      }
      // A stack without secrets stays shared.
      if (locals != stack[depth].locals) stack.edit()[depth].locals = std::move(locals);
    }
  }

  // A name may hold a key of a dict, and a number may be some variable's value.
  [[nodiscard]] bool may_be_secret(const std::string& name, const std::string& value) const {
    std::string text = name + ' ' + value;
    secrets_.mask_certain(text);
    for (const std::string_view word : split_python(name)) {
      std::string key{word};
      if (key.starts_with('"') || key.starts_with('\'')) clean(key);
      if (key != word) return true;
    }
    return is_secret_name(name) || text != name + ' ' + value;
  }

  void clean(Process& process) {
    for (std::string& word : process.command) secrets_.mask_certain(word);
    std::erase_if(process.environment,
                  [](const auto& variable) { return !is_recorded_variable(variable.first); });
    // Run ids look like tokens, and tell jobs apart.
    for (auto& [name, value] : process.environment) secrets_.mask_certain(value);
    for (PrintedException& printed : process.printed.exceptions) clean(printed.exception);
    clean(process.printed.last_words);
    for (Thread& thread : process.threads) {
      secrets_.mask_certain(thread.python_name);
      mask_patterns(thread.python_name);
      mask_random_words(thread.python_name, shown_);
      clean(thread.python);
      clean(thread.native);
      if (thread.exception) clean(*thread.exception);
      if (thread.model_place) {
        clean(thread.model_place->module);
        clean(thread.model_place->module_class);
      }
    }
    if (process.last_sleep) clean(process.last_sleep->stack);
    for (ConditionValues& condition : process.values)
      std::erase_if(condition.values,
                    [&](const auto& one) { return may_be_secret(one.first, one.second); });
    if (process.profile) {
      for (Stack& stack : process.profile->stacks) clean(stack);
    }
    for (auto* incident : {&process.trace.device_error, &process.trace.inherited_use}) {
      if (*incident) clean((*incident)->message);
    }
  }

  KnownSecrets secrets_ = secrets_of_environments();
  QuotedLines quoted_;
  std::unordered_set<std::string> shown_;
};

}  // namespace

void redact(std::span<Snapshot> snapshots) {
  Redactor redactor;
  for (Snapshot& snapshot : snapshots) redactor.cut_down(snapshot);
  for (Snapshot& snapshot : snapshots) redactor.cut_down_sources(snapshot);
  for (Snapshot& snapshot : snapshots) redactor.clean(snapshot);
}

}  // namespace ddpdiag
