// Random clusters in which a rank's number is no identity: two jobs on like ports, each with groups
// on stores of their own, several worlds at once or in turn, helpers, and rings that lack groups.
// A model runs them, and records as the shim does.
#pragma once

#include <set>

#include "tests/analyzers/property/runtime.h"

namespace ddpdiag::testing {

class ClusterRuntime {
 public:
  explicit ClusterRuntime(Random& random);

  // Moves one process. A sleep ends only when nothing else can happen. False when nothing can move.
  bool step();

  [[nodiscard]] bool has_finished() const;
  [[nodiscard]] std::vector<Snapshot> snapshots() const;

  // Which of the two a process in a snapshot really belongs to.
  [[nodiscard]] static int job_of(const Process& process);

 private:
  struct ModelGroup {
    enum class Kind : std::uint8_t { world, listed, side };
    Kind kind = Kind::world;
    std::string name;
    int port = 0;
    std::vector<int> members;  // Processes, by group rank.
    std::vector<Rank> list;
    std::set<int> unrecorded_by;
  };

  struct Action {
    enum class Kind : std::uint8_t { create, call, start_call, close, sleep };
    Kind kind = Kind::sleep;
    int group = 0;
  };

  struct ModelProcess {
    int job = 0;
    int host = 0;
    int parent = -1;  // For a helper.
    std::map<std::string, std::string> environment;
    std::vector<Action> actions;
    std::size_t next = 0;
    bool has_begun_next = false;

    [[nodiscard]] std::span<const Action> begun() const {
      return std::span{actions}.first(next + (has_begun_next ? 1 : 0));
    }
  };

  void draw_job(int job);
  std::vector<int> launch(int job, int count);
  int open(ModelGroup group);
  void draw_work(std::span<const int> groups);
  void add_helpers(std::span<const int> ranks);
  [[nodiscard]] int count_of(int process, int group, bool creations) const;
  [[nodiscard]] bool all_have(int group, int count, bool creations) const;
  [[nodiscard]] bool can_go_on(int process) const;
  [[nodiscard]] bool is_done(int process) const;
  [[nodiscard]] std::string master_of(int job) const;
  void record(int index, Process& process) const;
  void connect(std::vector<Snapshot>& hosts) const;

  Random& random_;
  enum class Network : std::uint8_t { loopback, like_names, own_names } network_;
  std::vector<ModelGroup> groups_;
  std::vector<ModelProcess> processes_;
};

}  // namespace ddpdiag::testing
