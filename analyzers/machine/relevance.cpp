#include "analyzers/machine/relevance.h"

#include <algorithm>

#include "analyzers/libraries/xids.h"
#include "analyzers/model/words.h"

namespace ddpdiag {
namespace {

bool overlap(const RankSet& one, const RankSet& other) {
  return one.without(other).size() < one.size();
}

// A job gets over most errors that a link counts, so they must have come about when it stopped.
bool is_recent(const Clue& clue, const Job& job) {
  constexpr Seconds lead = 60;
  const Member* member = clue.ranks.empty() ? nullptr : job.member(clue.ranks.front());
  if (clue.reading.time == 0 || member == nullptr) return true;
  const Process& process = *member->process;
  const Seconds stopped =
      std::min(member->snapshot->taken_at - process.idle.value_or(0),
               process.ending ? process.ending->time : member->snapshot->taken_at);
  return clue.reading.time >= stopped - lead;
}

// Any rank's fault shows in these, and often first on another rank.
bool is_shared(const Finding& finding) {
  return finding.cause == Cause::transport_stall || finding.cause == Cause::rank_absent ||
         finding.cause == Cause::device_error || finding.cause == Cause::rendezvous;
}

Relevance relevance_of_gpu(const Clue& clue, const Finding& finding, bool is_culprits) {
  const Reading& reading = clue.reading;
  const bool is_tied = clue.is_exact || !reading.source.empty();
  if (is_breakdown(reading)) {
    const bool may_be_old = reading.timing == Timing::unknown && reading.sign != Sign::xid &&
                            reading.sign != Sign::gpu_lost;
    if (is_culprits)
      return is_tied || is_shared(finding) ? Relevance::machine : Relevance::possible;
    return is_shared(finding) && !may_be_old ? Relevance::machine : Relevance::none;
  }
  if (!is_culprits) return Relevance::none;
  if (reading.sign == Sign::gpu_silent) return Relevance::possible;
  if (reading.sign == Sign::nvlink_errors && finding.cause == Cause::transport_stall)
    return Relevance::possible;
  if (reading.sign != Sign::xid || !is_tied) return Relevance::none;
  return meaning_of_xid(reading).kind == XidKind::program && finding.cause == Cause::device_error
             ? Relevance::program
             : Relevance::possible;
}

Relevance relevance_of_port(const Clue& clue, const Finding& finding, const Job& job,
                            bool is_culprits) {
  const Reading& reading = clue.reading;
  const bool is_on_one_host = !job.members.empty() && !job.members.front().is_imported() &&
                              !job.spans_hosts() && job.unseen_ranks().empty();
  if ((!is_culprits && !is_shared(finding)) || (!clue.is_exact && is_on_one_host))
    return Relevance::none;
  const bool is_sure =
      clue.is_exact || (reading.timing == Timing::during_job && is_shared(finding));
  return is_sure && reading.sign != Sign::port_errors ? Relevance::machine : Relevance::possible;
}

// An error may name another file system than the one that is full.
Relevance relevance_of_full_disk(const Reading& full, std::string_view error) {
  constexpr double containers_default_shm = 64 << 20;
  const bool is_shm = full.part == "/dev/shm";
  const std::size_t quote = error.find(": '/");
  if (quote != error.npos ? !error.substr(quote + 3).starts_with(full.part)
                          : !is_shm && holds_any(error, {"shm", "shared memory", "</torch_"}))
    return Relevance::none;
  return is_shm && full.value == containers_default_shm ? Relevance::program : Relevance::machine;
}

Relevance relevance_of_storage(const Clue& clue, const Trouble& trouble) {
  const Reading& reading = clue.reading;
  const Suspects& suspects = trouble.suspicion.suspects;
  if (reading.sign == Sign::disk_full)
    return suspects.space ? relevance_of_full_disk(reading, trouble.error) : Relevance::none;
  if (!suspects.storage) return Relevance::none;
  const bool is_sure = clue.is_exact ? !reading.part.empty()
                                     : reading.sign == Sign::disk_errors && !suspects.network;
  return is_sure ? Relevance::machine : Relevance::possible;
}

// A quota that all ranks share is one of the job's settings.
Relevance relevance_of_load(const Clue& clue, const Trouble& trouble, const Job& job) {
  constexpr double nearly_always = 0.75;
  const Reading& reading = clue.reading;
  if (reading.sign == Sign::io_pressure && !trouble.suspicion.suspects.storage)
    return Relevance::none;
  if (reading.sign != Sign::cpu_throttled) return Relevance::possible;
  if (!trouble.is_starved || reading.value < nearly_always) return Relevance::none;
  return clue.ranks.size() < job.members.size() ? Relevance::machine : Relevance::possible;
}

}  // namespace

bool is_breakdown(const Reading& reading) {
  // Pinning gigabytes of memory holds the driver's lock, and with it every GPU, for seconds.
  constexpr Seconds longest_lock = 5;
  switch (reading.sign) {
    case Sign::gpu_lost:
    case Sign::gpu_needs_reset:
    case Sign::memory_errors:
    case Sign::nvlink_failures:
    case Sign::switch_error:
    case Sign::host_failed:
      return true;
    case Sign::gpu_silent:
      return !reading.part.empty() || reading.value >= longest_lock;
    case Sign::xid:
      return meaning_of_xid(reading).kind == XidKind::hardware;
    default:
      return false;
  }
}

Relevance relevance_to(const Clue& clue, const Finding& finding, const Trouble& trouble,
                       const JobFacts& facts) {
  if (clue.reading.timing == Timing::other_time || !is_recent(clue, facts.job))
    return Relevance::none;
  const Suspects& suspects = trouble.suspicion.suspects;
  const bool is_culprits = finding.culprits.empty() || overlap(clue.ranks, finding.culprits) ||
                           (clue.ranks.empty() && !overlap(finding.culprits, facts.job.ranks()));
  switch (part_of(clue.reading.sign)) {
    case Part::gpu:
      return suspects.gpu ? relevance_of_gpu(clue, finding, is_culprits) : Relevance::none;
    case Part::host:
      return suspects.gpu && (is_culprits || is_shared(finding) || clue.ranks.empty())
                 ? Relevance::machine
                 : Relevance::none;
    case Part::port:
      return suspects.network ? relevance_of_port(clue, finding, facts.job, is_culprits)
                              : Relevance::none;
    case Part::storage:
      return is_culprits ? relevance_of_storage(clue, trouble) : Relevance::none;
    case Part::load:
      return suspects.load && is_culprits ? relevance_of_load(clue, trouble, facts.job)
                                          : Relevance::none;
    case Part::none:
      break;
  }
  return Relevance::none;
}

bool bears_on(const Clue& clue, const Slowdown& slowdown, std::span<const Clue> all,
              std::size_t rank_count) {
  const Reading& reading = clue.reading;
  const bool is_load = part_of(reading.sign) == Part::load;
  const bool slows = is_load || reading.sign == Sign::clock_held ||
                     reading.sign == Sign::nvlink_errors || reading.sign == Sign::port_errors ||
                     reading.sign == Sign::port_flapped;
  if (!slows || !clue.is_exact || reading.timing == Timing::other_time) return false;
  if (slowdown.culprits.empty()) return is_load;
  if (!overlap(clue.ranks, slowdown.culprits)) return false;
  RankSet alike;
  for (const Clue& other : all) {
    const double value = other.reading.value;
    const bool is_as_bad =
        reading.sign == Sign::clock_held ? value < reading.value * 1.1 : value > reading.value / 2;
    if (other.reading.sign == reading.sign && is_as_bad) alike.insert(other.ranks);
  }
  return 2 * alike.without(slowdown.culprits).size() < rank_count - slowdown.culprits.size();
}

RankSet idle_among_busy(std::span<const Clue> clues) {
  RankSet idle;
  std::size_t busy = 0;
  for (const Clue& clue : clues) {
    if (clue.reading.sign != Sign::gpu_use || !clue.is_exact) continue;
    if (clue.reading.value <= 0.02) idle.insert(clue.ranks);
    if (clue.reading.value >= 0.9) busy += clue.ranks.size();
  }
  return idle.size() <= busy ? idle : RankSet{};
}

}  // namespace ddpdiag
