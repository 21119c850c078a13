// Lets the instances of `run` that share an output folder look at one job together.
//
// An instance that wants a look opens the next round, which one of them can. The others answer with
// a snapshot. Having reported, it leaves a notice for those whose ranks were concerned. While the
// job is healthy nothing is written, and each lists one small folder every few seconds.
#pragma once

#include <functional>
#include <memory>
#include <span>

#include "analyzers/model/snapshot.h"
#include "tool/cluster/peers/peer_registry.h"

namespace ddpdiag {

struct PeerSnapshots {
  std::vector<Snapshot> snapshots;  // One that did not answer is out of reach.
  std::vector<std::string> senders;
};

struct Recipient {
  std::string name;
  std::vector<int> pids;  // Of its ranks that are concerned.
};

class Exchange {
 public:
  // Nothing if the folder cannot serve.
  static std::unique_ptr<Exchange> join(const std::string& output_folder);
  Exchange(const Exchange&) = delete;

  enum class Notice : std::uint8_t { none, reported, kill };
  struct Mail {
    bool answered = false;
    Notice notice = Notice::none;
    std::vector<int> pids_to_kill;
  };
  // Answers an open round with what `take(native_stacks)` gives, and reads new notices.
  Mail check_mail(const std::function<Snapshot(bool)>& take);
  // `ended_hang` is left for whichever of them writes the final report.
  void notify(const std::vector<Recipient>& peers, Notice notice,
              std::span<const Snapshot> ended_hang = {});
  // Those that came with notices since the last call.
  std::vector<std::vector<Snapshot>> take_ended_hangs();

  // True for one instance, until it releases the name, and for all if the folder fails.
  bool claim(const std::string& name);
  void release(const std::string& name);

  [[nodiscard]] bool has_peers() { return !registry_.peers().empty(); }
  // The instance whose notice came last.
  [[nodiscard]] bool has_notifier_ended();
  [[nodiscard]] bool is_round_open() const;
  // Nothing if another instance is asking, or if `give_up` says so in the meantime.
  std::optional<PeerSnapshots> ask(bool native_stacks, const std::function<bool()>& give_up);

  void greet_newcomers() { registry_.greet_newcomers(); }
  void note_under_way() { registry_.note_under_way(); }
  // For the last of this run to leave, returns the others' last snapshots and clears the board.
  std::optional<PeerSnapshots> leave(const std::function<Snapshot()>& take_last);
  void withdraw();
  // True for one instance at most.
  bool is_first_to_leave();

 private:
  explicit Exchange(SharedFolder shared);
  std::vector<std::string> read_new_events();
  void read_notice(const std::string& event, Mail& mail);
  void fetch_ended_hangs();
  [[nodiscard]] std::uint64_t last_round() const;
  std::optional<PeerSnapshots> collect_answers(const std::string& round,
                                               const std::function<bool()>& give_up);

  SharedFolder shared_;
  PeerRegistry registry_{shared_};
  std::set<std::string> events_;
  std::vector<std::string> unread_;
  Seconds round_opened_at_ = -1e9;
  std::set<std::string> silent_;  // They are not waited for again at length.
  int notice_count_ = 0;
  std::map<std::string, Seconds> seen_ended_at_;
  std::string last_notice_;
  std::vector<std::string> kill_notices_;
  std::vector<std::vector<Snapshot>> ended_hangs_;
};

}  // namespace ddpdiag
