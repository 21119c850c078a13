#include "tool/collect/nccl/nccl_reader.h"

#include <fmt/core.h>

#include <algorithm>

#include "analyzers/job/job.h"
#include "analyzers/libraries/nccl.h"
#include "analyzers/libraries/service_threads.h"
#include "tool/collect/nccl/communicators.h"
#include "tool/collect/nccl/links.h"
#include "tool/collect/nccl/nccl_version.h"
#include "tool/collect/nccl/stack_search.h"
#include "tool/system/clock.h"

namespace ddpdiag {
namespace {

constexpr Seconds search_interval = 1;
// While the shim sees calls at least this often, NCCL's memory has little to add.
constexpr Seconds idle_worth_reading = 0.5;
// Recorded calls that prove a deadlock do so within this, and the debug information is never read.
constexpr Seconds head_start_of_recorders = 0.3;

// A variable that is local to its file has a mangled name.
constexpr std::pair<std::string_view, Address NcclVariables::*> variable_names[] = {
    {"ncclComms", &NcclVariables::comms},
    {"nNcclComms", &NcclVariables::comm_count},
    {"_ZL20bootstrapNetInitDone", &NcclVariables::is_started},
    {"netTransport", &NcclVariables::net_transport},
    {"ncclNetSocketDevs", &NcclVariables::socket_devices},
    {"_ZL17ncclNetSocketDevs", &NcclVariables::socket_devices},
    {"ncclIbMergedDevs", &NcclVariables::ib_devices}};

NcclVariables find_variables(SymbolFinder& finder, Target& target, const Mapping& binary) {
  std::vector<std::string_view> names;
  for (const auto& [name, member] : variable_names) names.push_back(name);
  const Symbols symbols =
      finder.find(target, binary, SymbolKind::variable, names).value_or(Symbols{});
  NcclVariables variables;
  for (const auto& [name, member] : variable_names) {
    if (const auto found = symbols.find(name); found != symbols.end())
      variables.*member = found->second;
  }
  return variables;
}

// Not its plugins, whose names start alike.
bool is_nccl(const Mapping& binary) { return binary.file_name().starts_with("libnccl.so"); }

bool has_nccl_thread(const Process& process) {
  return std::ranges::any_of(process.threads,
                             [](const Thread& thread) { return service_of(thread) == "NCCL"; });
}

// A fork copies the communicators, but not their threads.
bool is_inherited(const Process& process, Target& target, const NcclMemory& nccl, Address comm,
                  const NcclEnd& end) {
  if (!process.forked) return false;
  if (process.thread_count == 1 && end.state != CommunicatorState::creating) return true;
  if (target.parent() == nullptr) return false;
  const TargetMemory memory{*target.parent()};
  const auto parents = attempt([&] {
    return read_nccl_end({memory, nccl.layout, nccl.variables}, comm);
  });
  return parents && parents->name == end.name && parents->group_rank == end.group_rank;
}

void follow_native_stacks(Process& process, NcclState& state, NcclHistory& history, Seconds now) {
  const NcclCaller caller = find_nccl_caller(process);
  if (caller.function != history.function) history.function_since = now;
  history.function = caller.function;
  if (caller.thread == nullptr) return;
  state.inside = now - history.function_since;
  if (!process.idle) process.idle = state.inside;
}

void count_as_progress(Process& process, const NcclState& state, const NcclHistory& history,
                       Seconds now) {
  if (history.changed_at) {
    process.idle = std::min(now - *history.changed_at, process.idle.value_or(now));
  } else if (std::ranges::any_of(state.ends, &NcclEnd::has_graphs)) {
    if (process.trace.source == TraceSource::none)
      process.gaps.emplace_back("NCCL's memory does not count the calls of its CUDA graphs.");
  } else if (!process.idle) {
    process.idle = now - history.first_look.value_or(now);
  }
}

void add_unrecorded_work(Process& process, NcclState& state, Seconds idle) {
  state.unrecorded_idle = idle;
  process.idle = std::min(idle, process.idle.value_or(idle));
}

}  // namespace

// One look at one process.
class NcclReader::Look {
 public:
  Look(NcclReader& reader, const Process& process, Target& target, NcclHistory& history,
       bool is_close)
      : reader_{reader},
        process_{process},
        target_{target},
        history_{history},
        is_close_{is_close} {}

  // Nothing if the process has no NCCL.
  std::optional<NcclState> take() {
    if (is_due(history_.listed_at)) list_binaries();
    bool has_nccl = false;
    for (const Mapping& binary : history_.binaries) {
      const NcclVariables variables = find_variables(reader_.finder_, target_, binary);
      const bool has_table = variables.comms != 0 && variables.comm_count != 0;
      has_nccl |= has_table || is_nccl(binary);
      if (has_table) {
        read_library(binary, variables);
      } else if (is_nccl(binary)) {
        state_.obstacle = why_without_table(binary);
        if (has_nccl_thread(process_)) search_stacks(binary);
      }
    }
    if (!has_nccl) return std::nullopt;
    if (history_.first_look && seen_.size() != history_.ends.size()) history_.changed_at = now_;
    history_.first_look = history_.first_look.value_or(now_);
    history_.ends = std::move(seen_);
    if (!state_.ends.empty()) state_.obstacle.clear();
    motion_.held = state_.ends.size();
    motion_.may_have_graphs = std::ranges::any_of(state_.ends, &NcclEnd::has_graphs);
    if (state_.ends.empty() && has_nccl_thread(process_)) watch_opaque_communicators();
    return std::move(state_);
  }

  [[nodiscard]] const NcclMotion& motion() const { return motion_; }

 private:
  [[nodiscard]] bool is_due(const std::optional<Seconds>& last) const {
    return !last || now_ - *last >= search_interval;
  }

