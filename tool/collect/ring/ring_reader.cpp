#include "tool/collect/ring/ring_reader.h"

#include <fmt/core.h>
#include <sys/wait.h>

#include <algorithm>
#include <cmath>
#include <csignal>
#include <cstring>
#include <filesystem>

#include "analyzers/libraries/command_line.h"
#include "analyzers/program/traceback.h"
#include "inject/shared/environment.h"
#include "tool/bundle/known_secrets.h"
#include "tool/collect/ring/ring_damage.h"
#include "tool/collect/ring/ring_trace.h"
#include "tool/system/clock.h"

namespace ddpdiag {
namespace {

// A process knows first when it ends. Its parent knows best how.
std::optional<Ending> ending_of(const ring::Header& header) {
  if (header.exited.time == 0 && header.reaped.time == 0) return std::nullopt;
  Ending ending{.time =
                    seconds_of(header.exited.time != 0 ? header.exited.time : header.reaped.time)};
  const int status = header.reaped.value;
  if (header.reaped.time == 0) {
    ending.exit_code = header.exited.value;
  } else if (WIFEXITED(status)) {
    ending.exit_code = WEXITSTATUS(status);
  } else {
    ending.signal = WTERMSIG(status);
    if (header.exited.time != 0) ending.exit_code = header.exited.value;
  }
  return ending;
}

void add_gaps(std::uint32_t flags, std::vector<std::string>& gaps) {
  constexpr std::pair<ring::Flag, const char*> sentences[] = {
      {ring::sites_full, "The table of call sites filled up, so later new sites have no line."},
      {ring::groups_full, "More than 512 groups were open at once. The rest were not recorded."},
      {ring::counts_full, "The tables of counts filled up, so a drift may go unnoticed."},
      {ring::graphs_full, "Too many calls were captured in CUDA graphs. Some were not recorded."},
      {ring::lanes_full,
       "More than 32 CUDA streams had unfinished NCCL calls at once. Waits behind the rest were "
       "not seen."},
      {ring::unknown_python,
       "The shim does not know this build of Python, so calls have no lines."},
      {ring::unknown_group,
       "The shim does not know how this PyTorch creates groups, so some calls were not recorded. "
       "Run `ddpdiag doctor`."},
      {ring::unknown_nccl_communicator,
       "An NCCL communicator was made through dlsym or ctypes, and then used through NCCL's linked "
       "functions. Those calls were not recorded."},
      {ring::plugin_misses_graphs,
       "NCCL was called through dlsym or ctypes beside CUDA graphs. Some of those calls were not "
       "recorded."}};
  for (const auto& [flag, sentence] : sentences) {
    if ((flags & flag) != 0) gaps.emplace_back(sentence);
  }
}

// "<pid>.failed-<errno>".
void explain_failure(const std::string& name, std::vector<std::string>& gaps) {
  const auto infix = name.find(ring::failure_infix);
  if (infix == std::string::npos) return;
  const int error = std::atoi(name.c_str() + infix + std::strlen(ring::failure_infix));
  std::string gap = fmt::format(
      "A process was not recorded, because its ring could not be made: {}.", std::strerror(error));
  if (std::ranges::find(gaps, gap) == gaps.end()) gaps.push_back(std::move(gap));
}

constexpr std::string_view damage_opening = "A ring is damaged";

// Throws Error for one that is damaged.
RingImage checked_image(const RingFile& file, DamageCheck check) {
  constexpr Seconds still_after = 0.2;
  RingImage image = file.image();
  const bool is_still =
      std::abs(monotonic_now() - seconds_of(image.header.progress_at)) > still_after;
  if (check == DamageCheck::always || (check == DamageCheck::when_still && is_still)) {
    if (const auto damage = find_lasting_damage(file.descriptor()))
      throw Error{std::string{*damage}};
  }
  return image;
}

}  // namespace

std::string gap_of_damaged_ring(const std::string& path, std::string_view cause) {
  return fmt::format("{}, and left out: {}: {}.", damage_opening, path.substr(path.rfind('/') + 1),
                     cause);
}

bool tells_of_damaged_ring(const std::vector<std::string>& gaps) {
  return std::ranges::any_of(gaps, [](const auto& gap) { return gap.starts_with(damage_opening); });
}

RecordedProcess read_ring(const RingImage& image) {
  const ring::Header& header = image.header;
  RecordedProcess recorded{.pid_namespace = header.pid_namespace,
                           .start_ticks = header.start_ticks,
                           .replaced = (header.flags & ring::replaced_by_exec) != 0};
  Process& process = recorded.process;
  process.pid = header.pid;
  process.parent_pid = header.parent_pid;
  process.forked = (header.flags & ring::forked) != 0;
  if ((header.flags & ring::handles_alarm) != 0) process.handled_signals = {SIGALRM};
  process.started_at = seconds_of(header.started_at);
  process.command = split_at(image.command, '\0');
  if (image.command.find_last_not_of('\0') + 3 >= sizeof ring::File::command)
    process.command.back() = cut_short;
  process.directory = image.directory.substr(0, image.directory.find('\0'));
  for (const std::string& variable : split_at(image.environment, '\0')) {
    const auto equals = variable.find('=');
    if (equals == std::string::npos || !is_recorded_variable(variable.substr(0, equals))) continue;
    process.environment[variable.substr(0, equals)] = variable.substr(equals + 1);
  }
  process.ending = ending_of(header);
  if (const ring::LifeEvent& sent = header.signalled; sent.time != 0) {
    process.sent_signal = SentSignal{sent.value, sent.by_pid, seconds_of(sent.time)};
  }
  process.printed = read_printed(image.stderr_tail);
  for (const std::uint64_t print : image.secrets) secrets_of_environments().learn_print(print);
  process.idle = std::max(0.0, monotonic_now() - seconds_of(header.progress_at));
  add_gaps(header.flags, process.gaps);
  read_trace(image, recorded);
  return recorded;
}

std::vector<RecordedProcess> read_rings(const std::string& folder, std::vector<std::string>& gaps,
                                        DamageCheck check) {
  std::vector<RecordedProcess> processes;
  std::error_code error;
  for (std::filesystem::directory_iterator entry{folder, error}, end; !error && entry != end;
       entry.increment(error)) {
    const std::string name = entry->path().filename();
    explain_failure(name, gaps);
    if (!name.ends_with(ring::suffix)) continue;
    std::optional<RingFile> file;
    try {
      if (file.emplace(entry->path()).is_ready())
        processes.push_back(read_ring(checked_image(*file, check)));
    } catch (const Error& failure) {
      gaps.push_back(file ? gap_of_damaged_ring(name, failure.what())
                          : fmt::format("A ring was left out: {}.", failure.what()));
    }
  }
  if (error)
    gaps.push_back(fmt::format("Cannot read the rings in {}: {}.", folder, error.message()));
  std::ranges::sort(processes, {}, [](const RecordedProcess& recorded) {
    return std::pair{recorded.process.started_at, recorded.process.pid};
  });
  return processes;
}

}  // namespace ddpdiag
