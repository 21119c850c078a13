#include <fmt/core.h>

#include <algorithm>
#include <tuple>

#include "analyzers/model/words.h"
#include "tool/report/escape.h"
#include "tool/report/html/sections.h"
#include "tool/report/text_details.h"

namespace ddpdiag::html {
namespace {

constexpr std::size_t most_frames = 200;  // The innermost ones of a stack.
constexpr std::size_t most_branches = 8;  // At one fork.
constexpr int most_branches_in_all = 200;

struct StackNode {
  const Frame* frame = nullptr;
  RankSet ranks;
  bool is_users = false;
  std::map<std::tuple<std::string_view, int, std::string_view>, StackNode> children;
};

void add(StackNode& root, const Stack& stack, Rank rank) {
  StackNode* node = &root;
  for (std::size_t i = std::min(stack.size(), most_frames); i-- > 0;) {
    const Frame& frame = stack[i];
    node = &node->children[{frame.file, frame.line, frame.function}];
    if (node->frame == nullptr) node->is_users = is_user_frame(frame);
    node->frame = &frame;
    node->ranks.insert(rank);
  }
}

const Call* first_pending_call(const Trace& trace) {
  const Call* first = nullptr;
  for (const Communicator& communicator : trace.communicators) {
    for (const auto* calls : {&communicator.collectives, &communicator.transfers}) {
      for (const Call& call : *calls) {
        if (call.state == CallState::pending && (first == nullptr || call.order < first->order)) {
          first = &call;
        }
      }
    }
  }
  return first;
}

// A frame that several ranks share has other numbers on each.
std::string numbers_in(const StackNode& node) {
  std::string text;
  if (node.ranks.size() > 1 || !node.is_users) return text;
  for (const auto& [name, value] : node.frame->locals) text += fmt::format(" {}={}", name, value);
  return text.empty() ? text : "<small>" + escape_markup(text) + "</small>";
}

std::string frame_line(const StackNode& node) {
  const Frame& frame = *node.frame;
  return fmt::format(
      "<div class=\"frame{}\"><b>{}</b> <span title=\"{}\">{}</span>{}</div>",
      node.is_users ? " own" : "", escape_markup(frame.function), escape_markup(frame.file),
      escape_markup(frame.line > 0 ? short_place(frame) : frame.file), numbers_in(node));
}

// The frames from `node` down to the next fork, which `node` is moved to. Runs of frames that are
// not the user's are folded, but for the innermost one.
std::string chain(const StackNode*& node) {
  std::string out;
  std::string run;
  std::size_t run_length = 0;
  for (;; node = &node->children.begin()->second) {
    const bool last =
        node->children.size() != 1 || node->children.begin()->second.ranks != node->ranks;
    if (!node->is_users && !last) {
      run += frame_line(*node);
      ++run_length;
      continue;
    }
    out += run_length < 2 ? run
                          : fmt::format("<details class=fold><summary>{}</summary>{}</details>",
                                        counted(run_length, "library frame"), run);
    out += frame_line(*node);
    run.clear();
    run_length = 0;
    if (last) return out;
  }
}

std::string branches(const JobDiagnosis& job, const StackNode& parent, int& allowance) {
  std::vector<const StackNode*> children;
  children.reserve(parent.children.size());
  for (const auto& [key, child] : parent.children) children.push_back(&child);
  std::stable_sort(children.begin(), children.end(), [](const StackNode* a, const StackNode* b) {
    return a->ranks.size() > b->ranks.size();
  });
  std::stable_partition(children.begin(), children.end(),
                        [&](const StackNode* node) { return holds_culprit(job, node->ranks); });
  std::string out;
  for (std::size_t i = 0; i < children.size(); ++i) {
    if (i == most_branches || allowance-- <= 0) {
      return out + fmt::format("<p class=note>And {} more.</p>", children.size() - i);
    }
    const StackNode* node = children[i];
    const bool guilty =
        !job.findings.empty() && node->ranks.without(job.root_cause().culprits).empty();
    out += fmt::format("<details open class=\"branch{}\"><summary>{}</summary>",
                       guilty ? " culprit" : "", node->ranks.text());
    out += chain(node);
    out += branches(job, *node, allowance) + "</details>\n";
  }
  return out;
}

std::string tree(const JobDiagnosis& job, std::string_view title, const StackNode& root) {
  if (root.children.empty()) return "";
  int allowance = most_branches_in_all;
  return fmt::format("<p class=note>{}, outermost frame first</p>\n{}", title,
                     branches(job, root, allowance));
}

std::string awaited_processes(const JobDiagnosis& job) {
  std::string out;
  for (const auto& [rank, role, stack] : awaited_stacks(job)) {
    if (stack.empty()) continue;
    StackNode root;
    add(root, stack, rank);
    const StackNode* node = &root.children.begin()->second;
    out += fmt::format(
        "<details open class=\"branch culprit awaited\"><summary>{}, which rank {} waits for"
        "</summary>{}</details>\n",
        escape_markup(capitalised(role)), rank, chain(node));
  }
  return out.empty() ? out : "<p class=note>Where the wait ends, outermost frame first</p>\n" + out;
}

}  // namespace

std::string stack_tree(const JobDiagnosis& job) {
  StackNode threads;
  StackNode pending;
  for (const RankProcess& rank : job.ranks) {
    const Process& process = *rank.process;
    for (const Thread& thread : process.threads) {
      const bool matters = &thread == &process.threads.front() || thread.communicates ||
                           std::any_of(thread.python.begin(), thread.python.end(), is_user_frame);
      if (matters) add(threads, thread.python.empty() ? thread.native : thread.python, rank.rank);
    }
    if (const Call* call = first_pending_call(process.trace)) {
      add(pending, process.trace.site(call->site), rank.rank);
    }
  }
  // On a GPU the two differ, since the CPU runs ahead of the call that is stuck.
  return awaited_processes(job) + tree(job, "Where the threads are", threads) +
         tree(job, "Where each rank made its first unfinished call", pending);
}

}  // namespace ddpdiag::html
