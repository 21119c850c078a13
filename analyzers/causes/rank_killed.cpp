// A rank died of a signal. The OOM killer is named only when the cgroup or the kernel's log shows
// it.
#include <algorithm>

#include "analyzers/causes/causes.h"
#include "analyzers/explain/failure.h"
#include "analyzers/program/traceback.h"

namespace ddpdiag {
namespace {

constexpr int kill_signal = 9;

bool add_oom_evidence(Finding& finding, const Member& member) {
  const Process& process = *member.process;
  const auto lines = kernel_lines(member, fmt::format("Killed process {} ", process.pid));
  if (!lines.empty()) finding.evidence.push_back("The kernel's log says: " + lines.back());
  if (process.oom_kills > 0) {
    finding.evidence.push_back(
        fmt::format("Its cgroup counted {} while it ran.", counted(process.oom_kills, "OOM kill")));
  }
  return !lines.empty() || process.oom_kills > 0;
}

void explain_crash(Finding& finding, const Process& process) {
  const std::string& last_words = process.printed.last_words;
  finding.evidence.push_back(last_words.empty() ? "No process of the job was seen to send it."
                                                : "Its last words: " + last_words);
  finding.fix =
      "run it with `python -X faulthandler` to see the line, and check the native libraries that "
      "it calls there.";
  if (holds(last_words, "without an active exception")) {
    finding.fix =
        "if the script had come to its end, Python's exit may have cut off a C++ thread, such as "
        "Gloo's: delete the DDP model, then call destroy_process_group(). Otherwise " +
        finding.fix;
  }
}

void explain_core(Finding& finding, const Member& member, const CoreSignal& taken) {
  const auto& threads = member.process->threads;
  const auto thread = std::ranges::find(threads, taken.thread, &Thread::tid);
  finding.fix =
      "check the native code that it was in, and what it was given. --verbose shows the whole "
      "stack.";
  if (thread == threads.end()) return;
  const Stack& stack = thread->native.empty() ? thread->python : thread->native;
  if (locate(member, stack)) {
    finding.summary.insert(finding.summary.size() - 1, " at " + place_of(stack));
    add_lines(finding, member, stack);
  }
  // Above the C library's abort(), or its memcpy().
  auto inner = std::ranges::find_if(stack, [](const Frame& frame) {
    return !holds(frame.file, "/libc.so") && !holds(frame.file, "/libc-") &&
           !holds(frame.file, "/libstdc++") && !holds(frame.file, "/libgcc_s");
  });
  if (inner != stack.begin() && (inner == stack.end() || !inner->native)) --inner;
  if (inner == stack.end()) return;
  finding.evidence.push_back(fmt::format("Its core shows thread {} in {} ({}).", taken.thread,
                                         inner->function,
                                         inner->file.substr(inner->file.rfind('/') + 1)));
}

void explain_signal(Finding& finding, const Member& member, int signal) {
  const Process& process = *member.process;
  const std::string died =
      fmt::format("{} died of {}", finding.culprits.text(), signal_name(signal));
  const auto& sent = process.sent_signal;
  finding.summary = died + ".";
  if (process.core) {
    explain_core(finding, member, *process.core);
  } else if (sent && sent->signal == signal) {
    const bool by_itself = sent->sender_pid == process.pid;
    finding.summary =
        fmt::format("{}, sent by {}.", died,
                    by_itself ? "its own process" : fmt::format("process {}", sent->sender_pid));
    finding.evidence.emplace_back("The shim saw the call to kill(), so it was not the OOM killer.");
    finding.fix =
        "find why that process sends the signal: a watchdog, a timeout or the script itself.";
  } else if (signal == kill_signal && add_oom_evidence(finding, member)) {
    finding.summary =
        fmt::format("{} ran out of host memory: the OOM killer ended it.", finding.culprits.text());
    finding.fix =
        "ask for more memory, or use less: fewer DataLoader workers, a lower prefetch_factor, no "
        "tensors kept across steps, one rank loading the checkpoint at a time.";
  } else if (signal == kill_signal) {
    finding.evidence.emplace_back(
        "No process of the job was seen to send it, and nothing readable shows the OOM killer.");
    finding.fix =
        "look for the OOM killer in `dmesg` or the scheduler's accounting, and for time or memory "
        "limits.";
  } else {
    explain_crash(finding, process);
  }
}

}  // namespace

Explanation rank_killed(const JobFacts& facts) {
  const auto& failures = facts.failures;
  if (failures.empty() || !failures.front().signal) return std::nullopt;
  const Failure& first = failures.front();
  Finding finding{Cause::rank_killed,
                  ranks_like_first(failures, [](const Failure& one) { return one.signal; })};
  explain_signal(finding, *first.member, first.signal.value_or(0));
  add_last_call(finding, *first.member);
  add_aftermath(finding, facts);
  return Fact{finding, Strength::recorded, at(point::end, finding.culprits)};
}

}  // namespace ddpdiag
