#include <fmt/core.h>

#include <algorithm>
#include <set>
#include <tuple>

#include "analyzers/model/words.h"
#include "tool/report/escape.h"
#include "tool/report/html/sections.h"
#include "tool/report/phrases.h"

namespace ddpdiag::html {
namespace {

constexpr std::size_t most_groups = 3;
constexpr std::size_t most_lanes = 10;
constexpr std::uint64_t most_columns = 6;

struct End {
  Rank rank = 0;
  const Trace* trace = nullptr;
  const Communicator* communicator = nullptr;
};

struct Group {
  std::vector<End> ends;
  std::optional<std::uint64_t> divergence;
  std::optional<std::uint64_t> first_pending;
  std::uint64_t last = 0;
  bool has_culprit = false;
  bool waits = false;

  [[nodiscard]] auto interest() const {
    return std::tuple{divergence.has_value(), waits, has_culprit, last};
  }
};

bool is_unfinished(const Call& call) { return call.state != CallState::finished; }

void add_end(Group& group, const JobDiagnosis& job, const End& end) {
  const Communicator& communicator = *end.communicator;
  const auto& calls = communicator.collectives;
  group.ends.push_back(end);
  group.last =
      std::max({group.last, communicator.collective_count, calls.empty() ? 0 : calls.back().seq});
  group.has_culprit |= holds_culprit(job, {end.rank});
  if (const auto call = std::find_if(calls.begin(), calls.end(), is_unfinished);
      call != calls.end()) {
    group.first_pending = std::min(group.first_pending.value_or(call->seq), call->seq);
  }
  group.waits |= group.first_pending || std::any_of(communicator.transfers.begin(),
                                                    communicator.transfers.end(), is_unfinished);
}

// The groups that made any call, the most telling first.
std::vector<Group> groups_of(const JobDiagnosis& job) {
  std::map<std::tuple<std::string_view, std::string_view, int, int, Rank>, Group> by_identity;
  for (const RankProcess& rank : job.ranks) {
    for (const Communicator& end : rank.process->trace.communicators) {
      const Rank first = end.members.empty() ? 0 : end.members.front();
      add_end(by_identity[{end.name, end.backend, end.ordinal, end.size, first}], job,
              {rank.rank, &rank.process->trace, &end});
    }
  }
  const Position* divergence = nullptr;
  if (!job.findings.empty()) {
    if (const auto& position = job.root_cause().divergence) divergence = &*position;
  }
  std::vector<Group> groups;
  for (auto& [identity, group] : by_identity) {
    if (group.last > 0 || group.waits) groups.push_back(std::move(group));
  }
  const auto sort = [&] {
    std::stable_sort(groups.begin(), groups.end(),
                     [](const Group& a, const Group& b) { return a.interest() > b.interest(); });
  };
  sort();
  // A name may be shared by two backends: the mark goes to the one that is stuck.
  const auto diverged = std::find_if(groups.begin(), groups.end(), [&](const Group& group) {
    return divergence != nullptr && group.ends[0].communicator->name == divergence->group &&
           divergence->seq > 0 && divergence->seq <= group.last;
  });
  if (diverged != groups.end()) diverged->divergence = divergence->seq;
  sort();
  return groups;
}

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

std::string call_block(const Trace& trace, const Call& call, std::string_view suffix = "") {
  const std::string text = operation_text(call.op);
  const std::string_view kind = name_of(call.op.kind);
  const bool failed = call.state == CallState::failed;
  const char* state = failed ? "failed" : (is_unfinished(call) ? "pending" : "finished");
  return fmt::format(
      "<div class=\"call {0} {1}\" title=\"{0}\"><b>{1}{2}</b><small>{3}</small>"
      "<small>{4}</small></div>",
      state, kind, suffix, text.substr(kind.size()), escape_markup(call_place(trace, call)));
}

std::string cell(const End& end, std::uint64_t seq) {
  const auto& calls = end.communicator->collectives;
  const auto call = std::partition_point(calls.begin(), calls.end(),
                                         [&](const Call& other) { return other.seq < seq; });
  if (call != calls.end() && call->seq == seq) return call_block(*end.trace, *call);
  return seq <= end.communicator->collective_count ? "<div class=\"call lost\">not kept</div>"
                                                   : "<div class=\"call absent\">not made</div>";
}

std::string open_transfer(const End& end) {
  const auto& [transfers, members] =
      std::tie(end.communicator->transfers, end.communicator->members);
  const auto call = std::find_if(transfers.begin(), transfers.end(), is_unfinished);
  if (call == transfers.end()) return "";
  const int peer = call->op.peer;
  if (peer < 0) return call_block(*end.trace, *call);
  return call_block(*end.trace, *call,
                    fmt::format(" {} {}", call->op.kind == OpKind::send ? "to" : "from",
                                peer < std::ssize(members) ? members[peer] : peer));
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
  for (std::size_t i = 0; i < std::min(groups.size(), most_groups); ++i) {
    out += group_table(job, groups[i]);
  }
  out += "<p class=note>Striped calls were not seen to finish.";
  if (groups.size() > most_groups) {
    out += fmt::format(" Not shown: {}.", counted(groups.size() - most_groups, "other group"));
  }
  return out + "</p>\n";
}

}  // namespace ddpdiag::html
