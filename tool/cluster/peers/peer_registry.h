// Which instances of `run` share an output folder now, and which are left from earlier runs.
//
// Each keeps files named INSTANCE.STATE in the board's `runs`. Clocks differ, so age says nothing:
// an instance belongs to this run if it has our launcher's id, or did something after we started.
#pragma once

#include <vector>

#include "tool/cluster/peers/shared_folder.h"

namespace ddpdiag {

struct Peer {
  std::string name;  // LAUNCH-RANDOM-HOST
  bool is_current = false;
  bool has_ended = false;

  [[nodiscard]] std::string host() const;
};

class PeerRegistry {
 public:
  explicit PeerRegistry(SharedFolder& shared);

  [[nodiscard]] const std::string& own_name() const { return own_name_; }

  // Shows those that started after us that we are not left from an earlier run. They then know
  // whom to miss if this host dies before the job is under way.
  void greet_newcomers();
  // For when the job has made progress. All its instances have started by then, and see this.
  void note_under_way();
  void note_ended(std::string_view last_snapshot);
  // It was heard from in another way.
  void note_current(const std::string& name) { current_.insert(name); }

  // Those of this run, and those that were there before us and may still be running.
  std::vector<Peer> peers();
  [[nodiscard]] std::optional<std::string> last_snapshot_of(const Peer& peer) const;

  // Removes our files and those of the peers.
  void clear(const std::vector<Peer>& peers);

 private:
  void show_life(std::string_view state);

  SharedFolder& shared_;
  std::string launch_;
  std::string own_name_;
  std::set<std::string> files_at_start_;
  std::set<std::string> seen_;
  std::set<std::string> current_;
  std::string sign_of_life_;
  bool is_under_way_ = false;
};

}  // namespace ddpdiag
