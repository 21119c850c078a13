// The board's `events` holds, for round N: the folder N.round for the answers, N.INSTANCE.look or
// .inspect as the request, and N.done. Notices end in .reported or .kill, and list instances with
// their ranks' pids. NOTICE.hang has the snapshots of a job that was ended. NAME.claim is a folder.
#include "tool/cluster/peers/exchange.h"

#include <fmt/format.h>
#include <fmt/ranges.h>
#include <unistd.h>

#include <algorithm>

#include "analyzers/model/words.h"
#include "tool/bundle/redact.h"
#include "tool/bundle/snapshot_json.h"
#include "tool/collect/proc/proc_file.h"
#include "tool/system/clock.h"
#include "tool/system/file.h"

namespace ddpdiag {
namespace {

constexpr Seconds time_to_answer = 15;
// For one that has been silent before, or that may be left from an earlier run.
constexpr Seconds second_chance = 3;
constexpr Seconds longest_round = 2 * time_to_answer;
constexpr useconds_t poll_interval = 100'000;

std::string published(Snapshot snapshot) {
  redact({&snapshot, 1});
  return snapshot_to_json(snapshot);
}

class Answers {
 public:
  // Time goes on for an instance that has ended, or its ranks would for ever have only just died.
  void add(const Peer& peer, const std::optional<std::string>& text, Seconds age = 0) {
    Snapshot snapshot{peer.host(), "its `ddpdiag run` stopped answering through the shared folder"};
    try {
      if (text) snapshot = std::move(reader_.read(*text).at(0));
    } catch (const std::exception& error) {
      snapshot.out_of_reach = fmt::format("its snapshot cannot be read, because {}", error.what());
    }
    snapshot.taken_at += age;
    for (Process& process : snapshot.processes) {
      if (process.idle) *process.idle += age;
    }
    // A host may have several instances.
    if (!snapshot.out_of_reach.empty() && !silent_hosts_.insert(snapshot.host).second) return;
    result_.snapshots.push_back(std::move(snapshot));
    result_.senders.push_back(peer.name);
  }

  PeerSnapshots take() { return std::move(result_); }

