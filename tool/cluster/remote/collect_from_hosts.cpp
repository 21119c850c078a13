#include "tool/cluster/remote/collect_from_hosts.h"

#include <fmt/core.h>
#include <sys/resource.h>

#include <algorithm>
#include <list>
#include <map>
#include <span>
#include <utility>

#include "analyzers/model/words.h"
#include "tool/bundle/duplicates.h"
#include "tool/bundle/snapshot_json.h"
#include "tool/cluster/remote/host_list.h"
#include "tool/cluster/remote/progress.h"
#include "tool/collect/proc/proc_file.h"
#include "tool/system/file.h"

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
  const bool names_it = holds(outcome.errors, "ddpdiag") &&
                        holds_any(outcome.errors, {"not found", "No such file", "no such file"});
  return outcome.status != ssh_failed && (names_it || holds(outcome.errors, "an executable"));
}

// One route to one host, and what came of it.
struct Question {
  const RemoteHost* host = nullptr;
  Route route;
  std::size_t program = 0;  // Which of those to try.
  std::vector<Snapshot> snapshots;
  std::string problem;  // Why there are none.
  bool lacks_program = false;
};

// Empty if the host did answer, and no job runs there.
std::string why_nothing_was_seen(const RemoteHost& host, std::span<const Question> questions) {
  if (!host.obstacle.empty()) return host.obstacle;
  const auto telling = [](const Question& one) {
    return one.route.is_sidecar ? 0 : one.lacks_program ? 1 : one.problem.empty() ? 2 : 3;
  };
  const auto best = std::ranges::max_element(questions, {}, telling);
  if (best == questions.end()) return "none of its containers is running";
  if (best->problem.empty() || best->route.container.empty()) return best->problem;
  return fmt::format("in container {}, {}", best->route.container, best->problem);
}

std::vector<Snapshot> snapshots_of_host(const RemoteHost& host, std::span<Question> questions) {
  std::vector<Snapshot> snapshots;
  for (Question& one : questions) std::ranges::move(one.snapshots, std::back_inserter(snapshots));
  const auto is_empty = [](const Snapshot& one) { return one.processes.empty(); };
  if (!std::ranges::all_of(snapshots, is_empty)) {
    std::erase_if(snapshots, is_empty);
  } else if (std::string reason = why_nothing_was_seen(host, questions); !reason.empty()) {
    snapshots = {{host.name, std::move(reason)}};
  } else {
    snapshots.resize(1);
  }
  return snapshots;
}

// With hostNetwork, the pods of a node all have its host name, and may have equal pids.
void tell_pods_apart(const RemoteHosts& pods, std::vector<std::vector<Snapshot>>& by_pod) {
  std::map<std::string, int> pods_named;
  for (const auto& snapshots : by_pod) ++pods_named[snapshots.front().host];
  for (std::size_t index = 0; index < by_pod.size(); ++index) {
    const std::string& pod = pods.hosts[index].name;
    for (Snapshot& snapshot : by_pod[index]) {
      if (pods_named[snapshot.host] < 2) continue;
      if (const auto own = snapshot.addresses.find(snapshot.host); own != snapshot.addresses.end())
        snapshot.addresses.emplace(pod, own->second);
      snapshot.host = pod;
    }
  }
}

class Collection {
 public:
  Collection(const ClusterOptions& options, Seconds watch)
      : remote_{find_remote_hosts(options)},
        programs_{programs_to_try(options)},
        watch_{watch},
        // A job that stops late in the watch is watched for as long again.
        patience_{2 * watch + options.timeout},
        most_at_once_{most_at_once(options.parallel)} {
    for (const RemoteHost& host : remote_.hosts) {
      for (const Route& route : host.routes) questions_.push_back({&host, route});
    }
  }

