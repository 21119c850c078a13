#include "analyzers/machine/origins.h"

#include <fmt/core.h>

#include <algorithm>
#include <map>
#include <set>

#include "analyzers/machine/clue_words.h"
#include "analyzers/machine/relevance.h"
#include "analyzers/model/words.h"

namespace ddpdiag {
namespace {

using Clues = std::vector<const Clue*>;

constexpr std::size_t max_told_clues = 3;

void add_once(std::vector<std::string>& list, const std::string& text) {
  if (!text.empty() && std::ranges::count(list, text) == 0) list.push_back(text);
}

// Several sources may tell of one broken part, and the first is enough.
Clues one_for_each_part(Clues clues) {
  std::ranges::stable_sort(clues, {}, [](const Clue* clue) {
    return std::tuple{clue->reading.sign == Sign::gpu_needs_reset, !clue->is_exact,
                      clue->reading.part.empty(), clue->host.empty()};
  });
  std::set<std::pair<std::string_view, std::string_view>> parts;
  std::set<std::pair<std::string_view, Part>> kinds;
  std::erase_if(clues, [&](const Clue* clue) {
    const Part kind = part_of(clue->reading.sign);
    const bool is_new_kind = kinds.emplace(clue->host, kind).second;
    if (clue->reading.part.empty()) return !is_new_kind || (clue->host.empty() && kinds.size() > 1);
    return !parts.emplace(clue->host, clue->reading.part).second;
  });
  return clues;
}

// `skipped` of them are in the summary already.
void tell(std::vector<std::string>& evidence, const Clues& clues, std::size_t skipped = 0) {
  for (std::size_t index = 0; index < std::min(clues.size(), max_told_clues); ++index) {
    const std::string source = source_of(*clues[index]);
    std::string text = index < skipped ? "" : capitalised(sentence_of(*clues[index]));
    if (!text.empty() && !source.empty()) text += ' ';
    add_once(evidence, text + source);
  }
  if (clues.size() > max_told_clues)
    evidence.push_back(fmt::format("The like was seen of {}.",
                                   counted(clues.size() - max_told_clues, "more part")));
}

// The same fault on many hosts lies in what they share: a switch, a server or the job's own use.
void name_bad_hosts(Finding& finding, const Clues& clues) {
  std::vector<std::string> with_shared_parts;
  for (const Clue* clue : clues) {
    const Part part = part_of(clue->reading.sign);
    if (is_of_file_server(clue->reading)) continue;
    add_once(part == Part::gpu || part == Part::host ? finding.bad_hosts : with_shared_parts,
             clue->host);
    if (part == Part::gpu && !clue->reading.part.empty() && !clue->host.empty())
      finding.bad_gpus.push_back({clue->host, clue->reading.part});
  }
  // A cable has two ends.
  const std::size_t most = part_of(clues.front()->reading.sign) == Part::port ? 2 : 1;
  if (finding.bad_hosts.empty() && with_shared_parts.size() <= most)
    finding.bad_hosts = std::move(with_shared_parts);
}

void accuse_ranks(Finding& finding, const RankSet& ranks) {
  finding.culprits = ranks;
  finding.victims = finding.victims.without(ranks);
}

void accuse_machine(Finding& finding, const Clues& clues) {
  const Clue& first = *clues.front();
  const Part part = part_of(first.reading.sign);
  finding.origin = FaultOrigin::machine;
  // Such a summary says that nothing shows the cause.
  if (finding.summary.empty() ||
      (finding.cause == Cause::rank_absent && finding.culprits.empty())) {
    finding.summary = sentence_of(first);
    if (part == Part::gpu || first.reading.sign == Sign::switch_error)
      finding.cause = Cause::device_error;
    if (part == Part::port) finding.cause = Cause::transport_stall;
  } else {
    finding.summary += ' ' + capitalised(sentence_of(first));
  }
  if (finding.culprits.empty()) {
    RankSet users;
    for (const Clue* clue : clues) {
      if (clue->is_exact && part_of(clue->reading.sign) == Part::gpu) users.insert(clue->ranks);
    }
    accuse_ranks(finding, users);
  }
  std::erase_if(finding.evidence, [](const std::string& one) {
    return one.starts_with("Not ruled out") || one.ends_with("cannot be known.");
  });
  tell(finding.evidence, clues, 1);
  finding.fix = fix_of(first);
  name_bad_hosts(finding, clues);
  if (!finding.bad_hosts.empty()) finding.hosts = finding.bad_hosts;
}

// The hosts that every stuck link begins or ends at.
std::vector<std::string> hosts_of_all_links(const std::vector<StuckLink>& links) {
  std::vector<std::string> hosts;
  for (const Member* end : {links.front().sender, links.front().receiver}) {
    if (std::ranges::all_of(links, [&](const StuckLink& link) {
          return link.sender->host() == end->host() || link.receiver->host() == end->host();
        }))
      add_once(hosts, end->host());
  }
  return hosts;
}

// Where the finding's own evidence is against the machine, as an ECC error or a stuck link is.
void name_own_bad_hosts(Finding& finding, const JobFacts& facts) {
  if (finding.cause == Cause::transport_stall) {
    finding.bad_hosts = hosts_of_all_links(facts.network.stuck_links);
    return;
  }
  finding.bad_hosts = finding.hosts;
  for (const Rank rank : finding.culprits) {
    const Member* member = facts.job.member(rank);
    if (member == nullptr || member->host().empty()) continue;
    add_once(finding.bad_hosts, member->host());
    if (!member->process->gpu.empty())
      finding.bad_gpus.push_back({member->host(), member->process->gpu});
  }
}

void add_idle_gpus(Finding& finding, std::span<const Clue> clues) {
  const RankSet idle = idle_among_busy(clues);
  if (idle.empty() || !(finding.culprits.empty() || finding.culprits == idle)) return;
  accuse_ranks(finding, idle);
  finding.evidence.push_back(
      fmt::format("The {} of {} {} idle while the others are busy. A GPU that waits inside NCCL is "
                  "busy, so look there first.",
                  idle.verb("GPU", "GPUs"), idle.text(), idle.verb("is", "are")));
}

void add_origin(Fact& fact, const JobFacts& facts, const Trouble& trouble,
                std::span<const Clue> clues) {
  Finding& finding = fact.finding;
  std::map<Relevance, Clues> by_relevance;
  for (const Clue& clue : clues)
    by_relevance[relevance_to(clue, finding, trouble, facts)].push_back(&clue);
  if (by_relevance.contains(Relevance::machine))
    return accuse_machine(finding, one_for_each_part(by_relevance[Relevance::machine]));
  finding.origin = trouble.suspicion.origin;
  if (finding.origin == FaultOrigin::machine) {
    name_own_bad_hosts(finding, facts);
  } else if (by_relevance.contains(Relevance::program)) {
    finding.origin = FaultOrigin::program;
    return tell(finding.evidence, one_for_each_part(by_relevance[Relevance::program]));
  } else if (by_relevance.contains(Relevance::possible)) {
    finding.origin = FaultOrigin::unknown;
  }
  tell(finding.evidence, one_for_each_part(by_relevance[Relevance::possible]));
  if (finding.cause == Cause::transport_stall && finding.origin == FaultOrigin::unknown)
    add_idle_gpus(finding, clues);
}

void note_unused_files(JobDiagnosis& job, std::span<const Snapshot> snapshots,
                       std::span<const Clue> clues) {
  std::vector<std::string> unused;
  for (const Snapshot& snapshot : snapshots) {
    if (!is_machine_file(snapshot)) continue;
    const std::string& file = snapshot.readings.front().source;
    const auto cites = [&](const std::string& text) { return holds(text, file); };
    const auto is_cited_in = [&](const auto& one) {
      return std::ranges::any_of(one.evidence, cites);
    };
    if (std::ranges::none_of(job.findings, is_cited_in) &&
        std::ranges::none_of(job.pace.slowdowns, is_cited_in) &&
        std::ranges::none_of(job.unknowns, cites))
      unused.push_back(file);
  }
  if (unused.empty()) return;
  const bool has_old_fault = std::ranges::any_of(clues, [](const Clue& clue) {
    return clue.reading.timing == Timing::other_time && is_breakdown(clue.reading);
  });
  const bool is_open = job.findings.empty() || job.root_cause().origin == FaultOrigin::unknown;
  job.unknowns.push_back(
      fmt::format("Nothing in {} {}.{}", listed(unused),
                  job.findings.empty() && !has_old_fault ? "shows a fault" : "bears on this job",
                  has_old_fault && is_open
                      ? " A GPU failed at another time: check that the files have one time zone."
                      : ""));
}

}  // namespace

std::span<const Snapshot> machine_files_in(std::span<const Snapshot> snapshots) {
  const auto first = std::ranges::find_if(snapshots, is_machine_file);
  return {first,
          std::find_if(snapshots.rbegin(), std::reverse_iterator{first}, is_machine_file).base()};
}

void add_origins(std::span<Fact> told, const JobFacts& facts, std::span<const Statement> statements,
                 std::span<const Snapshot> snapshots) {
  if (told.empty()) return;
  std::vector<RankProcess> ranks;
  ranks.reserve(facts.job.members.size());
  for (const Member& member : facts.job.members)
    ranks.push_back({member.rank, member.snapshot, member.process});
  const std::vector<Clue> clues = find_clues({ranks, statements, snapshots});
  for (Fact& fact : told) add_origin(fact, facts, trouble_of(fact, facts, statements), clues);
}

void explain_slowdowns(JobDiagnosis& job, std::span<const Snapshot> snapshots) {
  if (job.pace.slowdowns.empty()) return;
  const std::vector<Clue> clues = find_clues({job.ranks, {}, snapshots});
  for (Slowdown& slowdown : job.pace.slowdowns) {
    Clues relevance;
    for (const Clue& clue : clues) {
      if (bears_on(clue, slowdown, clues, job.ranks.size())) relevance.push_back(&clue);
    }
    const bool explains = !relevance.empty() && !slowdown.culprits.empty();
    tell(slowdown.evidence, relevance, explains ? 1 : 0);
    if (!explains) continue;
    slowdown.summary += ' ' + capitalised(sentence_of(*relevance.front()));
    slowdown.fix = fix_of(*relevance.front()) + " If it stays slow: " + slowdown.fix;
  }
}

void add_machine_files(JobDiagnosis& job, std::span<const Snapshot> snapshots) {
  if (std::ranges::none_of(snapshots, is_machine_file)) return;
  const bool is_alone = std::ranges::all_of(snapshots, is_machine_file);
  // They say that no rank was found.
  if (is_alone) job.unknowns.clear();
  const std::vector<Clue> clues = find_clues({job.ranks, {}, snapshots});
  if (job.findings.empty() && job.verdict == Verdict::unknown) {
    Clues broken;
    Clues odd;
    for (const Clue& clue : clues) {
      const Reading& reading = clue.reading;
      if (reading.timing == Timing::other_time || reading.sign == Sign::other ||
          reading.sign == Sign::gpu_use)
        continue;
      (is_breakdown(reading) ? broken : odd).push_back(&clue);
    }
    if (broken.empty()) {
      tell(job.unknowns, one_for_each_part(odd));
    } else {
      job.verdict = Verdict::failed;
      accuse_machine(job.findings.emplace_back(Finding{Cause::device_error}),
                     one_for_each_part(broken));
    }
  }
  note_unused_files(job, snapshots, clues);
  if (is_alone)
    job.unknowns.emplace_back("Add a job's log or dumps to see what this meant for it.");
}

std::string origin_sentence(const Finding& finding) {
  switch (finding.origin) {
    case FaultOrigin::program:
      return "Origin: the program, its data or its settings. Another host would not help.";
    case FaultOrigin::machine:
      return finding.bad_hosts.empty()
                 ? "Origin: the machine, but the evidence names no single host."
                 : fmt::format("Origin: the machine. The evidence is against {}.",
                               listed(finding.bad_hosts));
    case FaultOrigin::outside:
      return "Origin: outside the job. Nothing is against the program or the machine.";
    case FaultOrigin::unknown:
      break;
  }
  return "Origin: unknown. Nothing shows whether it is the program or the machine.";
}

}  // namespace ddpdiag
