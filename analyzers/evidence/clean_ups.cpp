#include "analyzers/evidence/clean_ups.h"

#include <algorithm>
#include <set>

#include "analyzers/libraries/call_site.h"
#include "analyzers/program/control_flow.h"
#include "analyzers/program/traceback.h"
#include "analyzers/progress/activity.h"

namespace ddpdiag {
namespace {

bool begins_at_script(const Stack& stack) {
  return !stack.empty() &&
         (stack.back().function == "<module>" || stack.back().function == "_run_module_as_main");
}

// The interpreter itself called it: neither the script, nor a thread, nor autograd.
bool is_exit_handler(const Stack& stack) {
  return !stack.empty() && !begins_at_script(stack) && stack.back().function != "_bootstrap" &&
         !is_autograd_hook(stack);
}

// One that it printed, and that went all the way up to the script.
std::optional<PythonException> uncaught_exception(const Member& member) {
  std::optional<PythonException> found;
  for (const PrintedException& one : member.process->printed.exceptions) {
    if (!one.ended_thread && begins_at_script(one.exception.raised_at) &&
        !is_secondary(one.exception))
      found = one.exception;
  }
  return found;
}

// In the function where the two stacks part, the exception came from an earlier line.
bool was_raised_before(const Stack& raised_at, const Stack& site) {
  const Stack ours = user_frames(raised_at);
  const Stack theirs = user_frames(site);
  const auto [raised, called] = std::mismatch(
      ours.rbegin(), ours.rend(), theirs.rbegin(), theirs.rend(),
      [](const Frame& a, const Frame& b) { return a.line == b.line && a.file == b.file; });
  return raised != ours.rend() && called != theirs.rend() && raised->file == called->file &&
         raised->function == called->function && raised->line < called->line;
}

// The site is in a handler around the whole of the training, and the data did not just run out:
//
//   try:
//       train()
//   except Exception:
//       dist.barrier()
bool has_left_every_loop(const Sources& sources, const PythonException& exception,
                         const Stack& site) {
  const auto is_in_loop = [&](const Stack& stack) {
    return !compare_sites(sources, {}, stack).loops.empty();
  };
  return exception.type != "StopIteration" && handler_around(sources, site) && !is_in_loop(site) &&
         is_in_loop(exception.raised_at);
}

// The latest first.
std::vector<const Call*> latest_calls(const Member& member) {
  constexpr std::ptrdiff_t most = 16;
  std::vector<const Call*> calls;
  for (const Communicator& end : member.trace().communicators) {
    for (const auto* list : {&end.collectives, &end.transfers}) {
      for (auto call = list->rbegin(); call != list->rend() && call - list->rbegin() < most; ++call)
        calls.push_back(&*call);
    }
  }
  std::ranges::sort(calls, std::greater{}, &Call::order);
  return calls;
}

std::optional<CleanUp> clean_up_of_living(const Member& member) {
  const Thread* thread = leading_thread(member);
  if (thread == nullptr || std::ranges::count(member.blocked, thread, &Blocked::thread) == 0)
    return std::nullopt;
  const bool is_at_exit = thread == member.main_thread() && is_shutting_down(member);
  std::optional<PythonException> exception;
  if (thread->exception) {
    exception = *thread->exception;
  } else if (is_at_exit) {
    exception = uncaught_exception(member);
  }
  if (!exception || is_secondary(*exception) || exception->type == "GeneratorExit")
    return std::nullopt;
  const Sources& sources = member.snapshot->sources;
  const bool goes_out = is_at_exit || is_cleaning_up(sources, thread->python);
  if (!goes_out && !has_left_every_loop(sources, *exception, thread->python)) return std::nullopt;
  return CleanUp{.member = &member,
                 .exception = *exception,
                 .site = thread->python,
                 .is_at_exit = is_at_exit,
                 .may_be_planned = !goes_out || exception->type == "SystemExit"};
}

std::optional<CleanUp> clean_up_of_gone(const Member& member) {
  const auto exception = member.ended_badly() ? uncaught_exception(member) : std::nullopt;
  const std::vector<const Call*> calls =
      exception ? latest_calls(member) : std::vector<const Call*>{};
  if (!exception || calls.empty()) return std::nullopt;
  const Stack& site = member.trace().site(calls.front()->site);
  const bool is_at_exit = is_exit_handler(site);
  if (!is_at_exit && !(is_cleaning_up(member.snapshot->sources, site) &&
                       was_raised_before(exception->raised_at, site)))
    return std::nullopt;
  return CleanUp{&member, *exception, site, 0, is_at_exit};
}

// A line that comes again was of an earlier turn's `finally`.
std::uint64_t first_call_of(const CleanUp& clean_up) {
  const Member& member = *clean_up.member;
  std::uint64_t first = 0;
  std::set<SiteId> seen;
  for (const Call* call : latest_calls(member)) {
    const Stack& site = member.trace().site(call->site);
    const bool is_part = clean_up.is_at_exit ? is_exit_handler(site)
                                             : is_cleaning_up(member.snapshot->sources, site) &&
                                                   seen.insert(call->site).second;
    if (first != 0 && !is_part) break;
    first = call->order;
  }
  return first;
}

}  // namespace

std::vector<CleanUp> find_clean_ups(const Job& job) {
  std::vector<CleanUp> found;
  for (const Member& member : job.members) {
    const auto one = member.is_gone() ? clean_up_of_gone(member) : clean_up_of_living(member);
    if (one) found.emplace_back(*one).first_call = first_call_of(*one);
  }
  return found;
}

}  // namespace ddpdiag
