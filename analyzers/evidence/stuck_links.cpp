#include "analyzers/evidence/stuck_links.h"

#include <algorithm>
#include <map>
#include <tuple>

#include "analyzers/job/nccl_census.h"
#include "analyzers/libraries/nccl.h"

namespace ddpdiag {
namespace {

struct LinkEnd {
  const NcclEnd* end = nullptr;
  const NcclLink* link = nullptr;
};

// Ends that ran different calls count their steps differently, so a step must also be seen on its
// way: in a send that has not finished, or in a socket that does not drain.
bool has_data_under_way(const Process& process, const NcclLink& link) {
  return link.awaits_network || std::ranges::any_of(process.sockets, [](const Socket& one) {
           return one.unsent_bytes > 0;
         });
}

auto connection_of(const LinkEnd& one) {
  return std::tuple{std::string_view{one.end->name}, one.link->sender, one.link->receiver,
                    one.link->channel, one.link->for_transfers};
}

// A rank that is stopped, has given up or has met an error moves no data, over the best of links.
bool stands_by(const Member& member, const NcclEnd& end) {
  return !member.is_stopped() && end.state == CommunicatorState::ready && !has_error(end) &&
         end.still > 0;
}

std::vector<StuckLink> find_stuck_links(const Job& job) {
  // One rank's proxy may send for another of its host.
  std::map<std::pair<std::string_view, int>, const Member*> owners;
  std::map<decltype(connection_of({})), LinkEnd> senders;
  std::vector<LinkEnd> receivers;
  for (const Member& member : job.members) {
    for (const NcclEnd* end : nccl_ends_of(member)) {
      if (!stands_by(member, *end)) continue;
      owners[{end->name, end->group_rank}] = &member;
      for (const NcclLink& link : end->links) {
        if (link.sends && has_data_under_way(*member.process, link))
          senders[connection_of({end, &link})] = {end, &link};
        if (!link.sends && link.awaits_network) receivers.push_back({end, &link});
      }
    }
  }
  std::map<std::pair<Rank, Rank>, StuckLink> by_ranks;
  for (const LinkEnd& in : receivers) {
    const auto out = senders.find(connection_of(in));
    if (out == senders.end() || out->second.link->steps <= in.link->steps) continue;
    const Member* sender = owners[{in.end->name, in.link->sender}];
    const Member* receiver = owners[{in.end->name, in.link->receiver}];
    if (sender == nullptr || receiver == nullptr) continue;
    by_ranks.try_emplace({sender->rank, receiver->rank},
                         StuckLink{sender, receiver, out->second.link, in.link,
                                   std::min(in.end->still, out->second.end->still)});
  }
  std::vector<StuckLink> links;
  links.reserve(by_ranks.size());
  for (const auto& [ranks, link] : by_ranks) links.push_back(link);
  return links;
}

// A GPU that has work in another communicator may be waiting there.
const NcclLink* data_for_unstarted_gpu(const Member& member) {
  const NcclLink* untaken = nullptr;
  int busy_ends = 0;
  for (const NcclEnd* end : nccl_ends_of(member)) {
    if (std::ranges::none_of(end->links, &NcclLink::has_work)) continue;
    if (++busy_ends > 1 || !stands_by(member, *end) ||
        std::ranges::any_of(end->links, &NcclLink::gpu_has_begun)) {
      return nullptr;
    }
    const auto in = std::ranges::find_if(end->links, &NcclLink::awaits_gpu);
    if (in == end->links.end()) return nullptr;
    // Its kernel may be that of an earlier call, which waits for other data.
    const auto is_earlier = [&](const NcclLink& other) {
      return other.has_work &&
             (other.seq != in->seq || (other.for_transfers && !other.sends && !other.awaits_gpu));
    };
    if (std::ranges::any_of(end->links, is_earlier)) return nullptr;
    untaken = &*in;
  }
  return untaken;
}

// Over NVLink too. A GPU that is in no call, and has finished no more of them than peers that are
// in one, has yet to start it.
RankSet unstarted_by_counters(const Job& job) {
  constexpr Seconds two_copies = 2;  // NCCL copies the counters to the host once a second.
  std::map<std::string_view, std::uint64_t> most_among_active;
  RankSet active;
  for (const Member& member : job.members) {
    for (const NcclEnd* end : nccl_ends_of(member)) {
      if (!end->kernels || !end->kernels->is_active) continue;
      active.insert(member.rank);
      std::uint64_t& most = most_among_active[end->name];
      if (end->still >= two_copies) most = std::max(most, end->kernels->finished + 1);
    }
  }
  RankSet unstarted;
  for (const Member& member : job.members) {
    for (const NcclEnd* end : nccl_ends_of(member)) {
      if (end->kernels && stands_by(member, *end) && end->still >= two_copies &&
          end->kernels->finished < most_among_active[end->name])
        unstarted.insert(member.rank);
    }
  }
  return unstarted.without(active);
}

}  // namespace

NetworkState read_network_state(const Job& job) {
  NetworkState state{.stuck_links = find_stuck_links(job), .was_read = job.unseen_ranks().empty()};
  for (const Member& member : job.members) {
    const std::optional<NcclState>& nccl = member.process->nccl;
    state.was_read &= nccl && !nccl->ends.empty();
    if (!nccl) continue;
    if (!nccl->obstacle.empty()) state.obstacle = nccl->obstacle;
    for (const NcclEnd& end : nccl->ends)
      state.has_work |= std::ranges::any_of(end.links, &NcclLink::has_work);
    if (const NcclLink* in = data_for_unstarted_gpu(member))
      state.unstarted_gpus.push_back({&member, in});
  }
  if (state.unstarted_gpus.empty()) {
    for (const Rank rank : unstarted_by_counters(job))
      state.unstarted_gpus.push_back({job.member(rank)});
  }
  return state;
}

}  // namespace ddpdiag
