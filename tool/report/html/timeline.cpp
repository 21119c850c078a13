#include <fmt/core.h>

#include <algorithm>
#include <set>
#include <span>
#include <tuple>

#include "analyzers/model/words.h"
#include "tool/report/escape.h"
#include "tool/report/html/groups.h"
#include "tool/report/html/sections.h"
#include "tool/report/phrases.h"

namespace ddpdiag::html {
namespace {

constexpr std::size_t most_groups = 3;
constexpr std::size_t most_lanes = 10;
constexpr std::uint64_t most_columns = 6;

// The positions around the divergence, where ranks are stuck, and the last one.
std::set<std::uint64_t> columns_of(const Group& group) {
  std::set<std::uint64_t> columns;
  const auto add = [&](std::uint64_t seq) {
    if (seq >= 1 && seq <= group.last && columns.size() < most_columns) columns.insert(seq);
  };
  const std::uint64_t stuck = group.first_pending.value_or(group.last);
  const std::uint64_t focus = group.divergence.value_or(stuck);
  for (const std::uint64_t seq : {focus, stuck, group.last, focus + 1}) add(seq);
  for (std::uint64_t back = 1; back < most_columns; ++back) add(focus - back);
  return columns;
}

std::string call_block(const End& end, const Call& call) {
  const std::string text = operation_text(call.op, end.communicator->size);
  const std::string_view kind = name_of(call.op.kind);
  return fmt::format(
      "<div class=\"call {0} {1}\" title=\"{0}\"><b>{1}{2}</b><small>{3}</small>"
      "<small>{4}</small></div>",
      state_of(call), kind, peer_suffix(end, call), text.substr(kind.size()),
      escape_markup(call_place(*end.trace, call)));
}

std::string cell(const End& end, std::uint64_t seq) {
  const Call* call = collective_at(end, seq);
  return call != nullptr ? call_block(end, *call) : missing_call_block(end, seq);
}

std::string open_transfer(const End& end) {
  const auto& transfers = end.communicator->transfers;
  const auto call = std::ranges::find_if(transfers, is_unfinished);
  return call == transfers.end() ? "" : call_block(end, *call);
}

// A row of cells, with a narrow one wherever positions are left out.
std::string row(const Group& group, const std::set<std::uint64_t>& columns, auto content) {
  std::string out;
  std::uint64_t previous = 0;
  for (const std::uint64_t seq : columns) {
    if (seq != previous + 1) out += "<td class=gap>&#8943;</td>";
    out += fmt::format("<td{}>{}</td>", seq == group.divergence ? " class=diverged" : "",
                       content(seq));
    previous = seq;
  }
  return out;
}

std::string group_table(const JobDiagnosis& job, const Group& group) {
  const std::set<std::uint64_t> columns = columns_of(group);
  std::map<std::string, RankSet> by_cells;
  bool transfers = false;
  for (const End& end : group.ends) {
    std::string cells = row(group, columns, [&](std::uint64_t seq) { return cell(end, seq); });
    if (const std::string transfer = open_transfer(end); !transfer.empty()) {
      cells += "<td>" + transfer + "</td>";
      transfers = true;
    }
    by_cells[cells].insert(end.rank);
  }
  std::vector<std::tuple<bool, Rank, std::string>> lanes;
  for (const auto& [cells, ranks] : by_cells) {
    const bool guilty = holds_culprit(job, ranks);
    lanes.emplace_back(!guilty, ranks.front(),
                       fmt::format("<tr{}><th>{}</th>{}</tr>\n", guilty ? " class=culprit" : "",
                                   ranks.text(), cells));
  }
  std::sort(lanes.begin(), lanes.end());

  const Communicator& communicator = *group.ends.front().communicator;
  std::string out = fmt::format(
      "<div class=scroll><table class=timeline><caption>{} ({}, {} seen)</caption>\n"
      "<tr class=axis><th></th>{}{}</tr>\n",
      escape_markup(name_of(communicator)), escape_markup(communicator.backend),
      counted(group.ends.size(), "rank"),
      row(group, columns,
          [&](std::uint64_t seq) {
            return fmt::format("{}#{}", seq == group.divergence ? "first divergence<br>" : "", seq);
          }),
      transfers ? "<td>open transfer</td>" : "");
  for (std::size_t i = 0; i < std::min(lanes.size(), most_lanes); ++i) out += get<2>(lanes[i]);
  out += "</table></div>\n";
  if (lanes.size() > most_lanes) {
    out +=
        fmt::format("<p class=note>And {}.</p>", counted(lanes.size() - most_lanes, "more lane"));
  }
  return out;
}

}  // namespace

std::string timeline(const JobDiagnosis& job) {
  const std::vector<Group> groups = groups_of(job);
  if (groups.empty()) return "";
  std::string out;
  for (const Group& group : std::span{groups}.first(std::min(groups.size(), most_groups))) {
    if (group.last > 0 || group.waits) out += group_table(job, group);
  }
  return out +
         "<p class=note>Striped calls were not seen to finish. Open a group for more of its "
         "calls.</p>\n" +
         group_histories(job, groups);
}

}  // namespace ddpdiag::html
