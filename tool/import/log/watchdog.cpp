#include "tool/import/log/watchdog.h"

#include <fmt/core.h>

#include <cctype>
#include <set>

#include "tool/import/recorder_trace.h"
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

// After "ast enqueued" or "ast completed", in "last enqueued NCCL work: 7" and its variants.
std::optional<std::int64_t> work_number(std::string_view text, std::string_view marker) {
  return leading_number(after(after(text, marker), ":"));
}

std::string lower_case(std::string text) {
  for (char& c : text) c = static_cast<char>(std::tolower(static_cast<unsigned char>(c)));
  return text;
}

}  // namespace

void WatchdogReader::read(const LogLine& line) {
  const std::string_view text = line.text;
  if (holds(text, "Stack trace of the failed collective:")) {
    latest_stack_ = line.rank;
    if (line.rank) stack_writers_[writer_of(line.prefix)] = *line.rank;
  } else if (holds(text, "[TC][rank=") && holds(text, "Operation timed out")) {
    if (line.rank)
      bare_timeouts_[std::string{up_to_any(after(text, "[name="), "]")}].insert(*line.rank);
  } else if (holds(text, "collective operation timeout: WorkNCCL(") ||
             holds(text, "ast enqueued")) {
    const std::string_view label = group_label(text);
    const std::string_view name = after(label, holds(label, "GUID ") ? "GUID " : "PG ");
    Progress seen{.group = std::string{up_to_any(name, "( ")},
                  .group_rank = leading_rank(after(text, "Rank ")).value_or(-1)};
    seen.is_world = holds(label, "default_pg") || seen.group == "0";
    labelled_ |= line.rank.has_value();
    // Without PyTorch's label, a line has only the rank within its group.
    const bool stands_in = !labelled_ && (seen.is_world || seen.group.empty());
    const Rank rank = line.rank.value_or(stands_in ? seen.group_rank : -1);
    if (rank >= 0 && seen.group_rank >= 0) read_report(rank, std::move(seen), text);
  } else if (latest_stack_ && holds(text, " from ")) {
    read_frame(text);
  }
}

void WatchdogReader::read_report(Rank rank, Progress seen, std::string_view text) {
  const bool is_timeout = holds(text, "WorkNCCL(");
  const auto enqueued = work_number(text, "ast enqueued");
  const auto completed = work_number(text, "ast completed");
  if (is_timeout ? !holds(text, "Timeout(ms)") : !enqueued || !completed) return;  // Cut short.
  for (const std::string_view marker : {"SeqNum=", "sequence id:", "at work:", "at NCCL work:"}) {
    if (const auto number = leading_number(after(text, marker))) seen.failed = *number;
  }
  // Older versions name the group only on the line after the timeout.
  std::vector<Progress>& groups = ranks_[rank];
  auto known = std::find_if(groups.begin(), groups.end(), [&](const Progress& other) {
    if (!other.group.empty() && !seen.group.empty()) return other.group == seen.group;
    return other.failed == seen.failed && other.group_rank == seen.group_rank;
  });
  if (known == groups.end()) {
    if (groups.size() == max_groups) return;
    known = groups.insert(groups.end(), seen);
  }
  if (known->group.empty()) known->group = seen.group;
  known->is_world |= seen.is_world;
  if (!is_timeout) {
    known->enqueued = enqueued.value_or(-1);
    known->completed = completed.value_or(-1);
  } else if (known->operation.empty()) {
    known->failed = seen.failed;
    known->operation = up_to_any(after(text, "OpType="), ",)");
    known->elements_in = leading_number(after(text, "NumelIn=")).value_or(-1);
    known->elements_out = leading_number(after(text, "NumelOut=")).value_or(-1);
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
      leading_number(text.substr(hash + 1)) != std::ssize(failed->site)) {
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
  if (is_transfer(call.op.kind)) {
    communicator.transfers.push_back(call);
    return;
  }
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

ImportedJob WatchdogReader::finish() && {
  // Older versions print a number that is local to the process, or none, so one label may stand for
  // several groups. Their calls must not be compared.
  std::set<std::pair<std::string, int>> places;
  std::set<std::string> ambiguous;
  for (const auto& [rank, groups] : ranks_) {
    for (const Progress& progress : groups) {
      const bool elsewhere =
          (progress.group.empty() || progress.is_world) && progress.group_rank != rank;
      if (!places.emplace(progress.group, progress.group_rank).second || elsewhere) {
        ambiguous.insert(progress.group);
      }
    }
  }
  ImportedJob job;
  std::map<std::string, RankSet> unplaced;
  for (const auto& [rank, groups] : ranks_) {
    ImportedRank& imported = job.ranks[rank];
    for (const Progress& progress : groups) {
      imported.timed_out |= progress.failed > 0;
      if (!ambiguous.contains(progress.group)) {
        add_communicator(imported.process.trace, progress);
      } else if (progress.failed > 0) {
        unplaced[fmt::format("{} #{}", lower_case(progress.operation), progress.failed)].insert(
            rank);
      }
    }
  }
  for (const auto& [call, ranks] : unplaced) {
    job.gaps.insert(fmt::format("The log has {} time out in {}, but does not say in which group.",
                                ranks.text(), call));
  }
  for (const auto& [group, ranks] : bare_timeouts_) {
    for (const Rank rank : ranks) job.ranks[rank].timed_out = true;
    job.gaps.insert(
        fmt::format("The log has {} time out in group {}, but does not say in which "
                    "call. The job's Flight Recorder dumps do.",
                    ranks.text(), group));
  }
  return job;
}

}  // namespace ddpdiag