  std::vector<Snapshot> run() && {
    std::size_t next = 0;
    for (Progress progress{remote_.hosts.size()}; next < questions_.size() || !running_.empty();) {
      while (next < questions_.size() && running_.size() < most_at_once_) start(questions_[next++]);
      std::vector<const Subprocess*> processes;
      Hosts awaited;
      for (const Request& request : running_) {
        processes.push_back(&request.process);
        awaited.push_back(request.question.host->name);
      }
      std::ranges::sort(awaited);
      awaited.erase(std::unique(awaited.begin(), awaited.end()), awaited.end());
      const auto begun = questions_[next - 1].host - remote_.hosts.data() + 1;
      progress.show(begun - awaited.size(), awaited);
      Subprocess::wait_for_any(processes);
      running_.remove_if([&](Request& request) { return is_over(request); });
    }
    return gather();
  }

 private:
  struct Request {
    Request(Question& asked, const Words& words, Seconds patience)
        : question{asked}, process{words, patience} {}
    Question& question;
    Subprocess process;
  };

  void start(Question& question) {
    Words words{programs_[question.program], "collect", "--watch", fmt::format("{:f}", watch_)};
    if (!remote_.slurm_jobs.empty()) words.insert(words.end(), {"--slurm", remote_.slurm_jobs});
    running_.emplace_front(question, remote_words(question.route.via, question.host->name, words),
                           patience_);
  }

  bool is_over(Request& request) {
    const std::optional<Outcome> outcome = request.process.check();
    if (!outcome) return false;
    Question& question = request.question;
    Route& route = question.route;
    question.problem = read_answer(*outcome, question.snapshots);
    question.lacks_program = !question.problem.empty() && lacks_program(*outcome);
    if (question.lacks_program && question.program + 1 < programs_.size()) {
      ++question.program;
      start(question);
    } else if (!question.problem.empty() && !route.via_without_gpus.empty() &&
               holds(outcome->errors, "Unable to create step")) {
      route.via = std::exchange(route.via_without_gpus, {});
      without_gpus_.push_back(question.host->name);
      start(question);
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
    std::vector<std::vector<Snapshot>> by_host;
    std::span<Question> rest{questions_};
    for (const RemoteHost& host : remote_.hosts) {
      by_host.push_back(snapshots_of_host(host, rest.first(host.routes.size())));
      rest = rest.subspan(host.routes.size());
    }
    if (remote_.are_pods) tell_pods_apart(remote_, by_host);
    std::vector<Snapshot> snapshots;
    for (auto& answer : by_host) std::ranges::move(answer, std::back_inserter(snapshots));
    const auto seen = std::ranges::find(snapshots, "", &Snapshot::out_of_reach);
    if (seen == snapshots.end()) {
      throw Error{fmt::format("no host gave a snapshot. Of {}: {}.", snapshots[0].host,
                              snapshots[0].out_of_reach)};
    }
    add_notes(seen->gaps);
    drop_duplicates(snapshots);
    return snapshots;
  }

  void add_notes(std::vector<std::string>& gaps) const {
    gaps.insert(gaps.end(), remote_.notes.begin(), remote_.notes.end());
    if (!without_gpus_.empty()) {
      gaps.push_back(fmt::format("Slurm would not share the job's GPUs on {} with ddpdiag's step.",
                                 listed(without_gpus_)));
    }
    if (questions_.size() > most_at_once_) {
      gaps.push_back(fmt::format(
          "The hosts were asked {} at a time (--parallel), so not all were seen at one moment.",
          most_at_once_));
    }
  }

  RemoteHosts remote_;
  Words programs_;
  Seconds watch_;
  Seconds patience_;
  std::size_t most_at_once_;
  std::vector<Question> questions_;  // In the order of the hosts.
  std::list<Request> running_;
  Hosts without_gpus_;
  SnapshotReader reader_;
};

}  // namespace

std::vector<Snapshot> collect_from_hosts(const ClusterOptions& options, Seconds watch) {
  return Collection{options, watch}.run();
}

}  // namespace ddpdiag
