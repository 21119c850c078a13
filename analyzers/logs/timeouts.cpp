#include <fmt/core.h>

#include <algorithm>
#include <map>

#include "analyzers/logs/extractors.h"
#include "analyzers/logs/sources.h"
#include "analyzers/model/words.h"

namespace ddpdiag {
namespace {

// A launcher ends the other ranks at the first timeout, and a log may be an excerpt. So silence
// accuses only a few ranks among many that timed out.
bool is_telling(const RankSet& silent, const RankSet& timed_out, const Job& job) {
  if (silent.empty()) return false;
  const bool are_known = std::ranges::all_of(silent, [&](Rank rank) {
    return job.member(rank) != nullptr || job.members.front().world_size > 0;
  });
  if (silent.size() == 1) return are_known || timed_out.size() > 1;
  return are_known && 2 * silent.size() < timed_out.size();
}

void accuse_silent(Finding& finding, const RankSet& silent, const std::string& call) {
  finding.culprits = silent;
  finding.summary = fmt::format("{} timed out in {}, and only {} reported no timeout.",
                                finding.victims.text(), call, silent.text());
  finding.evidence.emplace_back(
      "A rank that never makes a call prints no timeout for it. One whose lines are missing from "
      "this log looks the same.");
  finding.fix = fmt::format(
      "look at what {} did instead: work that only it does (saving, evaluating, preprocessing), "
      "a loader that ran out, or an error in its own log. `ddpdiag run` shows its line. If it is "
      "only slow, pass a longer timeout to init_process_group.",
      silent.text());
}

void blame_transport(Finding& finding, const Job& job, const std::string& call) {
  finding.cause = Cause::transport_stall;
  finding.summary = fmt::format("every rank {}timed out in {}.",
                                job.members.front().world_size > 0 ? "" : "in the log ", call);
  if (job.members.front().world_size == 0) {
    finding.evidence.push_back(
        fmt::format("If the job has more than {}, one of the others may never have made the call.",
                    counted(job.world_size, "rank")));
  }
  finding.evidence.emplace_back(
      "Not ruled out: a cut or slow link, a kernel that never ends before this call on some GPU, "
      "and arguments that differ and that the log does not show.");
  finding.fix =
      "check the links between the ranks, and `nvidia-smi` and `dmesg` on each host. Run again "
      "with NCCL_DEBUG=INFO; try NCCL_P2P_DISABLE=1, NCCL_IB_DISABLE=1 or NCCL_SOCKET_IFNAME to "
      "find the path.";
}

void blame_order(Finding& finding, const LoggedJob& log) {
  finding.summary = fmt::format("every rank {}timed out, and not all in the same call.",
                                log.job.members.front().world_size > 0 ? "" : "in the log ");
  finding.fix =
      "make every rank call the same collectives in the same order. The job's Flight Recorder "
      "dumps, or `ddpdiag run`, show where they parted." +
      ask_for_logs(log);
}

}  // namespace

std::optional<std::string> timeouts_in_words(const LoggedJob& log) {
  const Statements all = statements_of(log.statements, StatementKind::timeout);
  if (all.empty()) return std::nullopt;
  const bool is_one_call =
      std::ranges::all_of(all, [&](const Statement* one) { return one->text == all[0]->text; });
  return fmt::format("{} timed out in {}", who_made(all),
                     is_one_call ? all[0]->text : "different calls");
}

std::optional<Fact> fact_of_timeouts(const LoggedJob& log) {
  const Statements all = statements_of(log.statements, StatementKind::timeout);
  if (all.empty()) return std::nullopt;
  std::map<std::string, Statements> by_call;
  for (const Statement* statement : all) by_call[statement->text].push_back(statement);

  Finding finding{.cause = Cause::rank_absent, .victims = ranks_of(all)};
  for (const auto& [call, statements] : by_call) {
    const RankSet ranks = ranks_of(statements);
    if (!ranks.empty())
      finding.rows.push_back({ranks, call, "timed out", location_of(*statements[0])});
    add_locations(finding, *statements[0]);
  }
  const std::string& call = all.front()->text;
  // In a group whose ranks are not the job's, the members are unknown.
  const bool is_of_world =
      by_call.size() == 1 &&
      std::ranges::all_of(
          all,
          [](const Statement* one) { return one->rank >= 0 && one->rank == one->group_rank; }) &&
      !log.job.members.empty();
  RankSet silent = log.job.ranks();
  silent.insert(log.job.unseen_ranks());
  silent = silent.without(finding.victims);
  if (is_of_world && is_telling(silent, finding.victims, log.job)) {
    accuse_silent(finding, silent, call);
  } else if (is_of_world && silent.empty() && all.size() > 1) {
    blame_transport(finding, log.job, call);
  } else if (silent.empty() && finding.victims.size() > 1 && by_call.size() > 1 &&
             std::ranges::count(all, -1, &Statement::group_rank) == 0) {
    blame_order(finding, log);
  } else {
    finding.summary = fmt::format("{}, and nothing shows which rank held {} up.",
                                  timeouts_in_words(log).value_or(""),
                                  finding.victims.size() > 1 ? "them" : "it");
    if (!silent.empty() && !finding.victims.empty()) {
      finding.evidence.push_back(fmt::format(
          "The log has no timeout of {}. A rank that never makes a call prints none, but neither "
          "does one that is ended first, or is in another group.",
          silent.text()));
    }
    if (holds(call, "transfer") || holds(call, "batch")) {
      finding.evidence.emplace_back(
          "Each rank numbers its own sends, receives and batches, so the numbers in the log cannot "
          "be compared.");
    }
    finding.fix = "add the job's Flight Recorder dumps, or run the job under `ddpdiag run`." +
                  ask_for_logs(log);
  }
  return logged_wait(finding, finding.culprits.empty() ? Strength::hint : Strength::majority,
                     point::end);
}

}  // namespace ddpdiag
