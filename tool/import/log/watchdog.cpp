#include "tool/import/log/watchdog.h"

#include <fmt/core.h>

#include <cctype>
#include <set>

#include "tool/flight_recorder/recorder_trace.h"
#include "tool/import/log/statements.h"
#include "tool/import/scan.h"

namespace ddpdiag {
namespace {

constexpr std::size_t max_groups = 64;  // Of one rank.
constexpr std::int64_t max_pending = 64;
constexpr std::string_view unnamed = "(not named)";

// "[PG ID 0 PG GUID 0(default_pg) Rank 1]", "[PG 3 Rank 1]", "[Rank 1]": the part before the rank.
std::string_view group_label(std::string_view text) {
  const std::size_t rank = text.find("Rank ");
  const std::size_t open = text.rfind('[', rank);
  return rank == npos || open == npos ? "" : text.substr(open + 1, rank - open - 1);
}

// A value that nothing ends may have been cut short.
std::string_view field_of(std::string_view text, std::string_view name) {
  const std::string_view rest = after(text, name);
  const std::size_t end = rest.find_first_of(",)");
  return end < max_host ? trimmed(rest.substr(0, end)) : "";
}

// After "ast enqueued" or "ast completed", in "last enqueued NCCL work: 7" and its variants.
std::optional<std::int64_t> work_number(std::string_view text, std::string_view marker) {
  return logged_number(after(after(text, marker), ":"));
}

std::string lower_case(std::string text) {
  for (char& c : text) c = static_cast<char>(std::tolower(static_cast<unsigned char>(c)));
  return text;
}

}  // namespace

bool WatchdogReader::read(const LogLine& line) {
  const std::string_view text = line.text;
  if (holds(text, "Stack trace of the failed collective:")) {
    latest_stack_ = line.rank;
    if (line.rank && stack_writers_.size() < max_world_size)
      stack_writers_[writer_of(line.prefix)] = *line.rank;
  } else if (holds(text, "[TC][rank=") && holds(text, "Operation timed out")) {
    const std::string group{up_to_any(after(text, "[name="), "]").substr(0, max_host)};
    const auto rank =
        line.rank || group != "0" ? line.rank : leading_rank(after(text, "[TC][rank="));
    if (rank) bare_timeouts_[*rank] = group;
  } else if (holds(text, "collective operation timeout: WorkNCCL(") ||
             holds(text, "ast enqueued")) {
    const std::string_view label = group_label(text);
    const std::string_view name = after(label, holds(label, "GUID ") ? "GUID " : "PG ");
    Progress seen{.group = std::string{up_to_any(name, "( ")},
                  .description = std::string{up_to_any(after(name, "("), ")").substr(0, max_host)},
                  .group_rank = leading_rank(after(text, "Rank ")).value_or(-1)};
    seen.is_world = holds(label, "default_pg") || seen.group == "0";
    labelled_ |= line.rank.has_value();
    // Without PyTorch's label, a line has only the rank within its group.
    const bool stands_in = !labelled_ && (seen.is_world || seen.group.empty());
    const Rank rank = line.rank.value_or(stands_in ? seen.group_rank : -1);
    if (seen.group_rank >= 0) read_report(rank, std::move(seen), text);
  } else {
    if (latest_stack_ && holds(text, "#") && holds(text, " from ")) read_frame(text);
    return false;
  }
  return true;
}

std::map<Rank, std::size_t> WatchdogReader::digests() const {
  std::map<Rank, std::size_t> digests;
  for (const auto& [rank, groups] : ranks_) {
    for (const Progress& progress : groups) {
      if (rank >= 0) digests[rank] += std::max(progress.failed, progress.enqueued);
    }
  }
  for (const auto& [rank, group] : bare_timeouts_) digests[rank] += group.size();
  return digests;
}

void WatchdogReader::absorb(WatchdogReader other) {
  ranks_.merge(other.ranks_);
  bare_timeouts_.merge(other.bare_timeouts_);
  labelled_ |= other.labelled_;
}

void WatchdogReader::read_report(Rank rank, Progress seen, std::string_view text) {
  const bool is_timeout = holds(text, "WorkNCCL(");
  const auto enqueued = work_number(text, "ast enqueued");
  const auto completed = work_number(text, "ast completed");
  for (const std::string_view marker : {"sequence id:", "at work:", "at NCCL work:"}) {
    if (const auto number = logged_number(after(text, marker))) seen.failed = *number;
  }
  if (is_timeout) seen.failed = logged_number(field_of(text, "SeqNum=")).value_or(0);
  if (is_timeout ? seen.failed <= 0 : !enqueued || !completed) return;  // Cut short.
  // Older versions name the group only on the line after the timeout.
  std::vector<Progress>& groups = ranks_[rank];
  auto known = std::find_if(groups.begin(), groups.end(), [&](const Progress& other) {
    if (!other.group.empty() && !seen.group.empty())
      return other.group == seen.group && other.group_rank == seen.group_rank;
    return other.failed == seen.failed && other.group_rank == seen.group_rank;
  });
  if (known == groups.end()) {
    if (groups.size() == max_groups) return;
    known = groups.insert(groups.end(), seen);
  }
  if (known->group.empty()) known->group = seen.group;
  if (known->description.empty()) known->description = seen.description;
  known->is_world |= seen.is_world;
  if (!is_timeout) {
    if (known->failed == 0) known->failed = seen.failed;
    known->enqueued = enqueued.value_or(-1);
    known->completed = completed.value_or(-1);
  } else if (known->operation.empty()) {
    known->failed = seen.failed;
    known->operation = field_of(text, "OpType=");
    known->elements_in = logged_number(field_of(text, "NumelIn=")).value_or(-1);
    known->elements_out = logged_number(field_of(text, "NumelOut=")).value_or(-1);
  }
}

// "#2 <module> from /src/train.py:8".
void WatchdogReader::read_frame(std::string_view text) {
  const std::size_t hash = text.rfind('#', text.find(" from "));
  const std::size_t colon = text.rfind(':');
  if (hash == npos || colon == npos || colon < text.find(" from ") || !latest_stack_) return;
  const auto writer = stack_writers_.find(writer_of(text.substr(0, hash)));
  const auto groups = ranks_.find(writer != stack_writers_.end() ? writer->second : *latest_stack_);
  if (groups == ranks_.end()) return;
  const auto failed = std::find_if(groups->second.rbegin(), groups->second.rend(),
                                   [](const Progress& group) { return group.failed > 0; });
  if (failed == groups->second.rend() ||
      logged_number(text.substr(hash + 1)) != std::ssize(failed->site) ||
      failed->site.size() == max_frames) {
    return;
  }
  failed->site.push_back({.file = std::string{after(text.substr(0, colon), " from ")},
                          .line = leading_int(text.substr(colon + 1)),
                          .function = std::string{word_before(text, " from ")}});
}

void WatchdogReader::add_communicator(Trace& trace, const Progress& progress) {
  Call call{.order = trace.communicators.size() * max_pending + 1};
  if (!progress.site.empty()) {
    call.site = static_cast<SiteId>(trace.sites.size());
    trace.sites.push_back(progress.site);
  }
  call.op = recorded_operation({.profiling_name = "nccl:" + lower_case(progress.operation),
                                .input_counts = {progress.elements_in},
                                .output_counts = {progress.elements_out}},
                               progress.site);
  trace.source = TraceSource::log;
  Communicator& communicator = trace.communicators.emplace_back(
      Communicator{.name = std::string{progress.group.empty() ? unnamed : progress.group},
                   .backend = "nccl",
                   .is_world = progress.is_world,
                   .group_rank = progress.group_rank});
  communicator.description = progress.description;
  const std::int64_t first =
      progress.failed > 0 ? progress.failed : std::max<std::int64_t>(progress.completed, 0) + 1;
  const std::int64_t last =
      std::min(std::max(progress.enqueued, progress.failed), first + max_pending - 1);
  communicator.collective_count = std::max<std::int64_t>(last, 0);
  // Of the calls behind the first unfinished one, only the number is known.
  for (std::int64_t seq = first; seq <= last; ++seq) {
    call.seq = seq;
    communicator.collectives.push_back(call);
    call = {.order = call.order + 1};
  }
}

// A copy may lack a rank's second line, which names the group, or the end of its first.
void WatchdogReader::complete_from_peers() {
  std::map<std::int64_t, std::set<std::string>> groups;  // By the call that timed out.
  std::map<std::int64_t, std::set<std::string>> operations;
  std::set<std::string> all_groups;
  std::map<std::string, std::string> descriptions;
  for (const auto& [rank, own] : ranks_) {
    for (const Progress& progress : own) {
      if (!progress.operation.empty()) operations[progress.failed].insert(progress.operation);
      if (progress.group.empty()) continue;
      groups[progress.failed].insert(progress.group);
      all_groups.insert(progress.group);
      descriptions.emplace(progress.group, progress.description);
    }
  }
  for (auto& [rank, own] : ranks_) {
    for (Progress& progress : own) {
      if (progress.failed == 0) continue;
      const auto& named = groups[progress.failed].empty() ? all_groups : groups[progress.failed];
      if (progress.group.empty() && named.size() == 1 && own.size() == 1) {
        progress.group = *named.begin();
        progress.description = descriptions[progress.group];
        progress.is_world = progress.group == "0";
      }
      if (progress.operation.empty() && operations[progress.failed].size() == 1)
        progress.operation = *operations[progress.failed].begin();
    }
  }
}

// Older versions print a number that is local to the process, or none, so one label may stand for
// several groups. Their calls must not be compared.
std::set<std::string> WatchdogReader::ambiguous_groups() const {
  std::set<std::pair<std::string, int>> places;
  std::set<std::string> ambiguous;
  for (const auto& [rank, groups] : ranks_) {
    for (const Progress& progress : groups) {
      if (rank < 0) continue;
      const bool elsewhere =
          (progress.group.empty() || progress.is_world) && progress.group_rank != rank;
      if (!places.emplace(progress.group, progress.group_rank).second || elsewhere)
        ambiguous.insert(progress.group);
    }
  }
  return ambiguous;
}

Statement WatchdogReader::statement_of(Rank rank, const Progress& progress) {
  const Operation op = recorded_operation(
      {.profiling_name = "nccl:" + lower_case(progress.operation)}, progress.site);
  const std::string name = op.kind == OpKind::unknown ? "call" : std::string{name_of(op.kind)};
  std::string call = progress.operation == "COALESCED" ? "a batch of calls"
                     : progress.is_comparable() ? fmt::format("{} #{}", name, progress.failed)
                                                : fmt::format("a transfer ({})", name);
  Communicator group{.name = progress.group, .is_world = progress.is_world};
  group.description = progress.description;
  if (!progress.group.empty()) call += " of " + name_of(group);
  return {.kind = StatementKind::timeout,
          .text = std::move(call),
          .rank = rank,
          .stack = progress.site,
          .group_rank = progress.is_comparable() ? progress.group_rank : -1};
}

ImportedJob WatchdogReader::finish() && {
  // The lines of a labelled rank are repeated without the label when it aborts.
  if (labelled_) ranks_.erase(-1);
  complete_from_peers();
  const std::set<std::string> ambiguous = ambiguous_groups();
  std::set<std::string> left_out = ambiguous;
  for (const auto& [rank, groups] : ranks_) {
    for (const Progress& progress : groups) {
      if (!progress.is_comparable()) left_out.insert(progress.group);
    }
  }
  ImportedJob job;
  for (const auto& [rank, groups] : ranks_) {
    for (const Progress& progress : groups) {
      const bool is_placed = rank >= 0 && (labelled_ || !ambiguous.contains(progress.group));
      if (progress.failed > 0)
        job.statements.push_back(statement_of(is_placed ? rank : -1, progress));
      if (!is_placed) continue;
      ImportedRank& imported = job.ranks[rank];
      imported.timed_out |= progress.failed > 0;
      if (!left_out.contains(progress.group)) add_communicator(imported.process.trace, progress);
      // The output of an all-gather has one part for each member.
      const auto [part, whole] = std::minmax(progress.elements_in, progress.elements_out);
      if ((progress.is_world || (progress.group.empty() && progress.group_rank == rank)) &&
          progress.operation.ends_with("_BASE") && !holds(progress.operation, "TOALL") &&
          part > 0 && whole % part == 0 && whole / part > rank && whole / part <= max_world_size)
        job.world_size = static_cast<int>(whole / part);
    }
  }
  if (!ambiguous.empty())
    job.gaps.insert(
        "The log does not say in which groups the calls timed out, so they are not compared.");
  for (const auto& [rank, group] : bare_timeouts_) {
    job.ranks[rank].timed_out = true;
    job.statements.push_back({.kind = StatementKind::timeout,
                              .text = "a call of group " + group,
                              .rank = rank,
                              .group_rank = group == "0" ? rank : -1});
    job.gaps.insert(
        "The log does not say which call timed out. The job's Flight Recorder dumps do.");
  }
  if (!job.ranks.empty() && job.ranks.rbegin()->first >= job.world_size) job.world_size = 0;
  return job;
}

}  // namespace ddpdiag
