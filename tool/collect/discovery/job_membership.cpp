#include "tool/collect/discovery/job_membership.h"

#include <algorithm>
#include <deque>

#include "analyzers/libraries/launchers.h"

namespace ddpdiag {
namespace {

constexpr std::size_t max_depth = 256;  // A census is not atomic: a reused pid could close a loop.

std::string_view file_name(std::string_view path) { return path.substr(path.rfind('/') + 1); }

// Everything below one of these is one job.
bool is_launcher(const ListedProcess& entry) {
  const auto& words = entry.command;
  // Python names the program after its own options; `timeout 9 torchrun` is no launcher itself.
  const auto end = words.begin() + std::min<std::size_t>(words.size(), entry.is_python ? 4 : 1);
  return std::any_of(words.begin(), end,
                     [](const std::string& word) { return is_launcher_name(file_name(word)); });
}

bool is_multiprocessing_child(const ListedProcess& entry) {
  return std::any_of(entry.command.begin(), entry.command.end(), [](const std::string& word) {
    return word.starts_with("from multiprocessing.");
  });
}

// Python runs many.
bool are_one_program(const ListedProcess& one, const ListedProcess& other) {
  return !one.is_python && !one.command.empty() && !other.command.empty() &&
         one.command.front() == other.command.front();
}

bool is_loopback(const std::string& host) {
  return host == "localhost" || is_loopback_address(host);
}

template <class Item, class Match>
bool any_pair(const Item& ones, const Item& others, Match match) {
  return std::find_first_of(ones.begin(), ones.end(), others.begin(), others.end(), match) !=
         ones.end();
}

bool names_port(const ListedProcess& entry, int port) {
  return std::any_of(entry.masters.begin(), entry.masters.end(),
                     [&](const Master& master) { return master.port == port; });
}

bool share_master(const ListedProcess& one, const ListedProcess& other) {
  return any_pair(one.masters, other.masters, [&](const Master& left, const Master& right) {
    if (!is_loopback(left.host)) return left == right;
    return is_loopback(right.host) && left.port == right.port && one.network == other.network;
  });
}

// To each other, or both to the master of `one`.
bool are_connected(const ListedProcess& one, const ListedProcess& other) {
  return any_pair(one.sockets, other.sockets, [&](const Socket& near, const Socket& far) {
    if (near.listening || (one.network != other.network && is_loopback(near.peer_address))) {
      return false;
    }
    if (near.peer_port == far.peer_port && near.peer_address == far.peer_address) {
      return names_port(one, near.peer_port);
    }
    return near.peer_port == far.local_port && near.local_port == far.peer_port &&
           near.peer_address == far.local_address && near.local_address == far.peer_address;
  });
}

class Search {
 public:
  explicit Search(const ProcessList& listed) : listed_{listed} {
    for (const auto& [pid, entry] : listed) {
      children_.emplace(entry.parent_pid, pid);
      placements_[pid] = placement_in(entry.environment);
    }
  }

  std::set<int> from(int start) {
    add_tree(start);
    const bool has_trainer = std::any_of(members_.begin(), members_.end(),
                                         [&](int pid) { return listed_.at(pid).trains; });
    // A helper such as a decoder belongs to the rank above it.
    const std::vector<int> line = ancestry(start);
    const auto owner =
        std::find_if(line.begin(), line.end(), [&](int pid) { return listed_.at(pid).trains; });
    add_family(has_trainer || owner == line.end() ? start : *owner);
    for (; !unexplored_.empty(); unexplored_.pop_front()) {
      const int member = unexplored_.front();
      for (const auto& [pid, entry] : listed_) {
        if (!members_.contains(pid) && are_kin(member, pid)) add_family(pid);
      }
    }
    members_.insert(starters_.begin(), starters_.end());
    return members_;
  }

 private:
  // `pid`, its parent, and so on.
  [[nodiscard]] std::vector<int> ancestry(int pid) const {
    std::vector<int> line;
    for (; listed_.contains(pid) && line.size() < max_depth; pid = listed_.at(pid).parent_pid) {
      line.push_back(pid);
    }
    return line;
  }

