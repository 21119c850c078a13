// Each group's calls, a row for each and a column for each set of ranks that made the same.
#include <fmt/core.h>

#include <algorithm>
#include <map>
#include <set>
#include <span>
#include <unordered_map>

#include "analyzers/model/words.h"
#include "tool/report/escape.h"
#include "tool/report/html/groups.h"
#include "tool/report/html/sections.h"
#include "tool/report/phrases.h"

namespace ddpdiag::html {
namespace {

// These keep the page within a few megabytes.
constexpr std::size_t most_histories = 4096;
constexpr std::size_t most_history_lanes = 8;
constexpr std::size_t rows_in_all = 4096;
constexpr std::size_t most_rows = 256;
constexpr std::size_t fewest_rows = 4;
constexpr std::size_t groups_in_view = 8;

// Numbers the cells that look different, so that those of a thousand like ranks are written once.
class HistoryCells {
 public:
  using Id = std::size_t;

  Id of(const End& end, const Call& call) {
    const Operation& op = call.op;
    const Stack& site = end.trace->site(call.site);
    const auto [place, is_new_place] = places_.try_emplace(site.identity());
    if (is_new_place) place->second = of(escape_markup(call_place(*end.trace, call)));
    const int size = end.communicator->size;
    const std::string peer = peer_suffix(end, call);
    const auto [entry, is_new] = calls_.try_emplace(
        {op.kind, op.type, op.count, op.shape, size, call.state, place->second, peer});
    if (is_new) {
      entry->second =
          of(fmt::format("<div class=\"call {} {}\">{}{} <small>{}</small></div>", state_of(call),
                         name_of(op.kind), operation_text(op, size), peer, text(place->second)));
    }
    return entry->second;
  }

  Id of(const std::string& markup) {
    const auto [entry, is_new] = ids_.try_emplace(markup, texts_.size());
    if (is_new) texts_.push_back(markup);
    return entry->second;
  }

  [[nodiscard]] const std::string& text(Id id) const { return texts_[id]; }

 private:
  std::vector<std::string> texts_;
  std::unordered_map<std::string, Id> ids_;
  std::unordered_map<const void*, Id> places_;
  std::map<
      std::tuple<OpKind, DataType, std::int64_t, std::uint32_t, int, CallState, Id, std::string>,
      Id>
      calls_;
};

struct HistoryRow {
  std::string label;
  bool is_divergence = false;
  bool follows_gap = false;
};

// The latest positions that any rank holds, and those around the divergence or the first wait.
std::set<std::uint64_t> positions_of(const Group& group, std::size_t most) {
  std::uint64_t oldest = group.last;
  for (const End& end : group.ends) {
    const auto& calls = end.communicator->collectives;
    if (!calls.empty()) oldest = std::min(oldest, calls.front().seq);
  }
  std::set<std::uint64_t> positions;
  const auto add_up_to = [&](std::uint64_t seq, std::size_t total) {
    for (; seq >= std::max<std::uint64_t>(oldest, 1) && positions.size() < total; --seq)
      positions.insert(seq);
  };
  const std::uint64_t focus = group.divergence.value_or(group.first_pending.value_or(group.last));
  add_up_to(std::min(focus + most / 4, group.last), most - most / 4);
  add_up_to(group.last, most);
  return positions;
}

class GroupHistory {
 public:
  GroupHistory(const JobDiagnosis& job, const Group& group, HistoryCells& cells)
      : job_{job}, group_{group}, cells_{cells} {}

  std::string collectives(std::size_t most) {
    const std::set<std::uint64_t> positions = positions_of(group_, most);
    std::vector<HistoryRow> rows;
    rows.reserve(positions.size());
    for (const std::uint64_t seq : positions) {
      rows.push_back({'#' + with_commas(seq), seq == group_.divergence,
                      seq > 1 && !positions.contains(seq - 1)});
    }
    const auto column_of = [&](const End& end) {
      Column column;
      for (const std::uint64_t seq : positions) {
        const Call* call = collective_at(end, seq);
        column.push_back(call != nullptr ? cells_.of(end, *call)
                                         : cells_.of(missing_call_block(end, seq)));
      }
      return column;
    };
    return table(rows, column_of);
  }