  std::string why_without_table(const Mapping& binary) {
    const std::string problem = target_.file_of(binary).problem;
    return problem.empty() ? fmt::format("{} is stripped, or older than NCCL 2.24", binary.path)
                           : fmt::format("{}: {}", binary.path, problem);
  }

  // A program of the user's may have NCCL linked into it.
  void list_binaries() {
    const std::string program = process_.python_version.empty() ? target_.executable() : "";
    history_.binaries = loaded_binaries(target_.mappings());
    std::erase_if(history_.binaries,
                  [&](const auto& one) { return !is_nccl(one) && one.path != program; });
    history_.listed_at = now_;
  }

  void search_stacks(const Mapping& binary) {
    if (!is_close_ && !is_due(history_.searched_at)) return;
    history_.on_stacks = communicators_on_stacks(process_, target_, binary);
    history_.searched_at = now_;
  }

  // NCCL's threads show that there is a communicator, even if no stack points to it.
  void watch_opaque_communicators() {
    motion_.moved = history_.opaque.add_look(history_.on_stacks, target_);
    motion_.held = std::max<std::size_t>(history_.opaque.count(), 1);
    motion_.may_have_graphs = true;
    if (motion_.moved > 0) history_.changed_at = now_;
  }

  void read_library(const Mapping& binary, const NcclVariables& variables) {
    if (attempt([&] { return memory_.load<int>(variables.is_started); }) == 0) return;
    const auto listed = attempt([&] { return listed_communicators(memory_, variables); });
    if (!listed) return;
    search_stacks(binary);
    if (listed->empty() && history_.on_stacks.empty()) return;
    const auto [entry, is_new] = reader_.layouts_.try_emplace(binary.identity + binary.path);
    std::optional<NcclLayout>& layout = entry->second;
    if (is_new) layout = read_nccl_layout(target_.file_of(binary).path);
    if (!layout) {
      state_.obstacle = fmt::format("{} is stripped of its debug information", binary.path);
      return;
    }
    const NcclMemory nccl{memory_, *layout, variables};
    for (const Address comm : *listed) add_end(nccl, comm, true);
    for (const Address comm : history_.on_stacks) {
      if (std::ranges::count(*listed, comm) == 0) add_end(nccl, comm, false);
    }
  }

  void add_end(const NcclMemory& nccl, Address comm, bool is_listed) {
    std::optional<NcclEnd> end = attempt([&] { return read_nccl_end(nccl, comm); });
    if (!end || is_inherited(process_, target_, nccl, comm, *end)) return;
    if (!is_listed && end->state != CommunicatorState::creating) {
      if (end->state == CommunicatorState::ready)
        state_.obstacle = "NCCL keeps no list of them, as with NCCL_RAS_ENABLE=0";
      return;
    }
    if (auto links = attempt([&] { return read_busy_links(nccl, comm); }))
      end->links = std::move(*links);
    const auto known = history_.ends.find(comm);
    const bool is_unchanged = known != history_.ends.end() && known->second.end == *end;
    if (!is_unchanged && history_.first_look) history_.changed_at = now_;
    motion_.moved += !is_unchanged && known != history_.ends.end();
    const Seconds since = is_unchanged ? known->second.since : now_;
    seen_[comm] = {*end, since};
    end->still = now_ - since;
    // NCCL copies these once a second, so a change may be of calls that were seen long ago.
    end->kernels = attempt([&] { return read_kernel_progress(nccl, comm); });
    attempt([&] {
      if (is_close_) add_idle_senders(nccl, comm, *end);
      return true;
    });
    state_.ends.push_back(std::move(*end));
  }

  NcclReader& reader_;
  const Process& process_;
  Target& target_;
  NcclHistory& history_;
  bool is_close_;
  Seconds now_ = monotonic_now();
  TargetMemory memory_{target_};
  NcclState state_;
  NcclMotion motion_;
  std::map<Address, NcclHistory::ProbeResult> seen_;
};

void NcclReader::add_version(Process& process, Target& target) {
  const std::vector<Mapping> binaries = loaded_binaries(target.mappings());
  const auto nccl = std::ranges::find_if(binaries, is_nccl);
  if (nccl == binaries.end()) return;
  const auto [entry, is_new] = versions_.try_emplace(nccl->identity + nccl->path);
  if (is_new) entry->second = read_nccl_version(target.file_of(*nccl).path);
  process.nccl_version = entry->second;
}

void NcclReader::read(Process& process, Target& target, NcclHistory& history, bool is_close_look) {
  if (is_close_look && process.nccl_version.empty()) add_version(process, target);
  const bool has_shim = process.trace.source == TraceSource::shim;
  const Seconds now = monotonic_now();
  history.first_seen = history.first_seen.value_or(now);
  if (target.is_live() && has_history(process.trace) &&
      now - *history.first_seen < head_start_of_recorders)
    return;
  if (has_shim && !is_close_look && process.idle < idle_worth_reading &&
      now - history.read_at.value_or(*history.first_seen) < search_interval)
    return;
  history.read_at = now;
  Look look{*this, process, target, history, is_close_look};
  process.nccl = look.take();
  if (!process.nccl) return;
  NcclState& state = *process.nccl;
  if (has_shim) {
    if (const auto seen_at = history.unrecorded.add_look(process.trace, look.motion(), now))
      add_unrecorded_work(process, state, monotonic_now() - *seen_at);
    return;
  }
  if (!state.ends.empty() || history.changed_at)
    count_as_progress(process, state, history, monotonic_now());
  if (!state.obstacle.empty() && is_close_look)
    follow_native_stacks(process, state, history, monotonic_now());
}

}  // namespace ddpdiag