  void add_tree(int root) {
    for (std::vector<int> pending{root}; !pending.empty();) {
      const int pid = pending.back();
      pending.pop_back();
      if (!members_.insert(pid).second) continue;
      unexplored_.push_back(pid);
      for (auto [child, end] = children_.equal_range(pid); child != end; ++child) {
        pending.push_back(child->second);
      }
    }
  }

  // The tree of the highest process that `pid` is surely a part of.
  void add_family(int pid) {
    const std::vector<int> line = ancestry(pid);
    // A launcher's forked child only shares its command line.
    const auto launcher = std::find_if(line.begin(), line.end(), [&](int above) {
      return is_launcher(listed_.at(above)) && !listed_.at(above).forked;
    });
    if (launcher != line.end()) return add_tree(*launcher);
    std::size_t top = 0;
    for (std::size_t up = 1; up < line.size() && is_part_of(line[up - 1], line[up]); ++up) {
      if (listed_.at(line[up]).is_python || listed_.at(line[up]).trains) top = up;
    }
    add_tree(line[top]);
    // A script that started it may have started other jobs too, so it comes without its children.
    if (top + 1 == line.size()) return;
    const ListedProcess& starter = listed_.at(line[top + 1]);
    if (starter.trains || (starter.uses_zmq && listed_.at(line[top]).uses_zmq))
      starters_.insert(line[top + 1]);
  }

  [[nodiscard]] bool is_part_of(int child, int parent) const {
    const ListedProcess& entry = listed_.at(child);
    const Placement& placement = placements_.at(child);
    return (entry.forked && entry.is_python && listed_.at(parent).is_python) ||
           (entry.forked && entry.trains && are_one_program(entry, listed_.at(parent))) ||
           (is_multiprocessing_child(entry) && listed_.at(parent).is_python) ||
           (!placement.scheme.empty() && placement == placements_.at(parent));
  }

  // The nearest ancestor that does not share its rank.
  [[nodiscard]] int launched_by(int pid) const {
    for (const int above : ancestry(pid)) {
      if (placements_.at(above) != placements_.at(pid)) return above;
    }
    return 0;
  }

  [[nodiscard]] bool launched_together(int one, int other) const {
    const Placement& left = placements_.at(one);
    const Placement& right = placements_.at(other);
    if (right.scheme.empty()) return false;
    // Slurm's own daemon starts the tasks of an srun.
    const ListedProcess& entry = listed_.at(one);
    if (!entry.command.empty() && file_name(entry.command[0]) == "srun" && !right.job.empty()) {
      return right.job.starts_with(variable(entry.environment, "SLURM_JOB_ID") + '.');
    }
    if (left.scheme != right.scheme || left.world_size != right.world_size) return false;
    if (!left.job.empty() || !right.job.empty()) return left.job == right.job;
    // One shell may start many jobs with RANK by hand. Those are told apart by their masters.
    return left.scheme != "RANK" && launched_by(one) > 1 && launched_by(one) == launched_by(other);
  }

  [[nodiscard]] bool are_kin(int member, int pid) const {
    const ListedProcess& one = listed_.at(member);
    const ListedProcess& other = listed_.at(pid);
    if (launched_together(member, pid)) return true;
    // Ray's driver sends each task straight to its actor.
    if (one.uses_ray && other.uses_ray && (one.trains || other.trains) && are_connected(one, other))
      return true;
    // Until all have come to NCCL's init, nothing else joins the ranks of a native program.
    const bool are_twins =
        one.parent_pid == other.parent_pid && one.parent_pid > 1 && are_one_program(one, other);
    return one.trains && other.trains &&
           (are_twins || share_master(one, other) || are_connected(one, other));
  }

  const ProcessList& listed_;
  std::multimap<int, int> children_;
  std::map<int, Placement> placements_;
  std::set<int> members_;
  std::set<int> starters_;
  std::deque<int> unexplored_;
};

}  // namespace

std::set<int> job_around(const ProcessList& listed, int pid) {
  return listed.contains(pid) ? Search{listed}.from(pid) : std::set<int>{};
}

bool reaches_master(const ListedProcess& entry) {
  return std::any_of(entry.sockets.begin(), entry.sockets.end(), [&](const Socket& socket) {
    return !socket.connecting && names_port(entry, socket.peer_port);
  });
}

}  // namespace ddpdiag
