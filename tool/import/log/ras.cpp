#include "tool/import/log/ras.h"

#include <fmt/core.h>

#include "tool/import/scan.h"

namespace ddpdiag {
namespace {

constexpr std::int64_t max_extra_calls = 16;

// ncclras counts calls by operation. Those that every rank made come first, in an unknown order;
// the rest of each rank's cannot have finished.
Communicator end_of(const RasRank& rank, const std::map<OpKind, std::int64_t>& common) {
  Communicator end{.backend = "nccl",
                   .state = rank.creating ? CommunicatorState::creating : CommunicatorState::ready};
  std::int64_t extra = 0;
  OpKind extra_kind = OpKind::unknown;
  for (const auto& [kind, count] : rank.counts) {
    end.collective_count += common.at(kind);
    if (count == common.at(kind)) continue;
    extra_kind = extra == 0 ? kind : OpKind::unknown;
    extra += count - common.at(kind);
  }
  for (std::int64_t i = 0; i < std::min(extra, max_extra_calls); ++i) {
    const std::uint64_t seq = ++end.collective_count;
    end.collectives.push_back({.seq = seq, .op = {.kind = extra_kind}});
  }
  return end;
}

void add_end(NcclProcess& process, const RasRank& rank, Communicator end) {
  process.host = rank.host;
  process.pid = rank.pid;
  process.silent |= rank.silent;
  process.dead |= rank.dead;
  if (!rank.error.empty()) process.error = {.function = "NCCL", .message = rank.error};
  std::uint64_t order = process.communicators.size() * max_extra_calls;
  for (Call& call : end.collectives.edit()) call.order = ++order;
  process.communicators.push_back(std::move(end));
}

ImportedJob job_of(const std::map<std::string, RasCommunicator>& communicators) {
  std::vector<NcclProcess> processes;
  std::map<std::pair<std::string, int>, std::size_t> by_pid;
  for (const auto& [name, communicator] : communicators) {
    std::map<OpKind, std::int64_t> common;
    for (const auto& [group_rank, rank] : communicator.ranks) {
      for (const auto& [kind, count] : rank.counts) {
        std::int64_t& least = common.try_emplace(kind, count).first->second;
        least = std::min(least, count);
      }
    }
    for (const auto& [group_rank, rank] : communicator.ranks) {
      if (group_rank >= communicator.size) continue;
      std::size_t index = processes.size();
      if (rank.pid > 0) index = by_pid.try_emplace({rank.host, rank.pid}, index).first->second;
      if (index == processes.size()) processes.emplace_back();
      Communicator end = end_of(rank, common);
      end.name = name;
      end.size = communicator.size;
      end.group_rank = group_rank;
      add_end(processes[index], rank, std::move(end));
    }
  }
  std::vector<ImportedJob> jobs = jobs_of_nccl_processes(std::move(processes));
  ImportedJob job;
  if (jobs.size() == 1) job = std::move(jobs.front());
  if (jobs.size() > 1) {
    job.gaps.insert(
        "No communicator in the ncclras report spans the job, so ranks cannot be told.");
  }
  job.gaps.insert(
      "ncclras shows one moment, and counts the calls that were made, not which "
      "finished. If the job was still moving, a rank may only seem to be behind.");
  return job;
}

std::pair<std::string, int> process_named(std::string_view text, std::string_view pid_marker) {
  return {std::string{up_to_any(after(text, " on node "), " ")},
          leading_int(after(text, pid_marker))};
}

std::optional<std::int64_t> launched_count(std::string_view text) {
  if (holds(text, "not launched any operations")) return 0;
  const auto count = leading_number(after(text, "launched up to operation "));
  return count >= 0 ? count : std::nullopt;
}

}  // namespace

void RasTextReader::read(std::string_view text) {
  if (holds(text, "Group") && holds(text, "Comms") && holds(text, "Status") &&
      holds(text, "Errors")) {
    *this = {};
    started_ = true;
  } else if (!started_) {
    return;
  } else if (text.ends_with(") MISMATCH") || text.ends_with(") INCOMPLETE") ||
             text.ends_with(") ERROR")) {
    read_heading(text);
  } else if (text.ends_with("DEAD")) {
    lists_dead_ = true;
  } else if (lists_dead_ && holds(text, "Process ") && holds(text, " managing GPU")) {
    dead_.insert(process_named(text, "Process "));
  } else if (!current_.empty()) {
    read_detail(communicators_[current_], text);
  } else {
    read_table_row(text);
  }
}

// Group, communicators, nodes, ranks per node, ranks per communicator, ranks, status, errors.
void RasTextReader::read_table_row(std::string_view text) {
  std::vector<std::string_view> words;  // From the right, since the prefix is unknown.
  while (words.size() < 8 && !(text = trimmed(text)).empty()) {
    words.push_back(text.substr(text.find_last_of(" \t") + 1));
    text.remove_suffix(words.back().size());
  }
  if (words.size() < 8 || !leading_rank(words[2]) || !leading_rank(words[6])) return;
  const auto group = leading_rank(words[7]);
  const auto size = leading_rank(words[3]);
  if (group && size) sizes_.emplace(*group, *size);
}

// "#0-0 (27a079b828ff1a75) MISMATCH".
void RasTextReader::read_heading(std::string_view text) {
  const std::size_t hash = text.rfind('#');
  if (hash == npos) return;
  text.remove_prefix(hash + 1);
  current_ = fmt::format("0x{}", up_to_any(after(text, "("), ")"));
  const auto size = sizes_.find(leading_rank(text).value_or(-1));
  Listed& listed = communicators_[current_];
  listed.communicator.size = size == sizes_.end() ? 0 : size->second;
  lists_missing_ = text.ends_with("INCOMPLETE");
  lists_dead_ = false;
  kind_.reset();
  count_.reset();
  error_.clear();
}

void RasTextReader::read_detail(Listed& listed, std::string_view text) {
  if (holds(text, " operation counts")) {
    kind_ = nccl_kind(word_before(text, " operation counts"));
    return;
  }
  const auto count = launched_count(text);
  if (count) count_ = count;
  if (holds(text, " reported ")) {
    const std::string_view error = after(text, " reported ");
    error_ = error.substr(0, error.find(" -- "));
  }
  if (holds(text, " ranks have ") && kind_ && count) {
    listed.unnamed[*kind_][*count] = leading_number(word_before(text, " ranks have ")).value_or(0);
  }
  const auto group_rank = leading_rank(after(text, "Rank "));
  if (!group_rank || !holds(text, " -- ")) return;
  RasRank& rank = listed.communicator.ranks[*group_rank];
  std::tie(rank.host, rank.pid) = process_named(text, "by process ");
  rank.silent |= lists_missing_;
  rank.dead = dead_.contains({rank.host, rank.pid});
  if (!error_.empty()) rank.error = error_;
  if (kind_ && count_) {
    rank.counts[*kind_] = *count_;
    --listed.unnamed[*kind_][*count_];
  }
}

// False unless every rank's counts follow from the report.
bool RasTextReader::fill_in_unnamed(Listed& listed) {
  auto& [size, ranks] = listed.communicator;
  for (int group_rank = 0; group_rank < size; ++group_rank) ranks[group_rank];
  for (auto& [kind, head_counts] : listed.unnamed) {
    std::erase_if(head_counts, [](const auto& heads) { return heads.second <= 0; });
    const OpKind operation = kind;
    const auto lacks = [&](const auto& rank) {
      return !rank.second.silent && !rank.second.counts.contains(operation);
    };
    const auto lacking = std::count_if(ranks.begin(), ranks.end(), lacks);
    if (lacking == 0) continue;
    if (head_counts.size() != 1 || head_counts.begin()->second != lacking) return false;
    for (auto& rank : ranks) {
      if (lacks(rank)) rank.second.counts[kind] = head_counts.begin()->first;
    }
  }
  return true;
}

std::optional<ImportedJob> RasTextReader::finish() && {
  if (!started_) return std::nullopt;
  int world_size = 0;
  for (const auto& [group, size] : sizes_) world_size = std::max(world_size, size);
  // Ranks without a pid cannot be matched between communicators, so one of full size is used.
  std::map<std::string, RasCommunicator> usable;
  std::set<std::string> gaps;
  for (auto& [name, listed] : communicators_) {
    if (usable.empty() && listed.communicator.size == world_size && fill_in_unnamed(listed)) {
      usable[name] = std::move(listed.communicator);
    } else {
      gaps.insert(
          fmt::format("ncclras flags communicator {}, but its text does not place every "
                      "rank of it. `ncclras -f json` does.",
                      name));
    }
  }
  if (communicators_.empty()) gaps.insert("ncclras flags no communicator.");
  ImportedJob job = job_of(usable);
  job.gaps.merge(gaps);
  return job;
}

std::optional<ImportedJob> read_ras_json(const Tree& tree, Value root) {
  if (tree.field(root, "nccl_version").kind != Value::Kind::string ||
      !tree.field(root, "communicators").is_container()) {
    return std::nullopt;
  }
  const auto number = [&](Value dict, std::string_view name) {
    return static_cast<int>(std::clamp<std::int64_t>(tree.field(dict, name).integer(), 0, 1 << 30));
  };
  constexpr int in_progress = 7;  // ncclInProgress
  std::map<std::string, RasCommunicator> communicators;
  for (const Value listed : tree.items(tree.field(root, "communicators"))) {
    RasCommunicator& communicator = communicators[std::string{tree.field(listed, "hash").text()}];
    communicator.size = std::min(number(listed, "size"), max_world_size);
    for (const std::string_view list : {"ranks", "missing_ranks"}) {
      for (const Value item : tree.items(tree.field(listed, list))) {
        const Value status = tree.field(item, "status");
        RasRank& rank = communicator.ranks[number(item, "rank")];
        rank = {.host = std::string{tree.field(item, "host").text()},
                .pid = number(item, "pid"),
                .creating = number(status, "init_state") == in_progress,
                .silent = list == "missing_ranks",
                .dead = number(status, "considered_dead") != 0};
        if (const int code = number(status, "async_error"); code != 0 && code != in_progress) {
          rank.error = fmt::format("asynchronous error {}", code);
        }
        tree.for_each_field(tree.field(item, "collective_counts"), [&](auto name, Value count) {
          rank.counts[nccl_kind(name)] = std::clamp<std::int64_t>(count.integer(), 0, 1LL << 48);
        });
      }
    }
  }
  return job_of(communicators);
}

}  // namespace ddpdiag
