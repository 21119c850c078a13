#include "analyzers/job/worlds.h"

#include <algorithm>
#include <deque>
#include <unordered_map>

#include "analyzers/job/placement.h"
#include "analyzers/job/startup.h"

namespace ddpdiag {
namespace {

// What ranks that mean to meet have in common. Not the master's name, which they may spell
// differently. Empty if unknown.
std::string meeting_point(const Member& member) {
  const Store store = store_of(member);
  if (store.port != 0) return std::to_string(store.port);
  if (has_store(member)) return store.host;
  const Communicator* world = member.world();
  const bool without_c10d = world != nullptr && member.trace().source == TraceSource::shim;
  return without_c10d ? world->name : std::string{member.nccl_world.name};
}

// A world, or one host's part of it, while its ranks are gathered.
struct Gathering {
  std::vector<Member*> members;
  std::set<Rank> ranks;
  std::set<std::string> meeting_points;
  std::set<const Snapshot*> hosts;
  StoreServer server;
  bool established = false;
  bool is_assumed = false;

  [[nodiscard]] const Member& first() const { return *members.front(); }
  [[nodiscard]] bool is_full() const { return std::ssize(ranks) >= first().world_size; }

  void add(Member& member) {
    ranks.insert(member.rank);
    if (std::string point = meeting_point(member); !point.empty()) meeting_points.insert(point);
    hosts.insert(member.snapshot);
    established |= is_established(member);
    members.push_back(&member);
  }
};

bool same_variable(const Member& one, const Member& other, const char* name) {
  return variable_of(*one.process, name) == variable_of(*other.process, name);
}

// A store's server returns from its constructor, and a first call finishes, only when every rank
// has started.
bool was_complete_before(const Member& earlier, const Member& later) {
  const Communicator* world = earlier.world();
  const Store store = store_of(earlier);
  if (!is_established(earlier)) return false;
  if (earlier.world_size == 1) return true;
  if (earlier.trace().source == TraceSource::shim) {
    return store.is_server && world->created_at < later.process->started_at;
  }
  if (earlier.is_imported()) return false;
  const auto& calls = world->collectives;
  const bool has_called = !calls.empty() && calls.front().state == CallState::finished;
  const Seconds first_call = has_called ? earlier.trace().start_of(calls.front()).time : 0;
  const bool called_before = first_call > 0 && first_call < later.process->started_at;
  return called_before ||
         (earlier.process->orphan && !later.process->orphan && !is_established(later));
}

// Ranks that were each given another id by mistake never get past NCCL's init.
bool have_other_nccl_worlds(const NcclWorld& one, const NcclWorld& other) {
  return !one.name.empty() && !other.name.empty() && one.name != other.name &&
         (one.is_ready || other.is_ready);
}

bool may_be_of_one_world(const Member& one, const Member& other) {
  return (one.helps == nullptr) == (other.helps == nullptr) &&
         !have_other_nccl_worlds(one.nccl_world, other.nccl_world);
}

bool are_of_one_allocation(const Member& one, const Member& other) {
  return share_variable(*one.process, *other.process, "PMIX_NAMESPACE") ||
         share_variable(*one.process, *other.process, "SLURM_JOB_ID");
}

// How well a rank fits some that were started on its host: 0 for not at all.
int fit(const Gathering& part, const Member& member) {
  const Member& first = part.first();
  const auto of_neighbours = [&](auto test) { return test(first) || test(*part.members.back()); };
  if (!may_be_of_one_world(first, member) ||
      !same_variable(first, member, "TORCHELASTIC_RESTART_COUNT") ||
      std::ranges::all_of(part.members, [&](auto* one) { return ended_before(*one, member); }) ||
      of_neighbours([&](const Member& other) { return was_complete_before(other, member); }))
    return 0;
  const bool same_launcher = of_neighbours([&](const Member& other) {
    const int parent = member.process->parent_pid;
    return parent > 0 && (other.process->parent_pid == parent || other.process->pid == parent);
  });
  const std::string point = meeting_point(member);
  const bool same_point = part.meeting_points.contains(point);
  const bool starting = !part.established && !is_established(member);
  if (part.ranks.contains(member.rank)) {
    // Two processes that were given one rank. With NCCL both may get past start-up.
    const bool alike = first.world_size == member.world_size && !member.is_imported();
    return same_point && alike && !part.is_full() && (same_launcher || starting) ? 1 : 0;
  }
  if (same_point) return same_launcher ? 5 : 4;
  if (point.empty() || part.meeting_points.empty()) return same_launcher ? 3 : 2;
  // Ranks that were launched together stay one job even when they disagree on the master.
  const bool same_launch = same_launcher || are_of_one_allocation(first, member);
  return same_launch && starting && !part.is_full() ? 1 : 0;
}

// A rank joins the latest part of its host that fits best.
void gather_on_host(std::deque<Gathering>& parts, Member& member) {
  Gathering* best = nullptr;
  int best_fit = 0;
  for (auto part = parts.rbegin(); part != parts.rend() && part->hosts.contains(member.snapshot);
       ++part) {
    if (const int part_fit = fit(*part, member); part_fit > best_fit) {
      best = &*part;
      best_fit = part_fit;
    }
  }
  (best != nullptr ? *best : parts.emplace_back()).add(member);
}

// Joins the parts of one launcher's run across hosts, on the best evidence first.
class HostJoiner {
 public:
  HostJoiner(std::deque<Gathering>& parts, const StoreServers& servers)
      : parts_{parts}, servers_{servers} {
    for (Gathering& part : parts) {
      for (const Member* member : part.members) {
        const Store store = store_of(*member);
        if (part.server.client == nullptr || part.server.listener == nullptr)
          part.server = servers.find(*member, store.host, store.port);
      }
    }
  }

