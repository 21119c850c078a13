#include "tool/run/hang_hook.h"

#include <fmt/format.h>
#include <fmt/ranges.h>
#include <unistd.h>

#include "analyzers/model/words.h"
#include "tool/run/announcer.h"
#include "tool/system/clock.h"

namespace ddpdiag {
namespace {

// Linux starts no program with a variable of more than 128 KiB.
constexpr std::size_t max_list_bytes = 100'000;

std::string comma_separated(const auto& items) {
  std::string list = fmt::format("{}", fmt::join(items.begin(), items.end(), ","));
  if (list.size() > max_list_bytes)
    list.resize(std::min(list.rfind(',', max_list_bytes), max_list_bytes));
  return list;
}

std::map<std::string, std::string> facts_of(const JobDiagnosis& job, const std::string& report) {
  const Finding none;
  const Finding& cause = job.findings.empty() ? none : job.root_cause();
  return {{"DDPDIAG_REPORT", report},
          {"DDPDIAG_VERDICT", std::string{name_of(job.verdict)}},
          {"DDPDIAG_CAUSE", job.findings.empty() ? "" : std::string{name_of(cause.cause)}},
          {"DDPDIAG_ORIGIN", std::string{name_of(cause.origin)}},
          {"DDPDIAG_BAD_HOSTS", comma_separated(cause.bad_hosts)},
          {"DDPDIAG_CULPRIT_RANKS", comma_separated(cause.culprits)},
          {"DDPDIAG_CULPRIT_HOSTS", comma_separated(cause.hosts)}};
}

// The same on every host that looks at the job.
std::string name_of_hang(const JobDiagnosis& job) {
  const RankProcess& first = job.ranks.front();
  return fmt::format("hang-{:x}-{}-{:.0f}", std::hash<std::string>{}(first.snapshot->host),
                     first.process->pid, first.process->started_at);
}

}  // namespace

void HangHook::start(const JobDiagnosis& job, const std::string& report) {
  if (script_.empty()) return;
  std::string name = name_of_hang(job);
  if (name == claimed_ || !watchers_.claim(name)) return;
  claimed_ = std::move(name);
  const auto facts = facts_of(job, report);
  try {
    const int pid = spawn({"/bin/sh", "-c", script_}, [&] {
      setsid();
      signals_.restore_in_child();
      dup2(STDERR_FILENO, STDOUT_FILENO);
      for (const auto& [variable, value] : facts) setenv(variable.c_str(), value.c_str(), 1);
    });
    command_.await(pid);
    running_.push_back({pid, monotonic_now() + limit_});
  } catch (const CannotStart& error) {
    say(fmt::format("--on-hang: {}", error.what()));
  }
}

void HangHook::withdraw() {
  if (!claimed_.empty()) watchers_.release(std::exchange(claimed_, {}));
}

bool HangHook::has_ended(const Running& hook) {
  if (const auto status = command_.take_status_of(hook.pid)) {
    if (*status != 0) say(fmt::format("the --on-hang command failed with status {}.", *status));
    return true;
  }
  if (monotonic_now() < hook.deadline) return false;
  kill(-hook.pid, SIGKILL);
  say(fmt::format("the --on-hang command was ended after {} s (--on-hang-limit).", limit_));
  return true;
}

bool HangHook::is_running() {
  std::erase_if(running_, [&](const Running& hook) { return has_ended(hook); });
  return !running_.empty();
}

void HangHook::cancel() {
  if (!is_running()) return;
  for (const Running& hook : std::exchange(running_, {})) kill(-hook.pid, SIGKILL);
}

}  // namespace ddpdiag
