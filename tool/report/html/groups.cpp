#include "tool/report/html/groups.h"

#include <fmt/core.h>

#include <algorithm>
#include <map>

#include "tool/report/html/sections.h"

namespace ddpdiag::html {
namespace {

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

}  // namespace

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
    const auto has_transfers = [](const End& end) { return !end.communicator->transfers.empty(); };
    if (group.last > 0 || std::ranges::any_of(group.ends, has_transfers))
      groups.push_back(std::move(group));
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

const Call* collective_at(const End& end, std::uint64_t seq) {
  const auto& calls = end.communicator->collectives;
  const auto call = std::ranges::lower_bound(calls, seq, {}, &Call::seq);
  return call != calls.end() && call->seq == seq ? &*call : nullptr;
}

std::string missing_call_block(const End& end, std::uint64_t seq) {
  return seq <= end.communicator->collective_count ? "<div class=\"call lost\">not kept</div>"
                                                   : "<div class=\"call absent\">not made</div>";
}

const char* state_of(const Call& call) {
  return call.state == CallState::failed ? "failed" : is_unfinished(call) ? "pending" : "finished";
}

std::string peer_suffix(const End& end, const Call& call) {
  const auto& members = end.communicator->members;
  const int peer = call.op.peer;
  if (peer < 0 || !is_transfer(call.op.kind)) return "";
  return fmt::format(" {} {}", call.op.kind == OpKind::send ? "to" : "from",
                     peer < std::ssize(members) ? members[peer] : peer);
}

}  // namespace ddpdiag::html
