// An arc diagram: a row for each set of ranks, with arrows in the margin. Unlike a free layout, it
// keeps every label legible whatever the graph's shape.
#include <fmt/core.h>

#include <algorithm>

#include "analyzers/model/words.h"
#include "tool/report/escape.h"
#include "tool/report/html/sections.h"

namespace ddpdiag::html {
namespace {

constexpr std::size_t most_nodes = 12;
constexpr int row_height = 44;  // As in report.css.
constexpr int margin = 110;

struct Node {
  RankSet ranks;
  RankSet awaited;
  std::vector<std::string_view> waits;
};

bool overlap(const RankSet& a, const RankSet& b) {
  const bool a_is_smaller = a.size() < b.size();
  const RankSet& small = a_is_smaller ? a : b;
  const RankSet& large = a_is_smaller ? b : a;
  return std::any_of(small.begin(), small.end(), [&](Rank rank) { return large.contains(rank); });
}

// Ranks that made different calls at one position each wait for the other sides to make theirs.
RankSet awaited_by(const ReportedWait& edge, const JobDiagnosis& job) {
  if (!edge.awaited.empty() || job.findings.empty() || !job.root_cause().divergence)
    return edge.awaited;
  RankSet sides;
  for (const Row& row : job.root_cause().rows) sides.insert(row.ranks);
  return overlap(sides, edge.waiters) ? sides.without(edge.waiters) : RankSet{};
}

// A node for each set of waiters, after those for the ranks that are only waited for.
std::vector<Node> nodes_of(const JobDiagnosis& job) {
  std::map<std::vector<Rank>, Node> by_waiters;
  std::vector<Rank> waiters;
  std::vector<Rank> awaited;
  for (const ReportedWait& edge : job.waits) {
    Node& node = by_waiters[{edge.waiters.begin(), edge.waiters.end()}];
    node.ranks = edge.waiters;
    const RankSet others = awaited_by(edge, job);
    node.awaited.insert(others);
    node.waits.push_back(edge.what);
    waiters.insert(waiters.end(), edge.waiters.begin(), edge.waiters.end());
    awaited.insert(awaited.end(), others.begin(), others.end());
  }
  const RankSet ends = RankSet{awaited}.without(RankSet{waiters});
  const RankSet innocent = job.findings.empty() ? ends : ends.without(job.root_cause().culprits);
  std::vector<Node> nodes;
  for (const RankSet& ranks : {ends.without(innocent), innocent}) {
    if (!ranks.empty()) nodes.push_back({.ranks = ranks});
  }
  for (auto& [ranks, node] : by_waiters) nodes.push_back(std::move(node));
  return nodes;
}

// Brings to the front the culprits, then those that wait for them, and so on.
void order_from_culprits(std::vector<Node>& nodes, const JobDiagnosis& job) {
  auto placed = std::stable_partition(
      nodes.begin(), nodes.end(), [&](const Node& node) { return holds_culprit(job, node.ranks); });
  for (std::size_t i = 0; i < std::min(nodes.size(), most_nodes); ++i) {
    placed = std::max(placed, nodes.begin() + i + 1);
    placed = std::stable_partition(placed, nodes.end(), [&](const Node& node) {
      return overlap(node.awaited, nodes[i].ranks);
    });
  }
}

// It leaves below a row's middle and arrives above it, so that a cycle shows as two arrows.
std::string arrow(int from, int to) {
  const int start = from * row_height + row_height / 2 + 7;
  const int end = to * row_height + row_height / 2 - 7;
  const int bend = margin - 25 - std::min(110, std::abs(end - start) / 2 + 12);
  return fmt::format(
      "<path d=\"M{0} {1}C{2} {1} {2} {3} {4} {3}\"/><polygon points=\"{0},{3} {4},{5} {4},{6}\"/>",
      margin, start, bend, end, margin - 9, end - 5, end + 5);
}

std::string label(const Node& node) {
  if (node.waits.empty()) return "not seen to wait for another rank";
  std::string text = fmt::format("{} in {}", node.ranks.verb("waits", "wait"), node.waits.front());
  if (node.waits.size() > 1) text += " and " + counted(node.waits.size() - 1, "other call");
  if (!node.awaited.empty()) text += ", for " + node.awaited.text();
  return escape_markup(text);
}

}  // namespace

std::string wait_graph(const JobDiagnosis& job) {
  std::vector<Node> nodes = nodes_of(job);
  if (nodes.empty()) return "";
  order_from_culprits(nodes, job);
  const int shown = static_cast<int>(std::min(nodes.size(), most_nodes));
  std::string arrows;
  std::string rows;
  for (int from = 0; from < shown; ++from) {
    for (int to = 0; to < shown; ++to) {
      if (overlap(nodes[from].awaited, nodes[to].ranks)) arrows += arrow(from, to);
    }
    rows += fmt::format("<li{}><b>{}</b> {}</li>\n",
                        holds_culprit(job, nodes[from].ranks) ? " class=culprit" : "",
                        nodes[from].ranks.text(), label(nodes[from]));
  }
  std::string out = fmt::format(
      "<div class=\"graph scroll\"><svg width=\"{}\" height=\"{}\" aria-hidden=\"true\">{}</svg>\n"
      "<ul>{}</ul></div>\n",
      margin, shown * row_height, arrows, rows);
  if (nodes.size() > most_nodes) {
    out += fmt::format("<p class=note>And {} of ranks, no nearer to the cause.</p>\n",
                       counted(nodes.size() - most_nodes, "more set"));
  }
  return out;
}

}  // namespace ddpdiag::html
