#include "tool/run/peer_watchers.h"

#include <unistd.h>

#include <utility>

#include "tool/run/launcher_grace.h"
#include "tool/run/signals.h"
#include "tool/system/clock.h"

namespace ddpdiag {
namespace {

constexpr Seconds pause_while_moving = 2;
constexpr Seconds pause_between_greetings = 1;
constexpr Seconds longest_turn = 45;
// The instance that reported may be gone by the time that --kill is due.
constexpr Seconds notice_lifetime = 35 * 60;

}  // namespace

PeerWatchers::PeerWatchers(const std::string& output_folder, Take take)
    : exchange_{output_folder.empty() ? nullptr : Exchange::join(output_folder)},
      take_{std::move(take)} {}

// For a command that could not be started.
PeerWatchers::~PeerWatchers() {
  if (exchange_) exchange_->withdraw();
}

void PeerWatchers::tick(const RingProgress& progress) {
  if (!exchange_) return;
  const Seconds now = monotonic_now();
  if (reported_at_ &&
      (progress.progress_at > *reported_at_ || now > *reported_at_ + notice_lifetime))
    reported_at_.reset();
  // One that reported its own command's failure kills nothing, and our ranks may hang for good.
  if (reported_at_ && now > notifier_checked_at_ + time_to_end_ranks) {
    notifier_checked_at_ = now;
    if (exchange_->has_notifier_ended()) reported_at_.reset();
  }
  if (progress.has_called) exchange_->note_under_way();
  if (now - greeted_at_ >= pause_between_greetings) {
    exchange_->greet_newcomers();
    greeted_at_ = now;
  }
  const bool was_idle = now - checked_at_ < progress.idle;
  if (!was_idle && now - checked_at_ < pause_while_moving) return;
  check_mail();
}

void PeerWatchers::check_mail() {
  if (!exchange_) return;
  const Exchange::Mail mail = exchange_->check_mail(take_);
  checked_at_ = monotonic_now();
  if (mail.answered) answered_at_ = checked_at_;
  if (mail.notice != Exchange::Notice::none) reported_at_ = notifier_checked_at_ = checked_at_;
  to_kill_ |= mail.notice == Exchange::Notice::kill;
  ranks_to_kill_.insert(ranks_to_kill_.end(), mail.pids_to_kill.begin(), mail.pids_to_kill.end());
}

std::vector<int> PeerWatchers::take_ranks_to_kill() {
  to_kill_ = false;
  reported_at_.reset();
  return std::exchange(ranks_to_kill_, {});
}

bool PeerWatchers::shares(const DiagnosedSnapshots& own) const {
  return exchange_ && own.is_partial() && exchange_->has_peers();
}

std::unique_ptr<DiagnosedSnapshots> PeerWatchers::complete(std::unique_ptr<DiagnosedSnapshots> own,
                                                           bool native_stacks) {
  if (!shares(*own)) return own;
  std::optional<PeerSnapshots> others = exchange_->ask(native_stacks, is_asked_to_end);
  check_mail();
  if (!others || is_reported()) return nullptr;
  const bool is_stale = monotonic_now() - own->own().taken_at > 1;
  return std::make_unique<DiagnosedSnapshots>(
      is_stale ? take_(native_stacks) : std::move(own->snapshots[0]), std::move(*others));
}

std::unique_ptr<DiagnosedSnapshots> PeerWatchers::complete_in_turn() {
  const Seconds deadline = monotonic_now() + longest_turn;
  for (; !is_reported() && !is_asked_to_end() && monotonic_now() < deadline; check_mail()) {
    if (!exchange_->is_round_open()) {
      if (auto whole = complete(std::make_unique<DiagnosedSnapshots>(take_(false)), false))
        return whole;
    }
    usleep(100'000);
  }
  return nullptr;
}

void PeerWatchers::notify(const DiagnosedSnapshots& seen, Exchange::Notice notice,
                          std::span<const Snapshot> ended_hang) {
  if (exchange_) exchange_->notify(seen.peers_concerned(), notice, ended_hang);
}

std::vector<std::vector<Snapshot>> PeerWatchers::take_ended_hangs() {
  return exchange_ ? exchange_->take_ended_hangs() : std::exchange(ended_hangs_, {});
}

void PeerWatchers::release(const std::string& name) {
  if (exchange_) exchange_->release(name);
}

std::unique_ptr<DiagnosedSnapshots> PeerWatchers::leave() {
  if (!exchange_) return nullptr;
  const std::unique_ptr<Exchange> exchange = std::move(exchange_);
  std::optional<PeerSnapshots> others = exchange->leave([&] { return take_(false); });
  if (others) ended_hangs_ = exchange->take_ended_hangs();
  if (!others || others->snapshots.empty()) return nullptr;
  return std::make_unique<DiagnosedSnapshots>(take_(false), std::move(*others));
}

}  // namespace ddpdiag