 private:
  SnapshotReader reader_;
  PeerSnapshots result_;
  std::set<std::string> silent_hosts_;
};

}  // namespace

std::unique_ptr<Exchange> Exchange::join(const std::string& output_folder) {
  SharedFolder shared{output_folder + "/.ddpdiag"};
  return std::unique_ptr<Exchange>{shared.open() ? new Exchange{std::move(shared)} : nullptr};
}

Exchange::Exchange(SharedFolder shared)
    : shared_{std::move(shared)}, events_{shared_.list("events")} {}

std::vector<std::string> Exchange::read_new_events() {
  std::set<std::string> now = shared_.list("events");
  for (const std::string& event : now) {
    if (events_.contains(event)) continue;
    if (event.ends_with(".round")) round_opened_at_ = monotonic_now();
    unread_.push_back(event);
  }
  if (!now.empty()) events_ = std::move(now);
  return std::exchange(unread_, {});
}

std::uint64_t Exchange::last_round() const {
  std::uint64_t last = 0;
  for (const std::string& event : events_) {
    if (event.ends_with(".round")) last = std::max(last, leading_number<std::uint64_t>(event));
  }
  return last;
}

bool Exchange::is_round_open() const {
  return monotonic_now() - round_opened_at_ < longest_round &&
         !events_.contains(fmt::format("{}.done", last_round()));
}

Exchange::Mail Exchange::check_mail(const std::function<Snapshot(bool)>& take) {
  Mail mail;
  const std::string& own_name = registry_.own_name();
  for (const std::string& event : read_new_events()) {
    if (event.find(own_name) != std::string::npos) continue;
    if (event.ends_with(".look") || event.ends_with(".inspect")) {
      const auto round = leading_number<std::uint64_t>(event);
      if (events_.contains(fmt::format("{}.done", round))) continue;
      shared_.post(fmt::format("events/{}.round/{}", round, own_name),
                   published(take(event.ends_with(".inspect"))));
      mail.answered = true;
    } else if (event.ends_with(".reported") || event.ends_with(".kill")) {
      read_notice(event, mail);
    }
  }
  return mail;
}

void Exchange::read_notice(const std::string& event, Mail& mail) {
  const std::string text = shared_.read("events/" + event).value_or("");
  const Notice notice = event.ends_with(".kill") ? Notice::kill : Notice::reported;
  for (const std::string_view line : tokens(text, "\n")) {
    if (!line.starts_with(registry_.own_name())) continue;
    mail.notice = std::max(mail.notice, notice);
    last_notice_ = event;
    if (notice != Notice::kill) return;
    kill_notices_.push_back(event);
    for (const std::string_view pid : tokens(line.substr(registry_.own_name().size())))
      mail.pids_to_kill.push_back(leading_number(pid));
  }
}

bool Exchange::has_notifier_ended() {
  return std::ranges::any_of(registry_.peers(), [&](const Peer& peer) {
    return peer.has_ended && last_notice_.find(peer.name) != std::string::npos;
  });
}

void Exchange::notify(const std::vector<Recipient>& peers, Notice notice,
                      std::span<const Snapshot> ended_hang) {
  if (peers.empty()) return;
  shared_.make_folder("events");
  const std::string name =
      fmt::format("events/notice{}.{}.{}", ++notice_count_, registry_.own_name(),
                  notice == Notice::kill ? "kill" : "reported");
  if (!ended_hang.empty()) {
    std::vector<Snapshot> copy{ended_hang.begin(), ended_hang.end()};
    redact(copy);
    shared_.post(name + ".hang", snapshots_to_json(copy));
  }
  std::string text;
  for (const auto& [peer, pids] : peers) text += fmt::format("{} {}\n", peer, fmt::join(pids, " "));
  shared_.post(name, text);
}

void Exchange::fetch_ended_hangs() {
  for (const std::string& notice : std::exchange(kill_notices_, {})) {
    try {
      if (const auto text = shared_.read("events/" + notice + ".hang"))
        ended_hangs_.push_back(snapshots_from_json(*text));
    } catch (const Error&) {
      continue;  // That hang has a report of its own.
    }
  }
}

std::vector<std::vector<Snapshot>> Exchange::take_ended_hangs() {
  fetch_ended_hangs();
  return std::exchange(ended_hangs_, {});
}

bool Exchange::claim(const std::string& name) {
  shared_.make_folder("events");
  return shared_.claim(fmt::format("events/{}.claim", name));
}

void Exchange::release(const std::string& name) {
  shared_.remove(fmt::format("events/{}.claim", name));
}

std::optional<PeerSnapshots> Exchange::ask(bool native_stacks,
                                           const std::function<bool()>& give_up) {
  unread_ = read_new_events();
  const std::uint64_t round = last_round() + 1;
  const std::string folder = fmt::format("events/{}.round", round);
  shared_.make_folder("events");
  if (is_round_open() || !shared_.make_folder(folder)) return std::nullopt;
  const std::string request = fmt::format("events/{}.{}.{}", round, registry_.own_name(),
                                          native_stacks ? "inspect" : "look");
  shared_.post(request);
  std::optional<PeerSnapshots> answers = collect_answers(folder, give_up);
  shared_.post(fmt::format("events/{}.done", round));
  shared_.remove(request);
  // The latest round stays, so that the next one gets a new number.
  for (const char* part : {"round", "done"})
    shared_.remove(fmt::format("events/{}.{}", round - 1, part));
  return answers;
}

std::optional<PeerSnapshots> Exchange::collect_answers(const std::string& round,
                                                       const std::function<bool()>& give_up) {
  std::vector<Peer> peers;
  std::set<std::string> answered;
  const Seconds start = monotonic_now();
  const auto is_awaited = [&](const Peer& peer) {
    const bool is_expected = peer.is_current && !silent_.contains(peer.name);
    return !peer.has_ended && !answered.contains(peer.name) &&
           monotonic_now() - start < (is_expected ? time_to_answer : second_chance);
  };
  do {
    usleep(poll_interval);
    if (give_up()) return std::nullopt;
    peers = registry_.peers();
    answered = shared_.list(round);
  } while (std::ranges::any_of(peers, is_awaited));

  Answers answers;
  for (const Peer& peer : peers) {
    if (peer.has_ended) {
      const Seconds ended_at = seen_ended_at_.try_emplace(peer.name, start).first->second;
      answers.add(peer, registry_.last_snapshot_of(peer), start - ended_at);
    } else if (answered.contains(peer.name)) {
      registry_.note_current(peer.name);
      silent_.erase(peer.name);
      answers.add(peer, shared_.read(round + '/' + peer.name));
    } else if (peer.is_current) {
      silent_.insert(peer.name);
      answers.add(peer, std::nullopt);
    }
  }
  return answers.take();
}

void Exchange::withdraw() {
  registry_.clear({});
  shared_.remove_if_empty("");
}

bool Exchange::is_first_to_leave() {
  std::string lowest_name = registry_.own_name();
  for (const Peer& peer : registry_.peers()) {
    if (peer.has_ended) return false;
    if (peer.is_current) lowest_name = std::min(lowest_name, peer.name);
  }
  shared_.make_folder("events");
  return shared_.make_folder("events/first." + lowest_name);
}

std::optional<PeerSnapshots> Exchange::leave(const std::function<Snapshot()>& take_last) {
  const std::size_t count = registry_.peers().size();
  if (count > 0) registry_.note_ended(published(take_last()));
  std::vector<Peer> peers = registry_.peers();
  if (peers.size() < count) return std::nullopt;  // Another was last too, and clears the board.
  const bool has_strangers =
      std::erase_if(peers, [](const Peer& one) { return !one.is_current; }) > 0;
  if (!std::ranges::all_of(peers, &Peer::has_ended)) return std::nullopt;
  Answers answers;
  for (const Peer& peer : peers) {
    const auto text = registry_.last_snapshot_of(peer);
    if (!text) return std::nullopt;
    answers.add(peer, text);
  }
  fetch_ended_hangs();
  registry_.clear(peers);
  if (!has_strangers) shared_.remove("events");
  shared_.remove_if_empty("");
  return answers.take();
}

}  // namespace ddpdiag
