#include "tool/import/log/statements.h"

#include <fmt/core.h>

#include <algorithm>
#include <tuple>
#include <utility>

#include "analyzers/model/words.h"

namespace ddpdiag {
namespace {

// Other ranks print a little more before they notice.
constexpr std::uint64_t progress_to_outlive(Fatality fatality) {
  return fatality == Fatality::likely ? 5 : 2;
}

// Ranks that are told to end raise all sorts of errors. A scheduler may give its reason late.
bool counts_after_outside_end(const Statement& statement, MessageKind kind) {
  if (kind == MessageKind::outside || statement.kind == StatementKind::stack) return true;
  const KnownMessage* row = find_message(statement.text);
  return row != nullptr && kind == MessageKind::fault && row->cause == Cause::rank_killed &&
         row->accused == Accused::nobody;
}

}  // namespace

bool StatementList::was_outlived(const Entry& entry) const {
  const Fatality fatality = entry.weight.fatality;
  return fatality == Fatality::none ||
         (fatality != Fatality::certain &&
          progress_ >= entry.progress_before + progress_to_outlive(fatality));
}

StatementList::Entry* StatementList::add(Statement statement, std::string_view subject,
                                         Weight weight) {
  if (is_ended_from_outside_ && !counts_after_outside_end(statement, weight.kind)) return nullptr;
  is_ended_from_outside_ |= weight.kind == MessageKind::outside;
  if (statement.text.size() > max_text) statement.text.resize(max_text);
  if (!statement.stack.empty()) {
    if (statement.stack != last_stack_) last_stack_ = statement.stack;
    statement.stack = last_stack_;  // Ranks mostly have the same, and then share it.
  }
  if (weight.is_caught && first_seen_.size() < max_statements) {
    // The job has got over the same exception before, so it is one that it handles.
    const std::uint64_t first = first_seen_.emplace(subject, progress_).first->second;
    if (progress_ >= first + progress_to_outlive(weight.fatality)) weight.fatality = Fatality::none;
  }
  if (entries_.size() == max_statements) make_room();
  std::string key =
      fmt::format("{} {} {} {}", statement.host, statement.pid, statement.rank, subject);
  if (subject.empty()) key += std::to_string(orders_);
  const auto [known, is_new] = by_key_.try_emplace(key, orders_);
  if (!is_new) {
    Entry& old = entries_.at(known->second);
    if (!was_outlived(old) && old.statement.kind != StatementKind::stack) {
      // With no process to tell them apart, the later may be of a later attempt.
      if (statement.kind == StatementKind::message && statement.rank < 0 && statement.pid == 0 &&
          lines_since(old) >= lines_of_a_start)
        old.statement.text = std::move(statement.text);
      make_graver(old, weight);
      return nullptr;
    }
    entries_.erase(std::exchange(known->second, orders_));
  }
  Entry& entry = entries_[orders_] = {
      .statement = std::move(statement), .weight = weight, .order = orders_, .key = std::move(key)};
  ++orders_;
  make_graver(entry, weight);
  return &entry;
}

void StatementList::make_graver(Entry& entry, Weight weight) {
  entry.weight.fatality = std::min(entry.weight.fatality, weight.fatality);
  entry.weight.is_caught &= weight.is_caught;
  entry.progress_before = progress_at_error_ = progress_;
  entry.lines_before = lines_;
  if (entry.statement.kind == StatementKind::exception && !weight.is_caught &&
      weight.fatality != Fatality::none)
    uncaught_ = entry.order;
  const MessageKind kind = entry.weight.kind;
  if (weight.fatality == Fatality::certain && (is_error(kind) || kind == MessageKind::outside))
    see_end();
}

// The half that is kept is what may be a cause, and of equals the earlier.
void StatementList::make_room() {
  std::vector<const Entry*> all;
  all.reserve(entries_.size());
  for (const auto& [order, entry] : entries_) all.push_back(&entry);
  std::ranges::stable_sort(all, [&](const Entry* one, const Entry* other) {
    const auto key = [&](const Entry* entry) {
      return std::tuple{was_outlived(*entry), entry->weight.kind == MessageKind::note,
                        entry->weight.fatality != Fatality::certain};
    };
    if (key(one) != key(other)) return key(one) < key(other);
    return explains_more(one->weight.kind, other->weight.kind);
  });
  for (const Entry* entry : std::span{all}.subspan(max_statements / 2)) {
    by_key_.erase(entry->key);
    entries_.erase(std::uint64_t{entry->order});
    ++dropped_;
  }
}

StatementList::Entry* StatementList::latest_of(Rank rank, StatementKind kind,
                                               std::string_view words) {
  int left = 64;
  for (auto one = entries_.rbegin(); one != entries_.rend() && left-- > 0; ++one) {
    const Statement& statement = one->second.statement;
    if (statement.rank == rank && statement.kind == kind && holds(statement.text, words))
      return was_outlived(one->second) ? nullptr : &one->second;
  }
  return nullptr;
}

StatementList::Entry* StatementList::with_order(std::uint64_t order) {
  const auto found = entries_.find(order);
  return found == entries_.end() ? nullptr : &found->second;
}

void StatementList::see_success(const std::string& host, int pid) {
  const std::string process = fmt::format("{} {} ", host, pid);
  for (auto key = by_key_.lower_bound(process);
       key != by_key_.end() && key->first.starts_with(process); ++key)
    entries_.at(key->second).weight.fatality = Fatality::none;
}

void StatementList::see_retraction() {
  int left = 64;
  for (auto one = entries_.rbegin(); one != entries_.rend() && left-- > 0; ++one) {
    const KnownMessage* row = find_message(one->second.statement.text);
    if (row != nullptr && row->is_wait) one->second.weight.fatality = Fatality::none;
  }
}

const StatementList::Entry* StatementList::fatal_exception() const {
  const auto found = uncaught_ ? entries_.find(*uncaught_) : entries_.end();
  return found == entries_.end() || was_outlived(found->second) ? nullptr : &found->second;
}

bool StatementList::has_moved_since_end() const {
  return progress_at_end_ && progress_ >= *progress_at_end_ + progress_of_a_run;
}

bool StatementList::awaits_progress() const {
  return has_ended() || progress_ < progress_at_error_ + progress_to_outlive(Fatality::likely);
}

// In a run that shows no failure, the job may also have outlived an error without progress.
bool StatementList::is_excused(const Entry& entry, Finish finish) const {
  const auto& [kind, fatality, is_caught] = entry.weight;
  if (fatality == Fatality::certain) return false;
  if (is_caught) {
    const bool is_known = find_message(entry.statement.text) != nullptr;
    // More than a program prints on its way out. If a worker's error ends a job, its driver says
    // so.
    const std::uint64_t needed = entry.statement.stack.empty() || entry.statement.pid > 0 ? 3 : 12;
    return finish == Finish::stated || is_ended_from_outside_ ||
           (!is_known && lines_since(entry) >= needed);
  }
  // Connections break when the first rank leaves.
  return entry.statement.kind == StatementKind::message &&
         (finish == Finish::stated || (finish == Finish::claimed && kind == MessageKind::echo));
}

std::vector<Statement> StatementList::finish(Finish finish, bool has_failed) && {
  has_failed |= std::ranges::any_of(entries_, [&](const auto& one) {
    const Entry& entry = one.second;
    const bool is_final = entry.weight.fatality == Fatality::certain ||
                          entry.statement.kind == StatementKind::exception;
    return is_error(entry.weight.kind) && is_final && !entry.weight.is_caught &&
           !was_outlived(entry);
  });
  std::vector<Statement> statements;
  statements.reserve(entries_.size());
  for (auto& [order, entry] : entries_) {
    entry.statement.survived = was_outlived(entry) || (!has_failed && is_excused(entry, finish));
    statements.push_back(std::move(entry.statement));
  }
  return statements;
}

}  // namespace ddpdiag
