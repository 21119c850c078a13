#include "tool/import/log/stack_dumps.h"

#include <fmt/core.h>

#include <utility>

#include "analyzers/libraries/call_site.h"
#include "analyzers/libraries/launchers.h"
#include "analyzers/libraries/short_paths.h"
#include "tool/import/log/signs.h"
#include "tool/import/scan.h"

namespace ddpdiag {
namespace {

std::optional<Rank> rank_in_command(std::string_view command) {
  for (const std::string_view option : {"--rank", "--local-rank", "--local_rank"}) {
    const std::string_view value = after(command, option);
    if (value.starts_with('=') || value.starts_with(' ')) return leading_rank(value.substr(1));
  }
  return std::nullopt;
}

std::optional<Rank> rank_in_heading(std::string_view text) {
  // A line of progress such as "rank 3 step 70" heads nothing.
  if (signs_in(text).progress) return std::nullopt;
  for (const std::string_view word : {"rank", "Rank", "RANK"}) {
    std::string_view rest = after(text, word);
    rest.remove_prefix(std::min(rest.find_first_not_of(" =:_-"), rest.size()));
    if (const auto rank = leading_rank(rest)) return rank;
  }
  return std::nullopt;
}

// "barrier (torch/distributed/distributed_c10d.py:4164)". A native frame names a library.
std::optional<Frame> py_spy_frame(std::string_view text) {
  const std::size_t open = text.rfind(" (");
  const std::size_t colon = text.rfind(':');
  if (!text.ends_with(')') || open == npos || colon == npos || colon < open) return std::nullopt;
  const std::string_view file = text.substr(open + 2, colon - open - 2);
  if ((!file.ends_with(".py") && !file.ends_with('>')) || text.size() > max_path)
    return std::nullopt;
  return Frame{.file = with_library_folder(file),
               .line = leading_int(text.substr(colon + 1)),
               .function = std::string{word_before(text.substr(0, open + 2), " (")}};
}

}  // namespace

void add_stack(Statement stack, StatementList& statements) {
  constexpr std::pair<std::string_view, std::string_view> helpers[] = {
      {"/torch/utils/data/", "_worker_loop"},
      {"/compile_worker/", ""},
      {"/resource_tracker.py", "main"},
      {"/multiprocessing/pool.py", "worker"},
      {"/concurrent/futures/process.py", "_process_worker"}};
  if (stack.stack.empty() || is_launching(stack.stack) ||
      std::ranges::any_of(helpers, [&](const auto& row) {
        return find_frame(stack.stack, row.first, row.second) != nullptr;
      }))
    return;
  stack.kind = StatementKind::stack;
  // A later dump of a known process replaces the earlier one. The others are all kept.
  const bool is_known = stack.pid > 0 || stack.rank >= 0;
  statements.add(std::move(stack), is_known ? "stack" : "", {});
}

StackDumpReader::Dumped& StackDumpReader::dump_of(const LogLine& line, std::size_t column) {
  constexpr std::size_t max_writers = 1 << 14;
  if (dumps_.size() == max_writers) dumps_.clear();
  latest_ = fmt::format("{} {}", line.rank.value_or(-1), writer_of(line.text.substr(0, column)));
  return dumps_[latest_];
}

void StackDumpReader::end_thread(Dumped& dump, StatementList& statements) {
  Statement thread = dump.process;
  thread.stack = std::exchange(dump.frames, {});
  if (std::exchange(dump.has_crashed, false)) {
    if (StatementList::Entry* crash =
            statements.latest_of(thread.rank, StatementKind::message, "Fatal Python error")) {
      crash->statement.stack = thread.stack;
      return;
    }
  }
  if (thread_role(thread.stack).empty()) add_stack(std::move(thread), statements);
}

// "Process 4100: /opt/env/bin/python -u fit.py --local-rank=0".
bool StackDumpReader::read_process(const LogLine& line, StatementList& statements) {
  const std::string_view rest = after(line.text, "Process ");
  const std::size_t digits = rest.find_first_not_of("0123456789");
  if (digits == 0 || digits == npos || !rest.substr(digits).starts_with(": ")) return false;
  Dumped& dump = dump_of(line, line.text.find("Process "));
  end_thread(dump, statements);
  const auto told = line.rank ? line.rank : rank_in_heading(std::exchange(heading_, {}));
  dump.process = {.rank = told.value_or(rank_in_command(rest).value_or(-1)),
                  .pid = leading_int(rest),
                  .inferred = !told && holds(rest, "--local")};
  return true;
}

// `Thread 4100 (active): "MainThread"`, or "Current thread 0x7f12 (most recent call first):".
bool StackDumpReader::read_thread(const LogLine& line, StatementList& statements) {
  const std::string_view text = line.text;
  const std::size_t current = text.find("Current thread 0x");
  const std::size_t start = std::min({text.find("Thread "), current, text.find("Stack (most")});
  if (start == npos) return false;
  const bool is_py_spy = holds(text, " (active") || holds(text, " (idle");
  if (!is_py_spy && !text.ends_with("(most recent call first):")) return false;
  // py-spy's lines may be numbered, so that their prefix is never the same.
  const bool follows_process =
      is_py_spy && dumps_.contains(latest_) &&
      !dumps_.contains(fmt::format("-1 {}", writer_of(text.substr(0, start))));
  Dumped& dump = follows_process ? dumps_[latest_] : dump_of(line, start);
  end_thread(dump, statements);
  dump.is_py_spy = is_py_spy;
  dump.has_crashed = current != npos;
  dump.process.text = !is_py_spy ? "" : holds(text, " (active") ? "active" : "idle";
  const std::optional<Rank> heading = rank_in_heading(std::exchange(heading_, {}));
  // Between py-spy's threads come locals, which may be named "rank" too.
  if (line.rank || (heading && dump.process.pid == 0))
    dump.process.rank = line.rank.value_or(heading.value_or(-1));
  return true;
}

bool StackDumpReader::read_frame(const LogLine& line) {
  const auto latest = dumps_.find(latest_);
  if (latest == dumps_.end()) return false;
  const std::string_view text = line.text;
  const bool is_py_spy = latest->second.is_py_spy;
  std::optional<Frame> frame = is_py_spy ? py_spy_frame(text) : python_frame(text);
  if (!frame || holds(text, ", in ")) return false;
  const std::size_t column = is_py_spy ? text.rfind(frame->function + " (") : text.find("File \"");
  const auto own =
      dumps_.find(fmt::format("{} {}", line.rank.value_or(-1), writer_of(text.substr(0, column))));
  std::vector<Frame>& frames = (own != dumps_.end() ? own : latest)->second.frames;
  // The outermost frame tells the main thread from others.
  if (frames.size() == max_frames) frames.pop_back();
  frames.push_back(std::move(*frame));
  return true;
}

bool StackDumpReader::read(const LogLine& line, StatementList& statements) {
  if (read_process(line, statements) || read_thread(line, statements) || read_frame(line)) {
    other_lines_ = 0;
    return true;
  }
  // Locals and native frames come between the frames.
  constexpr int max_other_lines = 200;
  if (!dumps_.empty() && ++other_lines_ > max_other_lines) finish(statements);
  constexpr std::size_t max_heading = 100;
  if (line.text.size() > max_heading) {
    heading_.clear();
  } else if (heading_.empty() || (!holds(line.text, "py-spy ") && !line.text.ends_with(")!"))) {
    heading_ = line.text;
  }
  return false;
}

void StackDumpReader::finish(StatementList& statements) {
  for (auto& [writer, dump] : dumps_) end_thread(dump, statements);
  dumps_.clear();
}

}  // namespace ddpdiag
