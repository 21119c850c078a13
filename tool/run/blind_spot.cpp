#include "tool/run/blind_spot.h"

#include <fmt/core.h>
#include <unistd.h>

#include <algorithm>
#include <cstring>
#include <filesystem>

#include "analyzers/model/words.h"
#include "inject/shared/environment.h"
#include "inject/shared/ring_format.h"
#include "tool/collect/proc/invocation.h"
#include "tool/collect/proc/proc_file.h"
#include "tool/collect/proc/task_stat.h"
#include "tool/run/shim_path.h"
#include "tool/system/clock.h"

namespace ddpdiag {
namespace {

constexpr Seconds longest_search_pause = 10;
constexpr Seconds longest_start_of_pytorch = 60;

// The first name in the folder that holds `part`, or "".
std::string find_entry(const std::string& folder, std::string_view part) {
  std::error_code error;
  for (std::filesystem::directory_iterator entry{folder, error}, end; !error && entry != end;
       entry.increment(error)) {
    std::string name = entry->path().filename();
    if (name.find(part) != std::string::npos) return name;
  }
  return "";
}

// Only a process group starts threads with these names.
bool has_process_group(int pid) {
  return std::ranges::any_of(numbered_entries(proc_path(pid, "task")), [&](int tid) {
    const std::string name = read_task_file(pid, tid, "comm");
    return name.starts_with("pt_gloo") || name.starts_with("gloo_tcp_loop") ||
           name.starts_with("pt_nccl");
  });
}

// Its import alone can outlast a short stall time.
bool may_be_starting_pytorch(const std::vector<int>& pids) {
  const auto works = [](int pid) {
    const auto stat = read_process_stat(pid);
    return stat && (stat->state == RunState::running || stat->state == RunState::disk_sleep);
  };
  const auto has_pytorch = [](int pid) {
    return holds(read_or_empty(proc_path(pid, "maps")), "/libtorch");
  };
  return std::ranges::any_of(pids, works) && std::ranges::any_of(pids, has_pytorch);
}

bool has_ring(int pid, const std::string& folder) {
  return access(fmt::format("{}/{}{}", folder, inner_id(pid, pid), ring::suffix).c_str(), F_OK) ==
         0;
}

std::string why_unrecorded(int pid, const std::string& folder) {
  const std::string status = read_or_empty(proc_path(pid, "status"));
  const auto users = tokens(value_after(status, "Uid:"));  // Real, effective, and two more.
  if (users.size() > 1 && leading_number<uid_t>(users[1]) != geteuid())
    return fmt::format("it runs as user {}, and the folder for its ring is private to user {}",
                       users[1], geteuid());
  const std::string maps = read_or_empty(proc_path(pid, "maps"));
  if (maps.empty()) return "it has made no ring, and may not be read to see why";
  if (!holds(maps, shim_name)) return "it was started without ddpdiag's LD_PRELOAD";
  if (holds(maps, fmt::format("{} (deleted)", ring::suffix))) return "its ring file was deleted";
  const std::string own_folder = variable(read_environment(pid), ring_folder_variable);
  if (own_folder.empty()) return fmt::format("it was started without {}", ring_folder_variable);
  if (own_folder != folder)
    return fmt::format("it records into {}, as under a second `ddpdiag run` inside this one",
                       own_folder);
  if (access(proc_path(pid, "root" + folder).c_str(), F_OK) != 0)
    return fmt::format("it has other mounts, without the ring folder {}", folder);
  return "the shim does not know the symbols of its PyTorch (see `ddpdiag doctor`)";
}

}  // namespace

std::optional<std::string> BlindSpotFinder::find_failed_ring() {
  const std::string name = has_told_ ? "" : find_entry(ring_folder_, ring::failure_infix);
  if (name.empty()) return std::nullopt;
  has_told_ = true;
  return fmt::format(
      "process {} is not recorded, because its ring could not be made in {} ({}): set "
      "DDPDIAG_TMPDIR to a folder with room.",
      leading_number(name), std::filesystem::path{ring_folder_}.parent_path().string(),
      std::strerror(leading_number(name.substr(name.rfind('-') + 1))));
}

std::optional<std::string> BlindSpotFinder::find_unrecorded_process() {
  const std::vector<int> pids = processes_();
  // A ring is made before its process's threads are, so only the second look for it is proof.
  const auto pid = std::ranges::find_if(pids, [&](int one) {
    return !has_ring(one, ring_folder_) && has_process_group(one) && !has_ring(one, ring_folder_);
  });
  if (pid == pids.end()) return std::nullopt;
  if (auto sentence = find_failed_ring()) return sentence;
  const std::string why = why_unrecorded(*pid, ring_folder_);
  if (!has_process_group(*pid)) return std::nullopt;  // It ended while it was being read.
  has_told_ = true;
  return fmt::format(
      "process {0} uses torch.distributed but is not watched here, because {1}; if it hangs, try "
      "`ddpdiag attach {0}`.",
      *pid, why);
}

std::optional<std::string> BlindSpotFinder::find_no_rank(Seconds stall) {
  const Seconds now = monotonic_now();
  if (!started_at_) started_at_ = now;
  const Seconds waited = now - *started_at_;
  if (has_told_ || has_looked_for_ranks_ || waited < stall) return std::nullopt;
  const std::vector<int> pids = processes_();
  if (pids.empty() || (waited < longest_start_of_pytorch && may_be_starting_pytorch(pids)))
    return std::nullopt;
  has_looked_for_ranks_ = true;
  if (!find_entry(ring_folder_, ring::suffix).empty()) return std::nullopt;
  const auto start_of = [](int pid) {
    const auto stat = read_process_stat(pid);
    return std::pair{stat ? stat->start_ticks : UINT64_MAX, pid};
  };
  return fmt::format(
      "no rank was seen in {}: nothing has used torch.distributed or NCCL yet, so a hang would go "
      "unreported. `ddpdiag attach {}` shows where the processes are.",
      duration_text(waited), std::ranges::min(pids, {}, start_of));
}

std::optional<std::string> BlindSpotFinder::tick(bool has_seen_call) {
  const Seconds now = monotonic_now();
  if (has_told_ || now < next_search_at_) return std::nullopt;
  pause_ = std::min(1.1 * pause_, longest_search_pause);
  next_search_at_ = now + pause_;
  if (auto sentence = find_failed_ring()) return sentence;
  return has_seen_call ? std::nullopt : find_unrecorded_process();
}

}  // namespace ddpdiag
