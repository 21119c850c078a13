#include "analyzers/logs/sources.h"

#include <fmt/core.h>

#include <algorithm>
#include <set>

#include "analyzers/model/words.h"

namespace ddpdiag {

Statements statements_of(std::span<const Statement> all, StatementKind kind) {
  Statements found;
  for (const Statement& statement : all) {
    if (statement.kind == kind) found.push_back(&statement);
  }
  return found;
}

std::string quoted(const Statement& statement, std::size_t limit) {
  const std::string& text = statement.text;
  if (text.size() <= limit) return text;
  const std::size_t space = text.rfind(' ', limit);
  return text.substr(0, space > limit / 2 ? std::min(space, limit) : limit) + " ...";
}

RankSet ranks_of(const Statements& statements) {
  std::vector<Rank> ranks;
  for (const Statement* statement : statements) {
    if (statement->rank >= 0) ranks.push_back(statement->rank);
  }
  return RankSet{std::move(ranks)};
}

std::vector<std::string> hosts_of(const Statements& statements) {
  std::vector<std::string> hosts;
  std::set<std::string_view> known{""};
  for (const Statement* statement : statements) {
    if (known.insert(statement->host).second) hosts.push_back(statement->host);
  }
  return hosts;
}

std::string who_made(const Statements& statements) {
  const std::vector<std::string> hosts = hosts_of(statements);
  const std::string where = hosts.empty() ? "" : fmt::format(" ({})", listed(hosts));
  const bool has_all_hosts = std::ranges::none_of(
      statements, [](const Statement* one) { return one->rank >= 0 && one->host.empty(); });
  if (const RankSet ranks = ranks_of(statements); !ranks.empty())
    return ranks.text() + (has_all_hosts ? where : "");
  std::set<std::pair<std::string_view, int>> known;
  std::vector<std::string> pids;
  for (const Statement* statement : statements) {
    if (statement->pid > 0 && known.emplace(statement->host, statement->pid).second)
      pids.push_back(std::to_string(statement->pid));
  }
  if (pids.empty()) return "a process" + where;
  return fmt::format("{} {}{}", pids.size() == 1 ? "process" : "processes", listed(pids), where);
}

std::optional<Location> location_of(const Statement& statement) {
  const Stack frames = user_frames(statement.stack);
  if (frames.empty() || statement.rank < 0) return std::nullopt;
  return Location{statement.rank, frames.front().file, frames.front().line};
}

void add_locations(Finding& finding, const Statement& statement) {
  constexpr std::size_t most_of_one = 3;
  constexpr std::size_t most = 8;
  if (statement.rank < 0) return;
  const std::size_t limit = std::min(most, finding.locations.size() + most_of_one);
  for (const Frame& frame : user_frames(statement.stack)) {
    const bool known = std::ranges::any_of(finding.locations, [&](const Location& location) {
      return location.line == frame.line && location.file == frame.file;
    });
    if (!known && finding.locations.size() < limit)
      finding.locations.push_back({statement.rank, frame.file, frame.line});
  }
}

std::string at_place(const Statement& statement) {
  const Stack frames = user_frames(statement.stack);
  return frames.empty() ? "" : " at " + short_place(frames.front());
}

}  // namespace ddpdiag
