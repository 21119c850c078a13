#include "tool/collect/recorder/call_root.h"

#include <algorithm>

#include "analyzers/job/job.h"
#include "analyzers/libraries/call_site.h"
#include "tool/collect/proc/proc_file.h"
#include "tool/system/file.h"

namespace ddpdiag {
namespace {

constexpr auto npos = std::string_view::npos;
constexpr std::string_view c10d_file = "/torch/distributed/distributed_c10d.py";

bool has_root(OpKind kind) {
  return kind == OpKind::broadcast || kind == OpKind::reduce || kind == OpKind::gather ||
         kind == OpKind::scatter;
}

std::string line_of(int pid, const Frame& frame) {
  const std::string text = read_file(proc_path(pid, "root") + frame.file).value_or("");
  std::size_t start = 0;
  for (int line = 1; line < frame.line && start != npos; ++line) {
    start = text.find('\n', start);
    if (start != npos) ++start;
  }
  return start == npos ? "" : text.substr(start, text.find('\n', start) - start);
}

// As a group rank.
std::optional<int> root_on_stack(const Process& process, const Stack& site) {
  for (const Thread& thread : process.threads) {
    const Frame* frame =
        same_place(thread.python, site) ? find_frame(thread.python, c10d_file) : nullptr;
    if (frame == nullptr || frame->function != site.front().function) continue;
    for (const char* name : {"group_src", "group_dst"}) {
      if (frame->locals.contains(name)) return small_number(frame->locals.at(name));
    }
  }
  return std::nullopt;
}

std::optional<int> root_in_source(int pid, const Communicator& communicator, const Call& call,
                                  const Stack& site, const ReadVariable& read_variable) {
  // Only a line that calls torch.distributed itself names that call's root.
  const auto caller = std::ranges::find_if(
      site, [](const Frame& frame) { return frame.file.find("/torch/distributed/") == npos; });
  if (caller == site.begin() || caller == site.end() || !is_user_frame(*caller))
    return std::nullopt;
  const std::string line = line_of(pid, *caller);
  const auto opening = line.find(site.front().function + "(");
  const auto argument =
      opening == npos ? std::nullopt : root_argument(std::string_view{line}.substr(opening));
  const bool positional_is_root =
      call.op.kind == OpKind::broadcast || call.op.kind == OpKind::reduce;
  if (!argument || (!positional_is_root && line.find("=" + *argument) == npos)) return std::nullopt;
  std::optional<std::int64_t> rank = small_number(*argument);
  if (!rank) rank = read_variable(*caller, *argument);
  if (!rank || *rank < 0) return std::nullopt;
  if (communicator.is_world)
    return *rank < communicator.size ? std::optional{static_cast<int>(*rank)} : std::nullopt;
  const auto member = std::ranges::find(communicator.members, *rank);
  if (member == communicator.members.end()) return std::nullopt;
  return static_cast<int>(member - communicator.members.begin());
}

}  // namespace

std::optional<std::string> root_argument(std::string_view line) {
  std::size_t start = npos;
  for (const std::string_view keyword : {" src=", " dst=", ",src=", ",dst="}) {
    if (const auto found = line.find(keyword); found != npos) start = found + keyword.size();
  }
  if (start == npos) {
    // The second argument, if the first is a plain one.
    const auto opening = line.find('(');
    const auto comma = opening == npos ? npos : line.find_first_of(",([{)", opening + 1);
    if (comma == npos || line[comma] != ',') return std::nullopt;
    start = line.find_first_not_of(' ', comma + 1);
  }
  constexpr std::string_view word =
      "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_";
  const auto end = start == npos ? npos : line.find_first_not_of(word, start);
  if (end == npos || end == start || (line[end] != ',' && line[end] != ')')) return std::nullopt;
  return std::string{line.substr(start, end - start)};
}

void recover_last_root(Process& process, const ReadVariable& read_variable) {
  Communicator* group = nullptr;
  for (Communicator& communicator : process.trace.communicators) {
    if (communicator.collectives.empty()) continue;
    if (group == nullptr || communicator.collectives.back().order > group->collectives.back().order)
      group = &communicator;
  }
  if (group == nullptr) return;
  Call& call = group->collectives.edit().back();
  const Stack& site = process.trace.site(call.site);
  if (call.state != CallState::pending || !has_root(call.op.kind) || call.op.peer >= 0 ||
      site.empty())
    return;

  // A rank that runs on may have changed the variable, or made the next call, by now.
  if (process.idle < 1.0) return;
  std::optional<int> root = root_on_stack(process, site);
  if (!root) {
    root = root_in_source(process.pid, *group, call, site, read_variable);
    if (root)
      process.gaps.emplace_back(
          "The root of its last call was read from the calling line and its variable, which may "
          "have changed since.");
  }
  if (root) call.op.peer = *root;
}

}  // namespace ddpdiag