  // Each rank's own latest, so a row does not pair a send with its receive.
  std::string transfers(std::size_t most) {
    std::size_t count = 0;
    for (const End& end : group_.ends)
      count = std::max(count, std::min(most, end.communicator->transfers.size()));
    std::vector<HistoryRow> rows;
    for (std::size_t back = count; back-- > 0;)
      rows.push_back({back == 0 ? "latest" : fmt::format("{} earlier", back)});
    return table(rows, [&](const End& end) {
      const auto& calls = end.communicator->transfers;
      Column column;
      for (std::size_t back = count; back > 0; --back)
        column.push_back(back > calls.size() ? cells_.of("")
                                             : cells_.of(end, calls[calls.size() - back]));
      return column;
    });
  }

 private:
  using Column = std::vector<HistoryCells::Id>;
  using Lane = std::pair<Column, RankSet>;

  // The culprits' first.
  std::vector<Lane> lanes(const auto& column_of) const {
    std::map<Column, RankSet> by_column;
    // Ranks that share their lists and sites have equal columns.
    std::map<std::tuple<const void*, const void*, const void*, std::uint64_t>, RankSet*> known;
    for (const End& end : group_.ends) {
      const Communicator& own = *end.communicator;
      RankSet*& ranks = known[{own.collectives.identity(), own.transfers.identity(),
                               end.trace->sites.identity(), own.collective_count}];
      if (ranks == nullptr) ranks = &by_column[column_of(end)];
      ranks->insert(end.rank);
    }
    std::vector<Lane> all{by_column.begin(), by_column.end()};
    std::ranges::sort(all, {}, [&](const Lane& lane) {
      return std::pair{!holds_culprit(job_, lane.second), lane.second.front()};
    });
    return all;
  }

  std::string table(const std::vector<HistoryRow>& rows, const auto& column_of) const {
    if (rows.empty()) return "";
    const std::vector<Lane> all = lanes(column_of);
    const auto shown = std::span{all}.first(std::min(all.size(), most_history_lanes));
    std::string out = "<div class=history><table><thead><tr><td>";
    for (const auto& [column, ranks] : shown)
      out +=
          fmt::format("<th{}>{}", holds_culprit(job_, ranks) ? " class=culprit" : "", ranks.text());
    out += "<tbody>\n";
    for (std::size_t at = 0; at < rows.size(); ++at) {
      if (rows[at].follows_gap) out += "<tr><td>&#8942;\n";
      out += fmt::format("<tr{}><td>{}", rows[at].is_divergence ? " class=diverged" : "",
                         rows[at].label);
      for (const auto& [column, ranks] : shown) out += "<td>" + cells_.text(column[at]);
      out += '\n';
    }
    out += "</table></div>";
    if (shown.size() == all.size()) return out;
    return out +
           fmt::format("<p class=note>And {}: <code>--rank</code> shows any rank's calls.</p>",
                       counted(all.size() - shown.size(), "more lane"));
  }

  const JobDiagnosis& job_;
  const Group& group_;
  HistoryCells& cells_;
};

std::string history_title(const Group& group) {
  RankSet ranks;
  bool has_transfers = false;
  for (const End& end : group.ends) {
    ranks.insert(end.rank);
    has_transfers |= !end.communicator->transfers.empty();
  }
  const Communicator& first = *group.ends.front().communicator;
  return fmt::format(
      "<b>{}</b> {}, {}{}{}{}", escape_markup(name_of(first)), ranks.text(),
      escape_markup(first.backend), group.last > 0 ? ", " + counted(group.last, "collective") : "",
      has_transfers ? ", sends and receives" : "", group.waits ? ", not all seen to finish" : "");
}

}  // namespace

std::string group_histories(const JobDiagnosis& job, const std::vector<Group>& groups) {
  const auto shown = std::span{groups}.first(std::min(groups.size(), most_histories));
  HistoryCells cells;
  std::string out;
  for (std::size_t at = 0; at < shown.size(); ++at) {
    const std::size_t rows = at < groups_in_view
                                 ? most_rows
                                 : std::clamp(rows_in_all / shown.size(), fewest_rows, most_rows);
    if (at == groups_in_view)
      out += fmt::format("<details class=groups><summary>{}</summary>\n",
                         counted(shown.size() - at, "more group"));
    GroupHistory history{job, shown[at], cells};
    out += fmt::format("<details class=group><summary>{}</summary>{}", history_title(shown[at]),
                       history.collectives(rows));
    out += history.transfers(rows) + "</details>\n";
  }
  if (shown.size() > groups_in_view) out += "</details>\n";
  if (shown.size() < groups.size())
    out += fmt::format("<p class=note>Not shown: {}.</p>\n",
                       counted(groups.size() - shown.size(), "other group"));
  return out;
}

}  // namespace ddpdiag::html
