#include "tool/report/saved_report.h"

#include <fmt/core.h>

#include <algorithm>
#include <array>
#include <ctime>
#include <functional>

#include "analyzers/model/words.h"
#include "tool/bundle/snapshot_json.h"
#include "tool/report/json.h"
#include "tool/system/file.h"
#include "tool/text/tree.h"

namespace ddpdiag {
namespace {

// A value of the report. One that is missing, or of another type, is empty.
struct Node {
  const Tree& tree;
  Value value;

  Node operator[](std::string_view name) const { return {tree, tree.field(value, name)}; }
  [[nodiscard]] bool is_set() const { return value.kind != Value::Kind::none; }
  [[nodiscard]] std::string text() const { return std::string{value.text()}; }
  [[nodiscard]] int number() const {
    return static_cast<int>(std::clamp<std::int64_t>(value.integer(), 0, INT32_MAX));
  }
  [[nodiscard]] std::optional<double> real() const {
    return is_set() ? std::optional{std::clamp(value.as_real(), 0.0, 1e12)} : std::nullopt;
  }

  template <typename Convert>
  [[nodiscard]] auto each(Convert convert) const {
    std::vector<std::invoke_result_t<Convert, Node>> items;
    for (const Value item : tree.items(value))
      items.push_back(std::invoke(convert, Node{tree, item}));
    return items;
  }
  [[nodiscard]] std::vector<std::string> texts() const { return each(&Node::text); }
  [[nodiscard]] RankSet ranks() const { return RankSet{each(&Node::number)}; }

  template <typename Enum>
  [[nodiscard]] Enum named(Enum last) const {
    for (int index = 0; index <= static_cast<int>(last); ++index) {
      if (name_of(static_cast<Enum>(index)) == value.text()) return static_cast<Enum>(index);
    }
    throw Error{
        fmt::format("it has the verdict, cause or origin \"{}\", which this ddpdiag does not know",
                    value.text().substr(0, 40))};
  }
};

Location saved_location(const Node& node) {
  return {node["rank"].number(), node["file"].text(), node["line"].number(), node["source"].text(),
          node["owner"].text()};
}

Finding saved_finding(const Node& node) {
  Finding finding{.cause = node["cause"].named(static_cast<Cause>(cause_names.size() - 1)),
                  .culprits = node["culprit_ranks"].ranks(),
                  .victims = node["victim_ranks"].ranks(),
                  .summary = node["summary"].text(),
                  .evidence = node["evidence"].texts(),
                  .locations = node["locations"].each(saved_location),
                  .fix = node["fix"].text(),
                  .hosts = node["hosts"].texts(),
                  .bad_hosts = node["bad_hosts"].texts()};
  if (node["origin"].is_set()) finding.origin = node["origin"].named(FaultOrigin::outside);
  finding.bad_gpus = node["bad_gpus"].each([](const Node& one) {
    return BadGpu{one["host"].text(), one["pci_address"].text()};
  });
  if (node["fork"].is_set()) finding.fork = saved_location(node["fork"]);
  finding.values = node["values"].each([](const Node& one) {
    return RankValue{one["name"].text(), one["ranks"].ranks(), one["value"].text()};
  });
  if (const Node at = node["divergence"]; at.is_set())
    finding.divergence = {at["group"].text(),
                          static_cast<std::uint64_t>(at["collective"].value.integer())};
  return finding;
}

Slowdown saved_slowdown(const Node& node) {
  return {node["cause"].named(SlowCause::input_bound),
          node["culprit_ranks"].ranks(),
          node["lost_share"].real().value_or(0),
          node["summary"].text(),
          node["evidence"].texts(),
          node["locations"].each(saved_location),
          node["fix"].text(),
          node["hosts"].texts()};
}

Process saved_process(const Node& node) {
  constexpr std::array sources{"none", "shim", "flight-recorder", "log"};
  Process process{.pid = node["pid"].number()};
  const auto* source = std::ranges::find(sources, node["trace"].value.text());
  if (source != sources.end())
    process.trace.source = static_cast<TraceSource>(source - sources.begin());
  process.trace.communicators = {
      {.collective_count = static_cast<std::uint64_t>(node["collectives"].value.integer())}};
  process.trace.nccl_calls = node["nccl_calls"].value.integer();
  return process;
}

// `snapshots` must have room for one more of each rank.
JobDiagnosis saved_job(const Node& node, std::vector<Snapshot>& snapshots) {
  JobDiagnosis job{.verdict = node["verdict"].named(Verdict::failed),
                   .findings = node["findings"].each(saved_finding),
                   .world_size = node["world_size"].number(),
                   .backend = node["backend"].text(),
                   .torch_version = node["torch_version"].text(),
                   .test = node["test"].text(),
                   .idle = node["idle_seconds"].real(),
                   .likely_deadlock = node["likely_deadlock"].is_set(),
                   .pace = {node["slowdowns"].each(saved_slowdown)},
                   .unknowns = node["unknowns"].texts()};
  job.waits = node["waits"].each([](const Node& wait) {
    return ReportedWait{wait["waiting_ranks"].ranks(), wait["awaited_ranks"].ranks(),
                        wait["in"].text()};
  });
  if (const Node proof = node["proof"]; proof.is_set())
    job.proof = Proof{.steps = proof["steps"].texts(), .assumptions = proof["assumptions"].texts()};
  if (node["recovered"].is_set()) job.unknowns.emplace_back("A later attempt recovered.");
  job.ranks = node["ranks"].each([&](const Node& rank) {
    Snapshot& host = snapshots.emplace_back();
    host.host = rank["host"].text();
    host.ended_hang = node["ranks_ended"].number();
    host.processes = {saved_process(rank)};
    if (rank["waiting_share"].is_set()) {
      RankPace& pace = job.pace.ranks.emplace_back(RankPace{
          rank["rank"].number(), {}, rank["step_seconds"].real(), rank["waiting_share"].real()});
      if (rank["step"].is_set()) pace.step = rank["step"].value.integer();
    }
    return RankProcess{rank["rank"].number(), &host, host.processes.data()};
  });
  return job;
}

}  // namespace

SavedReport::SavedReport(std::string_view json) {
  Tree tree;
  const Node root{tree, parse_json(json, tree)};
  check_version(root["schema"].number(), schema_version);
  Snapshot origin{.host = root["host"].text()};
  origin.command = root["command"].texts();
  if (std::tm time{}; strptime(root["time"].text().c_str(), "%Y-%m-%dT%H:%M:%SZ", &time) != nullptr)
    origin.unix_time = timegm(&time);
  std::size_t ranks = tree.items(root["ranks"].value).size();
  for (const Value job : tree.items(root["other_jobs"].value))
    ranks += tree.items(tree.field(job, "ranks")).size();
  if (ranks > max_world_size) throw Error{"it has more than " + counted(max_world_size, "rank")};
  snapshots_.reserve(ranks + 1);
  snapshots_.push_back(origin);
  diagnosis_.job = saved_job(root, snapshots_);
  if (snapshots_.size() > 1) {
    snapshots_[1].command = origin.command;
    snapshots_[1].unix_time = origin.unix_time;
  }
  diagnosis_.other_jobs =
      root["other_jobs"].each([&](const Node& job) { return saved_job(job, snapshots_); });
}

}  // namespace ddpdiag
