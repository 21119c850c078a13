#include "analyzers/job/circles.h"

#include <algorithm>

#include "analyzers/job/nccl_census.h"
#include "analyzers/job/worlds.h"

namespace ddpdiag {
namespace {

// Ends with equal keys are of one group, unless they met at different stores or times.
auto key_of(const GroupEndpoint& end, bool by_world) {
  const Communicator& own = *end.communicator;
  const bool is_bare = is_bare_nccl(end.member->trace(), own);
  const bool is_default = own.is_world && !is_bare;
  const bool is_local = !own.venue && !is_bare && (by_world || is_default);
  return std::tuple{
      std::string_view{own.name},
      std::string_view{own.backend},
      is_default && end.member->helps != nullptr,
      is_default ? own.size : -1,
      is_local ? end.member->world_id : -1,
      is_default ? variable_of(*end.member->process, "TORCHELASTIC_RESTART_COUNT") : std::string{}};
}

bool is_in_use(const GroupEndpoint& end) {
  return !end.member->is_gone() && end.communicator->state != CommunicatorState::closed &&
         end.communicator->state != CommunicatorState::failed;
}

// Gloo connects all members before its first call.
bool was_complete_before(const GroupEndpoint& earlier, const GroupEndpoint& later) {
  const Communicator& own = *earlier.communicator;
  if (own.backend != "gloo" || own.collectives.empty() ||
      own.collectives.front().state != CallState::finished ||
      earlier.member->snapshot != later.member->snapshot)
    return false;
  const CallStart first = earlier.member->trace().start_of(own.collectives.front());
  return first.duration > 0 && first.time + first.duration + 1 < later.communicator->created_at;
}

// A process counts the groups that it has opened under one name. Those counts agree only while the
// members stay the same, and a trainer may open its group again for an engine that was replaced.
bool do_ordinals_agree(std::span<const GroupEndpoint> ends) {
  std::set<const Process*> holders;
  std::set<int> in_use;
  int latest = 0;
  for (const GroupEndpoint& end : ends) {
    holders.insert(end.member->process);
    latest = std::max(latest, end.communicator->ordinal);
    if (is_in_use(end) && !end.communicator->is_world) in_use.insert(end.communicator->ordinal);
  }
  const Communicator& first = *ends.front().communicator;
  return latest == 0 || !first.venue || (std::ssize(holders) <= first.size && in_use.size() < 2);
}

// Then the ends that the other members hold now are of the same group.
bool have_all_joined(const GroupEndpoint& end) {
  const Communicator& own = *end.communicator;
  const bool has_called =
      !own.collectives.empty() && own.collectives.front().state == CallState::finished;
  return is_in_use(end) &&
         (own.backend == "gloo" ? own.state == CommunicatorState::ready : has_called);
}

// Gloo's groups are seen to close only when Python lets go of them.
bool was_opened_again(const GroupEndpoint& end) {
  const Communicator& own = *end.communicator;
  return std::ranges::any_of(end.member->trace().communicators, [&](const Communicator& other) {
    return other.name == own.name && other.ordinal > own.ordinal && other.venue && own.venue &&
           other.venue->port == own.venue->port;
  });
}

// Sorts the ends that have one key and ordinal.
class CircleMaker {
 public:
  explicit CircleMaker(const StoreServers& servers) : servers_{servers} {}

  void add(const GroupEndpoint& end) {
    const auto& venue = end.communicator->venue;
    const StoreServer server =
        venue ? servers_.find(*end.member, venue->host, venue->port) : StoreServer{};
    const int place = end.communicator->group_rank;
    Forming* chosen = nullptr;
    bool is_contested = false;
    for (Forming& circle : circles_) {
      if (chosen != nullptr || !may_have_met(circle, end, server)) continue;
      const auto holder = circle.by_place.find(place);
      if (holder == circle.by_place.end() ||
          circle.ends[holder->second].member->process == end.member->process) {
        chosen = &circle;
      } else if (is_in_use(circle.ends[holder->second]) && is_in_use(end)) {
        circle.is_contested = is_contested = true;
      }
    }
    Forming& circle = chosen != nullptr ? *chosen : circles_.emplace_back();
    circle.is_contested |= is_contested;
    if (place >= 0) circle.by_place.try_emplace(place, circle.ends.size());
    if (venue && circle.server.listener == nullptr) {
      circle.server = server;
      circle.prefix = venue->prefix;
    }
    circle.ends.push_back(end);
  }

  // Where two processes claim one place, nothing shows which of them the others have met.
  void move_to(std::vector<Circle>& all) {
    for (Forming& circle : circles_) {
      if (!circle.is_contested) {
        all.push_back(std::move(circle.ends));
        continue;
      }
      for (const GroupEndpoint& end : circle.ends) all.push_back({end});
    }
  }

 private:
  struct Forming {
    Circle ends;
    std::map<int, std::size_t> by_place;
    StoreServer server;  // Without a client while no end has shown it.
    std::uint32_t prefix = 0;
    bool is_contested = false;
  };

  [[nodiscard]] bool may_have_met(const Forming& circle, const GroupEndpoint& end,
                                  const StoreServer& server) const {
    for (const GroupEndpoint* other : {&circle.ends.front(), &circle.ends.back()}) {
      if (ended_before(*other->member, *end.member) || ended_before(*end.member, *other->member) ||
          was_complete_before(*other, end) || was_complete_before(end, *other))
        return false;
    }
    if (server.client == nullptr || circle.server.client == nullptr) return true;
    if (circle.prefix != end.communicator->venue->prefix) return false;
    const Member& other = *circle.server.client;
    const bool same_world = other.world_id == end.member->world_id;
    if (same_world && end.communicator == end.member->world() &&
        circle.ends.front().communicator == circle.ends.front().member->world())
      return true;
    const bool are_near = same_world || other.snapshot == end.member->snapshot;
    return servers_.compare(circle.server, server) >=
           (are_near ? ServerMatch::unknown : ServerMatch::named);
  }

  const StoreServers& servers_;
  std::vector<Forming> circles_;
};

}  // namespace

std::vector<Circle> find_circles(std::span<const Member* const> members,
                                 const StoreServers& servers, bool by_world) {
  std::map<decltype(key_of({}, false)), std::vector<GroupEndpoint>> by_key;
  for (const Member* member : members) {
    for (const Communicator& own : member->trace().communicators) {
      const GroupEndpoint end{member, &own};
      if (own.members.empty() && member->holds(own)) by_key[key_of(end, by_world)].push_back(end);
    }
  }
  std::vector<Circle> circles;
  for (const auto& [key, ends] : by_key) {
    const bool by_ordinal = do_ordinals_agree(ends);
    std::map<int, CircleMaker> makers;
    for (const GroupEndpoint& end : ends) {
      if (by_ordinal || (have_all_joined(end) && !was_opened_again(end))) {
        makers.try_emplace(by_ordinal ? end.communicator->ordinal : 0, servers)
            .first->second.add(end);
      } else {
        circles.push_back({end});
      }
    }
    for (auto& [ordinal, maker] : makers) maker.move_to(circles);
  }
  return circles;
}

}  // namespace ddpdiag
