#include "tool/import/log/ras_text.h"

#include <fmt/core.h>

#include <utility>

#include "tool/import/log/nccl_processes.h"
#include "tool/import/scan.h"

namespace ddpdiag {
namespace {

constexpr std::size_t max_listed = 1 << 16;  // Communicators, and processes.

RasReport::ProcessId process_named(std::string_view text, std::string_view pid_marker) {
  return {std::string{up_to_any(after(text, " on node "), " ").substr(0, max_host)},
          leading_int(after(text, pid_marker))};
}

std::optional<std::int64_t> launched_count(std::string_view text) {
  if (holds(text, "not launched any operations")) return 0;
  const auto count = logged_number(after(text, "launched up to operation "));
  return count >= 0 ? count : std::nullopt;
}

// From the right, since the prefix is unknown.
std::vector<std::string_view> last_words(std::string_view text, std::size_t count) {
  std::vector<std::string_view> words;
  while (words.size() < count && !(text = trimmed(text)).empty()) {
    words.push_back(text.substr(text.find_last_of(" \t") + 1));
    text.remove_suffix(words.back().size());
  }
  return words;
}

}  // namespace

std::optional<RasReport> RasTextReader::read(std::string_view text) {
  const bool is_summary = text.ends_with("Job summary");
  const bool is_table = text.ends_with("Errors") && holds(text, "Comms") && holds(text, "Status");
  if (is_summary || is_table) {
    std::optional<RasReport> before;
    if (section_ != Section::summary || is_summary) before = std::exchange(*this, {}).finish();
    section_ = is_summary ? Section::summary : Section::table;
    started_ = is_table;
    return before;
  }
  constexpr int max_other_lines = 32;
  if (read_heading(text)) {
    started_ = true;
    other_lines_ = 0;
  } else if (section_ == Section::none || ++other_lines_ > max_other_lines) {
    section_ = Section::none;
  } else if (section_ == Section::summary) {
    read_summary_row(text);
  } else if (section_ == Section::table) {
    read_table_row(text);
  } else if (section_ == Section::communicator) {
    read_detail(text);
  } else if (holds(text, "Process ") && holds(text, " managing GPU")) {
    auto& processes = section_ == Section::dead ? report_.dead : report_.unresponsive;
    if (processes.size() < max_listed) processes.insert(process_named(text, "Process "));
    other_lines_ = 0;
  }
  return std::nullopt;
}

// The last column of the totals counts GPUs.
void RasTextReader::read_summary_row(std::string_view text) {
  started_ |= holds(text, "No communicator data collected");
  const std::vector<std::string_view> words = last_words(text, 3);
  const auto is_number = [](std::string_view word) {
    return word.find_first_not_of("0123456789") == npos;
  };
  if (words.size() == 3 && std::ranges::all_of(words, is_number))
    gpus_ = leading_rank(words[0]).value_or(0);
}

// Group, communicators, nodes, ranks per node, ranks per communicator, ranks, status, errors.
void RasTextReader::read_table_row(std::string_view text) {
  const std::vector<std::string_view> words = last_words(text, 8);
  if (words.size() < 8 || !leading_rank(words[2]) || !leading_rank(words[6])) return;
  const auto size = leading_rank(words[3]);
  if (!size) return;
  // A label may be joined to the first column.
  sizes_.emplace(leading_rank(words[7]).value_or(static_cast<int>(sizes_.size())), *size);
  flags_trouble_ |= words[0] != "OK" || words[1] == "INIT";
  if (words[0] == "OK" && words[1] == "ABORT")
    report_.communicators["aborted"] = {.statuses = {{"ABORT", *size}}, .is_placed = false};
  other_lines_ = 0;
}

// "#0-0 (27a079b828ff1a75) MISMATCH", or the sentence that heads a list of processes.
bool RasTextReader::read_heading(std::string_view text) {
  if (text.ends_with("(unreachable via the RAS network)")) {
    section_ = Section::dead;
    return flags_trouble_ = true;
  }
  if ((text.ends_with(" job process") || text.ends_with(" job processes")) &&
      holds(text, "Missing communicator data")) {
    section_ = Section::unresponsive;
    return flags_trouble_ = true;
  }
  flags_trouble_ |= text.ends_with("while gathering communicator data");
  const bool is_flagged =
      text.ends_with(") MISMATCH") || text.ends_with(") INCOMPLETE") || text.ends_with(") ERROR");
  const std::size_t hash = is_flagged ? text.rfind('#') : npos;
  if (hash == npos || !leading_rank(text.substr(hash + 1)) ||
      report_.communicators.size() == max_listed)
    return false;
  text.remove_prefix(hash + 1);
  current_ = fmt::format("0x{}", up_to_any(after(text, "("), ")").substr(0, max_host));
  const auto size = sizes_.find(leading_rank(text).value_or(-1));
  report_.communicators[current_].size = size == sizes_.end() ? 0 : size->second;
  section_ = Section::communicator;
  listed_ = {.is_missing = text.ends_with("INCOMPLETE")};
  kind_.reset();
  count_.reset();
  return true;
}

void RasTextReader::read_detail(std::string_view text) {
  RasCommunicator& communicator = report_.communicators[current_];
  if (holds(text, " operation counts")) {
    kind_ = nccl_kind(word_before(text, " operation counts"));
    listed_.status.clear();
    heads_[current_] = 0;
    return;
  }
  const int heads = leading_rank(word_before(text, " ranks have ")).value_or(1);
  if (const auto count = launched_count(text); count && kind_) {
    count_ = count;
    unnamed_[current_][*kind_][*count] += heads;
    heads_[current_] = std::min(heads_[current_] + heads, max_world_size);
  } else if (const std::string_view status = up_to_any(after(text, " status "), " ");
             !status.empty()) {
    listed_.status = status.substr(0, max_host);
    communicator.statuses[listed_.status] = heads;
  } else if (const std::string_view error = after(text, " reported "); !error.empty()) {
    listed_.error = error.substr(0, std::min(error.find(" -- "), max_host));
  }
  const auto group_rank = leading_rank(after(text, "Rank "));
  if (!group_rank || !holds(text, " -- ")) return;
  other_lines_ = 0;
  RasRank& rank = communicator.ranks[*group_rank];
  std::tie(rank.host, rank.pid) = process_named(text, "by process ");
  rank.device = leading_int(after(text, "-- GPU "));
  rank.is_missing |= listed_.is_missing;
  if (!listed_.error.empty()) rank.error = listed_.error;
  if (!listed_.status.empty()) rank.status = listed_.status;
  if (kind_ && count_) {
    rank.counts[*kind_] = *count_;
    --unnamed_[current_][*kind_][*count_];
  }
}

// False unless every rank's counts follow from the report.
bool RasTextReader::fill_in_unnamed(RasCommunicator& communicator, HeadCounts& unnamed) {
  auto& ranks = communicator.ranks;
  for (int group_rank = 0; group_rank < communicator.size; ++group_rank) ranks[group_rank];
  for (auto& [kind, head_counts] : unnamed) {
    std::erase_if(head_counts, [](const auto& heads) { return heads.second <= 0; });
    const OpKind operation = kind;
    const auto lacks = [&](const auto& rank) {
      return !rank.second.is_missing && rank.second.status != "NOCOMM" &&
             !rank.second.counts.contains(operation);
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

std::optional<RasReport> RasTextReader::finish() && {
  if (!started_) return std::nullopt;
  report_.world_size = gpus_;
  for (const auto& [group, size] : sizes_) report_.world_size = std::max(report_.world_size, size);
  for (auto& [name, communicator] : report_.communicators) {
    if (communicator.size == 0) communicator.size = heads_[name];  // The copy lacks the table.
    report_.world_size = std::max(report_.world_size, communicator.size);
  }
  // Ranks without a pid cannot be matched between communicators, so one of full size is placed.
  bool has_placed = false;
  for (auto& [name, communicator] : report_.communicators) {
    communicator.is_placed &= !has_placed && communicator.size > 0 &&
                              communicator.size == report_.world_size &&
                              fill_in_unnamed(communicator, unnamed_[name]);
    has_placed |= communicator.is_placed;
    // One more rank stands for those that are not named, so that the named ones compare with it.
    for (const auto& [kind, head_counts] : unnamed_[name]) {
      if (!communicator.is_placed && !head_counts.empty())
        communicator.ranks[max_world_size].counts[kind] = head_counts.rbegin()->first;
    }
  }
  report_.is_whole = !sizes_.empty() && (!flags_trouble_ || !report_.communicators.empty());
  return std::move(report_);
}

}  // namespace ddpdiag
