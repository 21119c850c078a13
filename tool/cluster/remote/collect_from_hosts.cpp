#include "tool/cluster/remote/collect_from_hosts.h"

#include <fmt/core.h>
#include <sys/resource.h>

#include <algorithm>
#include <list>

#include "analyzers/model/words.h"
#include "tool/bundle/duplicates.h"
#include "tool/bundle/snapshot_json.h"
#include "tool/cluster/remote/progress.h"
#include "tool/collect/proc/proc_file.h"

namespace ddpdiag {
namespace {

constexpr int ssh_failed = 255;

// On a shared file system ddpdiag is where it is here, though a remote shell's PATH rarely says so.
Words programs_to_try(const ClusterOptions& options) {
  if (!options.remote_program.empty()) return {options.remote_program};
  const std::string own = link_target("/proc/self/exe");
  return options.k8s_selector ? Words{"ddpdiag", own} : Words{own, "ddpdiag"};
}

// Each takes two descriptors.
std::size_t most_at_once(int wanted) {
  constexpr rlim_t spare = 32;
  rlimit files{};
  getrlimit(RLIMIT_NOFILE, &files);
  files.rlim_cur = std::max(files.rlim_cur, std::min<rlim_t>(files.rlim_max, 2 * wanted + spare));
  setrlimit(RLIMIT_NOFILE, &files);
  return std::clamp<rlim_t>(files.rlim_cur > spare ? (files.rlim_cur - spare) / 2 : 1, 1, wanted);
}

bool lacks_program(const Outcome& outcome) {
  const auto says = [&](const char* words) {
    return outcome.errors.find(words) != std::string::npos;
  };
  const bool names_it = says("ddpdiag") && (says("not found") || says("No such file"));
  return outcome.status != ssh_failed && (names_it || says("an executable"));
}

class Collection {
 public:
  Collection(const ClusterOptions& options, Seconds watch)
      : route_{find_remote_command(options)},
        programs_{programs_to_try(options)},
        watch_{watch},
        // A job that stops late in the watch is watched for as long again.
        patience_{2 * watch + options.timeout},
        most_at_once_{most_at_once(options.parallel)},
        answers_(route_.hosts.size()) {}

  std::vector<Snapshot> run() && {
    for (Progress progress{route_.hosts.size()}; next_ < answers_.size() || !running_.empty();) {
      while (next_ < answers_.size() && running_.size() < most_at_once_) start(next_++, 0);
      std::vector<const Subprocess*> processes;
      Hosts awaited;
      for (const Request& request : running_) {
        processes.push_back(&request.process);
        awaited.push_back(route_.hosts[request.host]);
      }
      progress.show(next_ - running_.size(), awaited);
      Subprocess::wait_for_any(processes);
      running_.remove_if([&](Request& request) { return is_over(request); });
    }
    return gather();
  }

 private:
  struct Request {
    Request(std::size_t index, std::size_t tried, const Words& words, Seconds patience)
        : host{index}, program{tried}, process{words, patience} {}
    std::size_t host;
    std::size_t program;
    Subprocess process;
  };

  void start(std::size_t host, std::size_t program) {
    Words words{programs_[program], "collect", "--watch", fmt::format("{:f}", watch_)};
    if (!route_.slurm_job.empty()) words.insert(words.end(), {"--slurm", route_.slurm_job});
    running_.emplace_front(host, program, route_.command(route_.hosts[host], words), patience_);
  }

  bool is_over(Request& request) {
    const std::optional<Outcome> outcome = request.process.check();
    if (!outcome) return false;
    std::string problem = read_answer(*outcome, answers_[request.host]);
    if (problem.empty()) return true;
    if (lacks_program(*outcome) && request.program + 1 < programs_.size()) {
      start(request.host, request.program + 1);
    } else {
      answers_[request.host] = {{route_.hosts[request.host], std::move(problem)}};
    }
    return true;
  }

  // Returns what is wrong with it, if anything.
  std::string read_answer(const Outcome& outcome, std::vector<Snapshot>& snapshots) {
    std::string problem = complaint_of(outcome);
    try {
      for (const std::string_view document : documents_in(outcome.output)) {
        for (Snapshot& snapshot : reader_.read(document)) snapshots.push_back(std::move(snapshot));
      }
    } catch (const Error& error) {
      problem = fmt::format("its snapshot cannot be read, because {}", error.what());
    }
    if (!snapshots.empty()) return {};
    if (!outcome.status) return "it did not answer within " + duration_text(patience_);
    if (lacks_program(outcome)) return "ddpdiag was not found there (see --remote-ddpdiag)";
    return outcome.status == 0 && outcome.output.empty() ? "the command printed nothing" : problem;
  }

  std::vector<Snapshot> gather() {
    std::vector<Snapshot> snapshots;
    for (auto& answer : answers_) std::ranges::move(answer, std::back_inserter(snapshots));
    const auto was_seen = [](const Snapshot& one) { return one.out_of_reach.empty(); };
    if (std::ranges::none_of(snapshots, was_seen)) {
      throw Error{fmt::format("no host gave a snapshot. Of {}: {}.", snapshots[0].host,
                              snapshots[0].out_of_reach)};
    }
    if (answers_.size() > most_at_once_) {
      snapshots[0].gaps.push_back(fmt::format(
          "The hosts were asked {} at a time (--parallel), so not all were seen at one moment.",
          most_at_once_));
    }
    drop_duplicates(snapshots);
    return snapshots;
  }

  RemoteCommand route_;
  Words programs_;
  Seconds watch_;
  Seconds patience_;
  std::size_t most_at_once_;
  std::vector<std::vector<Snapshot>> answers_;  // By host.
  std::size_t next_ = 0;
  std::list<Request> running_;
  SnapshotReader reader_;
};

}  // namespace

std::vector<Snapshot> collect_from_hosts(const ClusterOptions& options, Seconds watch) {
  return Collection{options, watch}.run();
}

}  // namespace ddpdiag
