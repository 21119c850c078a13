// Which of a job's unfinished calls can finish. A call needs its stream to reach it and every
// member to join it; a rank that has not joined needs a thread that is free or whose wait can end.
//
// It is solved twice: first with no rank moving, which shows what is held up by whom, and then with
// every free thread moving, which leaves only what can never finish.
#pragma once

#include <deque>
#include <map>
#include <unordered_map>

#include "analyzers/progress/dependencies.h"
#include "analyzers/progress/wait_graph.h"

namespace ddpdiag {

// The two calls differ in a way that neither can finish.
bool hang_together(const Group& group, Operation one, Operation other);

class WaitModel {
 public:
  using Node = Dependencies::Node;
  struct Pending;

  // The calls that pair with each other: one collective, or a send and its receive.
  struct Meeting {
    Node finishes = 0;
    RankSet absent;
    RankSet delayed;  // Present, but their streams have not got there.
    bool mismatch = false;
    std::vector<const Pending*> present;
  };

  // Calls of one rank that were launched together.
  struct Batch {
    Node starts = 0;
    Node finishes = 0;
    std::vector<const Pending*> calls;
    std::vector<const Batch*> earlier;  // The unfinished ones that it comes right after.
  };

  struct Pending {
    const Group* group = nullptr;
    const GroupEndpoint* end = nullptr;
    const Call* call = nullptr;
    Batch* batch = nullptr;
    Meeting* meeting = nullptr;
    Node finishes = 0;         // With its meeting, unless NCCL may buffer it.
    bool is_entering = false;  // A thread is still making it, so its batch has not been launched.
  };

  explicit WaitModel(const Job& job);
  WaitModel(const WaitModel&) = delete;

  // By Call::order.
  [[nodiscard]] const std::map<std::uint64_t, Pending>& pending_of(const Member& member) const;

  // The group that a thread is creating or closing, and who has yet to do so.
  struct GroupWait {
    const Group* group = nullptr;
    const GroupEndpoint* end = nullptr;
    RankSet awaited;
  };
  [[nodiscard]] GroupWait group_wait(const Member& member, const Wait& wait) const;

  // It needs nobody to do anything more.
  [[nodiscard]] bool is_under_way(Node node) const { return unaided_.happens(node); }
  [[nodiscard]] bool can_happen(Node node) const { return aided_.happens(node); }
  // The call that keeps the batch from finishing in one of those two solutions, or null.
  [[nodiscard]] const Pending* first_held(const Batch& batch,
                                          bool (WaitModel::*happens)(Node) const) const;
  [[nodiscard]] bool can_end(const Blocked& blocked) const;
  [[nodiscard]] bool can_move(const Member& member) const;

 private:
  void add_pending(const Group& group, const GroupEndpoint& end);
  void hold_unlaunched(const Member& member);
  void hold_behind_loading(const Member& member);
  void order_streams(std::map<std::uint64_t, Pending>& calls);
  void meet(const Group& group);
  void meet_collective(const Group& group, std::uint64_t seq);
  void meet_transfer(Pending& pending);
  void join(Meeting& meeting, const GroupEndpoint& end, const Call& call);
  // Returns that rank's coming.
  Node await(Meeting& meeting, const Group& group, Rank rank);
  void await_connection(const Pending& pending, Rank rank);
  void add_ways_to_move(const Member& member, std::vector<Node>& given);
  void add_thread(const Member& member, const Blocked& blocked);
  void note_delays();
  [[nodiscard]] RankSet yet_to(WaitKind kind, const Group& group) const;
  Batch* new_batch();
  Meeting& new_meeting();
  Pending* find(const Member& member, const Call& call);
  [[nodiscard]] std::size_t index_of(const Member& member) const {
    return &member - job_.members.data();
  }

  const Job& job_;
  bool is_live_ = false;
  Dependencies unaided_;
  Dependencies aided_;
  Node never_ = 0;
  Node unknown_rank_ = 0;
  std::vector<Node> moves_;
  std::vector<std::map<std::uint64_t, Pending>> pending_;
  std::deque<Meeting> meetings_;
  std::deque<Batch> batches_;
  std::unordered_map<const Blocked*, Node> threads_;
  std::unordered_map<const Communicator*, std::pair<const Group*, const GroupEndpoint*>> ends_;
  // Worked out once for all ranks that share them.
  std::unordered_map<const void*, std::vector<const Call*>> unfinished_;  // By list.
  std::unordered_map<const Group*, Node> creations_;
  mutable std::map<std::pair<const Group*, WaitKind>, RankSet> awaited_;
};

}  // namespace ddpdiag
