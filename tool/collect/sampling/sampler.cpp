#include "tool/collect/sampling/sampler.h"

#include <unistd.h>

#include <algorithm>
#include <condition_variable>
#include <filesystem>
#include <mutex>
#include <random>
#include <set>

#include "tool/collect/proc/proc_file.h"
#include "tool/collect/sampling/sample_log.h"
#include "tool/system/clock.h"
#include "tool/system/deadline.h"

namespace ddpdiag {
namespace {

using RankKey = std::pair<int, std::uint64_t>;

Seconds own_cpu_time() {
  timespec time{};
  clock_gettime(CLOCK_THREAD_CPUTIME_ID, &time);
  return static_cast<Seconds>(time.tv_sec) + static_cast<Seconds>(time.tv_nsec) * 1e-9;
}

// `seen` becomes the rings that are there now. One that is not whole yet is looked at again.
void add_new_rings(const std::string& folder, std::set<std::string>& seen,
                   std::vector<SampledRank>& ranks) {
  std::set<std::string> earlier = std::exchange(seen, {});
  std::error_code error;
  for (std::filesystem::directory_iterator entry{folder, error}, end; !error && entry != end;
       entry.increment(error)) {
    const std::string path = entry->path();
    if (!path.ends_with(ring::suffix) || seen.insert(earlier.extract(path)).inserted) continue;
    try {
      const RingFile file{path};
      if (!file.is_ready()) continue;
      const ring::Header header = file.progress().header;
      if (header.version >= 3 && header.pid_namespace == namespace_of(getpid(), "pid") &&
          header.reaped.time == 0)
        ranks.push_back({header.pid, header.start_ticks, 0, path});
    } catch (const Error&) {  // NOLINT(bugprone-empty-catch): the snapshot will say why.
    }
    seen.insert(path);
  }
}

// The thread that made most of the latest calls, else the main one.
int program_thread_of(const Process& process) {
  std::map<int, int> calls{{process.pid, 0}};
  for (const CallStart& start : process.trace.starts) {
    const auto thread = std::ranges::find(process.threads, start.thread, &Thread::tid);
    if (thread != process.threads.end() && !thread->python.empty()) ++calls[start.thread];
  }
  return std::ranges::max_element(calls, {}, [](const auto& one) { return one.second; })->first;
}

}  // namespace

struct Sampler::Shared {
  std::mutex mutex;  // Never held while a process is read, which may block.
  std::condition_variable changed;
  bool stops = false;
  bool has_stopped = false;
  std::set<std::string> folders;
  std::vector<SampledRank> newcomers;
  std::map<RankKey, SampleLog> logs;
  std::vector<RankKey> departed;

  void run(SamplingRate rate);
  void keep(std::uint64_t round, Seconds now, std::map<RankKey, RankProbe>& probes);
};

void Sampler::Shared::keep(std::uint64_t round, Seconds now, std::map<RankKey, RankProbe>& probes) {
  constexpr std::size_t most_departed = 256;
  std::vector<std::pair<RankKey, ProbeResult>> probe_results;
  std::vector<RankKey> gone;
  for (auto& [key, probe] : probes) {
    try {
      if (auto probed = probe.look(now)) probe_results.emplace_back(key, std::move(*probed));
      if (probe.is_gone()) gone.push_back(key);
    } catch (const Error&) {
      gone.push_back(key);
    }
  }
  for (const RankKey& key : gone) probes.erase(key);
  const std::scoped_lock lock{mutex};
  for (auto& [key, probed] : probe_results) logs[key].add(round, now, std::move(probed));
  departed.insert(departed.end(), gone.begin(), gone.end());
  for (; departed.size() > most_departed; departed.erase(departed.begin()))
    logs.erase(departed.front());
}

void Sampler::Shared::run(SamplingRate rate) {
  constexpr Seconds listing_interval = 0.5;
  SymbolFinder finder;
  std::map<RankKey, RankProbe> probes;
  std::map<std::string, std::set<std::string>> seen_rings;  // By folder.
  // Regular rounds could fall into step with the job.
  std::minstd_rand random;  // NOLINT(cert-msc32-c,cert-msc51-cpp)
  Seconds listed_at = 0;
  Seconds usual_cost = 0;
  std::unique_lock lock{mutex};
  for (std::uint64_t round = 1; !stops; ++round) {
    const Seconds began = own_cpu_time();
    const Seconds now = monotonic_now();
    std::vector<SampledRank> added = std::exchange(newcomers, {});
    const bool lists = !folders.empty() && now - listed_at >= listing_interval;
    const std::set<std::string> listed = lists ? folders : std::set<std::string>{};
    lock.unlock();
    if (lists) listed_at = now;
    for (const std::string& folder : listed) add_new_rings(folder, seen_rings[folder], added);
    for (const SampledRank& rank : added) {
      try {
        probes.try_emplace({rank.pid, rank.start_ticks}, rank, finder);
      } catch (const Error&) {  // NOLINT(bugprone-empty-catch): its ring has just been removed.
      }
    }
    keep(round, now, probes);
    // Finding a new rank's Python costs far more than a round, and is not paid for all at once.
    const Seconds cost =
        std::min(own_cpu_time() - began, 4 * rate.interval * rate.cpu_share + 4 * usual_cost);
    usual_cost += (cost - usual_cost) / 16;
    const Seconds pause = std::max(rate.interval, usual_cost / rate.cpu_share) *
                          std::uniform_real_distribution{0.5, 1.5}(random);
    lock.lock();
    changed.wait_for(lock, std::chrono::duration<Seconds>{pause}, [&] { return stops; });
  }
  has_stopped = true;
  changed.notify_all();
}

Sampler::Sampler(SamplingRate rate)
    : shared_{std::make_shared<Shared>()}, thread_{start_thread([shared = shared_, rate] {
        shared->run(rate);
      })} {}

Sampler::~Sampler() {
  if (!thread_.joinable()) return;
  std::unique_lock lock{shared_->mutex};
  shared_->stops = true;
  shared_->changed.notify_all();
  const bool has_stopped = shared_->changed.wait_for(lock, std::chrono::seconds{1},
                                                     [&] { return shared_->has_stopped; });
  lock.unlock();
  has_stopped ? thread_.join() : thread_.detach();
}

void Sampler::follow_rings(const std::string& folder) {
  const std::scoped_lock lock{shared_->mutex};
  shared_->folders.insert(folder);
}

void Sampler::follow(const Process& process, std::uint64_t start_ticks) {
  if (process.trace.source == TraceSource::shim || process.trace.communicators.empty() ||
      !process.python_stacks_read)
    return;
  const std::scoped_lock lock{shared_->mutex};
  if (shared_->logs.try_emplace({process.pid, start_ticks}).second)
    shared_->newcomers.push_back({process.pid, start_ticks, program_thread_of(process)});
}

void Sampler::add_profile(Process& process, std::uint64_t start_ticks) const {
  const std::optional<std::size_t> kept = times_to_keep(process.trace);
  const std::size_t most_samples = kept ? *kept * *kept / 8 : SIZE_MAX;
  const std::scoped_lock lock{shared_->mutex};
  const auto log = shared_->logs.find({process.pid, start_ticks});
  if (log != shared_->logs.end()) process.profile = log->second.profile(most_samples);
}

}  // namespace ddpdiag
