#include <sstream>

#include "tests/analyzers/support/job_builder.h"

using namespace ddpdiag;
using namespace ddpdiag::testing;

namespace {

Snapshot torchrun_on(const std::string& host, const std::string& options, bool listens = false) {
  Process process{.pid = 7,
                  .torch_version = "2.10.0",
                  .state = RunState::sleeping,
                  .python_stacks_read = true,
                  .idle = 9};
  std::istringstream words{"python torchrun " + options + " train.py --master-port=1"};
  for (std::string word; words >> word;) process.command.push_back(word);
  process.threads = {
      {.tid = 7,
       .python = {torch_frame("distributed/elastic/agent/server/api.py", "_rendezvous")}}};
  if (listens) process.sockets = {{.local_port = 29400, .listening = true}};
  return {.host = host, .processes = {process}};
}

Snapshot dynamic_on(const std::string& host, const std::string& options = "") {
  // Of two values, the first is read.
  return torchrun_on(host, options + " --rdzv-backend=c10d --nnodes 2 --rdzv-endpoint a",
                     host == "a");
}

// The finding of agents whose ranks have no numbers.
Finding finding_of_nodes(const std::vector<Snapshot>& hosts) {
  const Diagnosis found = diagnose(hosts);
  CHECK(found.job.verdict == Verdict::stalled);
  CHECK(found.other_jobs.empty());
  const Finding& finding = found.job.root_cause();
  CHECK(finding.cause == Cause::rendezvous);
  CHECK(finding.culprits.empty());
  return finding;
}

}  // namespace

TEST_CASE("torchrun's agents stand in for the ranks that they never start") {
  const std::string options = "--nnodes=2 --nproc_per_node 4 --node-rank ";
  const std::vector hosts{torchrun_on("a", options + "0 --master-addr a"),
                          torchrun_on("b", options + "1 --master-addr b")};

  const Finding finding = diagnose(hosts).job.root_cause();
  CHECK(finding.cause == Cause::rendezvous);
  CHECK(says(finding, "ranks 4-7 on b, tries to connect master b:29500, world size 8"));
}

TEST_CASE("nodes of a dynamic rendezvous are compared option by option") {
  const std::pair<const char*, const char*> cases[] = {
      {"--rdzv-id 17", "different values of --rdzv-id"},
      {"--rdzv-endpoint localhost", "different endpoints"},
      {"--nnodes 3", "different values of --nnodes"},
      {"--nproc-per-node gpu --node-rank 0", "port 29400 is open"}};
  for (const auto& [option, words] : cases) {
    const Finding finding = finding_of_nodes({dynamic_on("a"), dynamic_on("b", option)});
    CHECK((finding.summary + finding.fix).find(words) != std::string::npos);
    CHECK(finding.hosts == std::vector<std::string>{"a", "b"});
  }
}

TEST_CASE("a node that is missing is counted, and named if it gave no answer") {
  const std::string options = "--nnodes 3 --nproc-per-node 8";
  const Finding finding = finding_of_nodes(
      {dynamic_on("a", options), dynamic_on("b", options), {"c", "it did not answer"}});
  CHECK(finding.summary == "torchrun waits for 3 nodes, and 2 were seen.");
  CHECK(finding.hosts == std::vector<std::string>{"c"});
  CHECK(says(finding, "On a, torchrun listens: endpoint a:29400, --rdzv-id none, --nnodes 3."));
}

TEST_CASE("an endpoint where no node listens") {
  CHECK(says(finding_of_nodes({dynamic_on("b"), dynamic_on("c")}), "none takes a for its own"));
}

TEST_CASE("one --node-rank on two nodes that count their GPUs") {
  const std::string options = "--nnodes 2 --nproc-per-node gpu --master-addr a";
  CHECK(says(finding_of_nodes({torchrun_on("a", options), torchrun_on("b", options)}),
             "two nodes were given --node-rank 0"));
}

TEST_CASE("torchrun's options may come from the environment") {
  Snapshot pod = torchrun_on("a", "");
  pod.processes[0].environment = {
      {"PET_NNODES", "4"}, {"PET_RDZV_BACKEND", "c10d"}, {"PET_RDZV_ENDPOINT", "a:1234"}};
  CHECK(says(finding_of_nodes({pod}), "endpoint a:1234, --rdzv-id none, --nnodes 4"));
}

TEST_CASE("the normal waits of an elastic job are no stall") {
  const std::string options = "--nnodes 2:3 --rdzv-id job";
  CHECK(says(finding_of_nodes({dynamic_on("a", options)}), "waits for 2 nodes, and 1 was seen"));

  const std::vector last_call{dynamic_on("a", options), dynamic_on("b", options)};
  CHECK(diagnose(last_call).job.verdict == Verdict::unknown);

  JobBuilder job{3};
  job.all().train_steps(8).with([](Process& process) {
    process.idle = 0;
    process.environment["TORCHELASTIC_RUN_ID"] = "job";
  });
  const std::vector with_spare{job.snapshot, dynamic_on("spare", options)};
  const Diagnosis found = diagnose(with_spare);
  CHECK(found.job.verdict == Verdict::healthy);
  CHECK(found.other_jobs.empty());
}