  void join() {
    const bool all_meet_at_stores = std::ranges::none_of(parts_, needs_no_server);
    for (const Fit least : {Fit::seen, Fit::named, Fit::same_port, Fit::possible}) {
      // Hosts that were not seen to meet stay apart at first, and are too many to compare in pairs.
      std::unordered_map<std::size_t, std::set<std::size_t>> wholes_by_key;
      for (std::size_t index = 0; index < parts_.size(); ++index) {
        Gathering& part = parts_[index];
        if (part.members.empty()) continue;
        const auto keys = least == Fit::seen && all_meet_at_stores ? servers_.keys_of(part.server)
                                                                   : std::vector<std::size_t>{0};
        // Another host's attempts are filled in order.
        std::size_t first = index;
        for (const std::size_t key : keys) {
          for (const std::size_t whole : wholes_by_key[key]) {
            if (whole >= first) break;
            if (fit(parts_[whole], part) >= least) first = whole;
          }
        }
        if (first != index) merge(parts_[first], part, least < Fit::named);
        for (const std::size_t key : keys) wholes_by_key[key].insert(first);
      }
    }
  }

 private:
  enum class Fit : std::uint8_t { none, possible, same_port, named, seen };

  // It has an NCCL id, or is known from a dump or a log.
  static bool needs_no_server(const Gathering& part) {
    return (part.server.port == 0 && !has_store(part.first())) || part.first().is_imported();
  }

  static void merge(Gathering& whole, Gathering& part, bool is_guess) {
    // Whoever gives dumps or logs together says that they are of one job.
    whole.is_assumed |= part.is_assumed || (is_guess && !part.first().is_imported());
    if (whole.server.listener == nullptr && part.server.listener != nullptr)
      whole.server = part.server;
    for (Member* member : std::exchange(part, {}).members) whole.add(*member);
  }

  [[nodiscard]] Fit fit_at_one_point(const Gathering& whole, const Gathering& part) const {
    if (needs_no_server(part) || whole.first().is_imported()) return Fit::seen;
    const ServerMatch server_match = servers_.compare(whole.server, part.server);
    if (server_match == ServerMatch::seen) return Fit::seen;
    if (!whole.established && !part.established)
      return server_match == ServerMatch::named ? Fit::named : Fit::same_port;
    if (server_match == ServerMatch::different || servers_.has_namesake(whole.server) ||
        servers_.has_namesake(part.server))
      return Fit::none;
    return server_match == ServerMatch::named ? Fit::named : Fit::same_port;
  }

  [[nodiscard]] Fit fit(const Gathering& whole, const Gathering& part) const {
    const auto shares = [](const auto& large, const auto& small) {
      return std::ranges::any_of(small, [&](const auto& one) { return large.contains(one); });
    };
    if (shares(whole.hosts, part.hosts) || !may_be_of_one_world(whole.first(), part.first()))
      return Fit::none;
    const bool same_point = shares(whole.meeting_points, part.meeting_points);
    const bool starting = !whole.established && !part.established;
    if (shares(whole.ranks, part.ranks)) {
      // Two hosts that were given one --node-rank.
      const bool alike = whole.first().world_size == part.first().world_size;
      const bool are_doubles = same_point && alike && starting && !whole.is_full();
      return are_doubles && !part.first().is_imported() ? Fit::possible : Fit::none;
    }
    if (same_point) return fit_at_one_point(whole, part);
    const bool is_open =
        whole.meeting_points.empty() || part.meeting_points.empty() ||
        (starting && !whole.is_full() && are_of_one_allocation(whole.first(), part.first()));
    return is_open ? Fit::possible : Fit::none;
  }

  std::deque<Gathering>& parts_;
  const StoreServers& servers_;
};

}  // namespace

bool ended_before(const Member& earlier, const Member& later) {
  const auto& ending = earlier.process->ending;
  return earlier.snapshot == later.snapshot && earlier.is_gone() && !earlier.is_imported() &&
         ending && ending->time > 0 && ending->time < later.process->started_at;
}

std::vector<World> find_worlds(std::vector<Member> members, const StoreServers& servers) {
  std::map<std::pair<int, std::string>, std::deque<Gathering>> by_run;
  for (Member& member : members) {
    const Process& process = *member.process;
    const int imported_job = process.imported ? process.imported->job : 0;
    gather_on_host(by_run[{imported_job, variable_of(process, "TORCHELASTIC_RUN_ID")}], member);
  }
  std::vector<const Gathering*> wholes;
  for (auto& [run, parts] : by_run) {
    if (parts.front().hosts != parts.back().hosts) HostJoiner{parts, servers}.join();
    for (const Gathering& part : parts) {
      if (!part.members.empty()) wholes.push_back(&part);
    }
  }
  std::ranges::sort(wholes, {}, [](const Gathering* whole) { return whole->members.front(); });
  std::vector<World> worlds;
  for (const Gathering* whole : wholes) {
    World& world = worlds.emplace_back(World{.is_assumed = whole->is_assumed});
    world.members.reserve(whole->members.size());
    for (Member* member : whole->members) world.members.push_back(std::move(*member));
  }
  return worlds;
}

}  // namespace ddpdiag
