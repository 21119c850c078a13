#include "analyzers/pace/slowdown_words.h"

#include <algorithm>
#include <cmath>

#include "analyzers/explain/finding_parts.h"
#include "analyzers/explain/hosts.h"
#include "analyzers/libraries/library_code.h"
#include "analyzers/pace/hot_lines.h"

namespace ddpdiag {
namespace {

bool uses_gpus(const Job& job) {
  return std::ranges::count(job.groups, "nccl", &Group::backend) > 0;
}

void add_basis(Slowdown& slowdown, const Job& job, Basis basis) {
  constexpr const char* unseen_gpu = " A GPU that is slow by itself would not show in it.";
  std::string sentence;
  if (basis == Basis::gpu_times) {
    sentence =
        "The figure rests on the durations that the GPUs measured for their NCCL kernels. It is "
        "too high where those overlap computation.";
  } else if (basis == Basis::call_times) {
    sentence =
        "The figure rests on the start and end times of the calls in PyTorch's Flight Recorder.";
  } else if (basis == Basis::samples) {
    sentence = "The figure is an estimate from sampled stacks.";
    if (job.members.front().trace().source != TraceSource::shim)
      sentence += " `ddpdiag run` measures each wait.";
    if (uses_gpus(job)) sentence += unseen_gpu;
  } else if (uses_gpus(job)) {
    sentence =
        "The figure rests on the hosts' clocks: on how long each waited for its GPU to "
        "finish NCCL's work. A GPU that is slow by itself shows only where its host waits "
        "for it between collectives.";
  }
  if (!sentence.empty()) slowdown.evidence.push_back(std::move(sentence));
}

void add_place(Slowdown& slowdown, const Member& member, const Stack& stack, std::size_t depth) {
  Finding holder{.locations = std::move(slowdown.locations)};
  add_lines(holder, member, stack, depth);
  slowdown.locations = std::move(holder.locations);
}

bool is_in_worker(const Stack& stack) {
  return is_at(stack, LibraryCode::loader_waits) && is_at(stack, LibraryCode::loader_fetches);
}

// "sleeps or waits for I/O at data.py:23".
std::string doing(const HotLine& line) {
  const std::string place = place_of(line.stack);
  if (is_in_worker(line.stack)) return "waits for its DataLoader, whose workers are at " + place;
  if (is_at(line.stack, LibraryCode::loader_waits)) return "waits for its DataLoader at " + place;
  if (is_at(line.stack, LibraryCode::loader)) return "loads data at " + place;
  return (line.sleeps ? "sleeps or waits for I/O at " : "computes at ") + place;
}

std::string fix_for(const HotLine& line, const std::string& who, const RankSet& culprits) {
  if (is_at(line.stack, LibraryCode::loader)) {
    return fmt::format(
        "find out why the data of {} loads more slowly (its storage, or larger "
        "samples), or hide the time with {}.",
        who,
        is_at(line.stack, LibraryCode::loader_waits) ? "a higher num_workers"
                                                     : "num_workers above 0");
  }
  if (line.peers_share == 0) {
    return fmt::format(
        "the faster ranks were not seen at that line. Share its work out, do it less often, "
        "or move it off the training loop of {}.",
        culprits.text());
  }
  if (line.sleeps)
    return fmt::format(
        "find out what {} waits for at that line: its disk, a file server, a lock or a sleep.",
        who);
  return fmt::format(
      "give {} no more work at that line than the others have. If it has none, look "
      "for a throttled or shared processor on its host.",
      who);
}

double share_on_gpu(const WaitHistory& rank) {
  const std::vector<PaceMark>& marks = rank.member->trace().marks;
  return rank.basis == Basis::gpu_waits
             ? marks.back().on_gpu / (marks.back().time - marks.front().time)
             : 0;
}

bool has_slow_gpu(const SlowRanks& slow) {
  return share_on_gpu(*slow.worst) - share_on_gpu(*slow.peer) > slow.lost_share / 2;
}

bool lacks_core(const SlowRanks& slow) {
  return slow.worst->starved_share() - slow.peer->starved_share() > slow.lost_share / 2;
}

// Null if no sums by site are known.
const Stack* longest_wait_of(const Member& member) {
  const std::vector<SiteWait>& sums = member.trace().site_waits;
  if (sums.empty()) return nullptr;
  return &member.trace().site(std::ranges::max(sums, {}, &SiteWait::waited).site);
}

bool is_stage(const SlowRanks& slow) { return slow.in_stages.contains(slow.worst->member->rank); }

const char* peers_of(const SlowRanks& slow) {
  if (is_stage(slow)) return "the lighter stages";
  return slow.ranks.size() > 1 ? "the faster ranks" : "its peers";
}

// "rank 2", "the pipeline stage of ranks 6-7", or both.
std::string culprits_of(const SlowRanks& slow) {
  if (slow.in_stages.empty()) return slow.ranks.text();
  const RankSet others = slow.ranks.without(slow.in_stages);
  return fmt::format("{}the pipeline stage{} of {}", others.empty() ? "" : others.text() + " and ",
                     slow.stage_count > 1 ? "s" : "", slow.in_stages.text());
}

// A stage that computes, or of which nothing more is known, has too much to do.
void add_rebalancing(Slowdown& slowdown, const SlowRanks& slow) {
  if (slow.in_stages.empty()) return;
  if (slow.rebalancing_share > 0.005) {
    slowdown.evidence.push_back(
        fmt::format("Spreading the same work evenly over all stages would save {}.",
                    percent_text(*slow.rebalancing_share)));
  }
  const std::string advice = fmt::format(
      "rebalance the pipeline: move layers from {} to the other stages. A first or last stage "
      "also has the embeddings or the loss to compute.",
      slow.in_stages.text());
  const bool has_lines = slow.lines && !slow.lines->empty();
  const bool is_held_up = has_lines && (slow.lines->front().sleeps ||
                                        is_at(slow.lines->front().stack, LibraryCode::loader));
  if (is_held_up || !is_stage(slow) || lacks_core(slow) || has_slow_gpu(slow)) {
    slowdown.fix += (is_stage(slow) ? " Otherwise " : " Also ") + advice;
  } else {
    slowdown.fix = advice;
  }
}

// Says where the time goes and what to do, and returns the end of the summary.
std::string explain_delay(Slowdown& slowdown, const SlowRanks& slow) {
  const Member& worst = *slow.worst->member;
  const std::string who = fmt::format("rank {}", worst.rank);
  if (has_slow_gpu(slow)) {
    slowdown.fix =
        "give its GPU no more work than the others have. If it has none, look at its "
        "clocks, power and temperature with `nvidia-smi -q -d PERFORMANCE`.";
    return fmt::format(": the GPU of {} takes longer over its own work", who);
  }
  const auto& lines = slow.lines;
  for (const HotLine& line : lines.value_or(std::vector<HotLine>{})) {
    slowdown.evidence.push_back(fmt::format("In {} of its samples {} {}; {} are there in {}.",
                                            percent_text(line.share), who, doing(line),
                                            peers_of(slow), percent_text(line.peers_share)));
    add_place(slowdown, worst, line.stack, 2);
  }
  if (lacks_core(slow)) {
    slowdown.fix =
        "give it a core of its own: see what else runs on its host, its CPU affinity and "
        "its container's CPU limit.";
    return fmt::format(": {} waits for a free core {} of the time", who,
                       percent_text(slow.worst->starved_share()));
  }
  if (lines && !lines->empty()) {
    slowdown.fix = fix_for(lines->front(), who, slow.ranks);
    return fmt::format(": {} {}", slow.ranks.size() == 1 ? "it" : who, doing(lines->front()));
  }
  slowdown.evidence.emplace_back(
      lines ? "No line stands out in the sampled stacks."
            : "No stacks were sampled, so the line at which the time goes is unknown.");
  slowdown.fix =
      lines ? "compare its host, its GPU and its share of the work with the others'."
            : "run `ddpdiag attach --watch 20 PID` while the job is slow, to see the line.";
  return {};
}

void add_period(Slowdown& slowdown, const SlowRanks& slow) {
  const WaitHistory& rank = *slow.worst;
  const auto moment = [&](Seconds time) {
    const std::string after = fmt::format("{} into the observed time", duration_text(time));
    return rank.has_steps
               ? fmt::format("near step {}, {}",
                             with_commas(std::llround(std::clamp(rank.at(time).steps, 0.0, 1e15))),
                             after)
               : after;
  };
  const auto& [began, ended, lost_meanwhile] = slow.period;
  const bool is_of_all = slow.observed > 0.8 * rank.span();
  if (!began && !ended) {
    slowdown.evidence.push_back(fmt::format(
        fmt::runtime(is_of_all ? "It recurs throughout the {} that were observed."
                               : "It recurs throughout the {} of training that the figure is of."),
        duration_text(slow.observed)));
    return;
  }
  std::string sentence = "It";
  if (began) sentence += " began " + moment(*began) + (ended ? ", and" : "");
  if (ended) sentence += " ended " + moment(*ended);
  if (slow.is_of_recent_time) {
    sentence += ". The figure is of the time since then.";
  } else if (is_of_all) {
    sentence += fmt::format(". While it lasted it cost about {}.", percent_text(lost_meanwhile));
  } else {
    sentence += fmt::format(". The figure is of {} of training.", duration_text(slow.observed));
  }
  slowdown.evidence.push_back(std::move(sentence));
}

void add_order(Slowdown& slowdown, bool is_further) {
  if (is_further) {
    slowdown.evidence.emplace_back(
        "The figure is what would be saved on top of mending the other slow ranks or stages.");
  }
}

void add_slow_hosts(Slowdown& slowdown, const Job& job) {
  slowdown.hosts = hosts_of(job, slowdown.culprits);
  if (!job.spans_hosts()) return;
  const RankSet& slow = slowdown.culprits;
  const auto is_fast_neighbour = [&](const Member& member) {
    return member.host() == slowdown.hosts.front() && !slow.contains(member.rank);
  };
  if (slowdown.hosts.size() > 1 || slow.size() == 1) {
    slowdown.evidence.push_back(fmt::format("{} {} on {}.", capitalised(slow.text()),
                                            slow.verb("is", "are"), listed(slowdown.hosts)));
  } else if (std::ranges::any_of(job.members, is_fast_neighbour)) {
    slowdown.evidence.push_back(fmt::format(
        "The slow ranks share the host {} with ranks that are not slow.", slowdown.hosts.front()));
  } else {
    slowdown.evidence.push_back(
        fmt::format("The slow ranks are all the ranks of one host, {}.", slowdown.hosts.front()));
    slowdown.fix = fmt::format("try the job without the host {}. Otherwise {}",
                               slowdown.hosts.front(), slowdown.fix);
  }
}

}  // namespace

Slowdown slow_rank_words(const Job& job, const SlowRanks& slow, Basis basis) {
  Slowdown slowdown{SlowCause::slow_rank, slow.ranks, slow.lost_share};
  const Stack* meeting = longest_wait_of(*slow.peer->member);
  slowdown.evidence.push_back(fmt::format("Rank {} works {} of the time, and {} {}.",
                                          slow.worst->member->rank, percent_text(slow.own_share),
                                          peers_of(slow), percent_text(slow.peers_share)));
  if (meeting != nullptr && !user_frames(*meeting).empty()) {
    slowdown.evidence.back() += fmt::format(" Rank {} waits longest for the call at {}.",
                                            slow.peer->member->rank, place_of(*meeting));
  }
  const std::string reason = explain_delay(slowdown, slow);
  slowdown.summary = fmt::format("the job loses {} of its time waiting for {}{}.",
                                 percent_text(slow.lost_share), culprits_of(slow), reason);
  add_rebalancing(slowdown, slow);
  if (!slow.pollers.empty()) {
    slowdown.evidence.push_back(
        fmt::format("{} {} as late, but {} that time polling.", capitalised(slow.pollers.text()),
                    slow.pollers.verb("is", "are"), slow.pollers.verb("spends", "spend")));
  }
  add_order(slowdown, slow.is_further);
  if (slowdown.locations.empty() && meeting != nullptr)
    add_place(slowdown, *slow.peer->member, *meeting, 1);
  if (slow.peer->time_scale < 1) {
    slowdown.evidence.push_back(
        fmt::format("The host of rank {} runs ahead, so that its GPU does that waiting.",
                    slow.peer->member->rank));
  }
  add_period(slowdown, slow);
  add_slow_hosts(slowdown, job);
  add_basis(slowdown, job, basis);
  return slowdown;
}

Slowdown uneven_work_words(const Job& job, const TiedRanks& ranks, const UnevenWork& uneven,
                           Basis basis, bool is_further) {
  const std::string where = user_frames(uneven.meeting).empty()
                                ? "to uneven work:"
                                : fmt::format("at {}, where", place_of(uneven.meeting));
  Slowdown slowdown{
      .cause = SlowCause::uneven_work,
      .lost_share = uneven.lost_share,
      .summary = fmt::format(
          "the job loses {} of its time {} the rank that comes last changes from step to step.",
          percent_text(uneven.lost_share), where),
      .fix =
          "give the ranks equal work in each step: batch samples of like length together, or "
          "pack them. If the pauses are garbage collections, call gc.disable(), and gc.collect() "
          "at the same step on every rank."};
  if (uneven.rounds > 0) {
    slowdown.evidence.push_back(
        fmt::format("Of {}, no rank worked the longest among its peers in more than {}.",
                    counted(uneven.rounds, "step"), with_commas(uneven.most_often)));
  }
  const std::vector<HotLine> lines = lines_of_late_arrivals(ranks);
  for (const HotLine& line : lines) {
    slowdown.evidence.push_back(
        fmt::format("In {} of the samples that were taken while others waited, a late rank {}.",
                    percent_text(line.share), doing(line)));
    add_place(slowdown, *line.member, line.stack, 2);
  }
  if (!lines.empty() && is_at(lines.front().stack, LibraryCode::loader))
    slowdown.fix =
        "let each rank load ahead, so that one slow batch holds nobody up: raise num_workers and "
        "prefetch_factor.";
  add_place(slowdown, *uneven.member, uneven.meeting, 1);
  add_order(slowdown, is_further);
  add_basis(slowdown, job, basis);
  return slowdown;
}

Slowdown input_wait_words(const Job& job, const TiedRanks& ranks, double lost_share) {
  Slowdown slowdown{.cause = SlowCause::input_bound, .lost_share = lost_share};
  const std::vector<HotLine> lines = lines_of_loaders(ranks);
  for (const HotLine& line : lines) {
    slowdown.evidence.push_back(fmt::format("In {} of the samples of that wait, a rank {}.",
                                            percent_text(line.share), doing(line)));
    add_place(slowdown, *line.member, line.stack, 2);
  }
  slowdown.summary = fmt::format(
      "the job loses {} of its time waiting for data{}.", percent_text(lost_share),
      lines.empty() ? "" : (ranks.size() > 1 ? ": each rank " : ": it ") + doing(lines.front()));
  const bool lacks_workers =
      !lines.empty() && !is_at(lines.front().stack, LibraryCode::loader_waits);
  slowdown.fix = fmt::format(
      "{}, or make each sample cheaper to load: prepare it beforehand, or keep it on faster "
      "storage.",
      lacks_workers ? "load in the background with num_workers above 0" : "raise num_workers");
  slowdown.evidence.push_back(
      std::string{"The figure is an estimate from sampled stacks."} +
      (uses_gpus(job) ? " It is too high if the GPUs still have queued work meanwhile." : ""));
  return slowdown;
}

}  // namespace ddpdiag
