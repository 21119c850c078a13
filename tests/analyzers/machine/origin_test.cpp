#include "analyzers/machine/origins.h"
#include "tests/analyzers/support/job_builder.h"

namespace ddpdiag::testing {
namespace {

using Hosts = std::vector<std::string>;

JobBuilder job_on_gpus() {
  JobBuilder job{3, "nccl"};
  job.snapshot.host = "node1";
  for (const Rank rank : {0, 1, 2}) job.process(rank).gpu = "0000:1" + std::to_string(rank) + ":00";
  return job;
}

JobBuilder job_with_cuda_error(int code, const std::string& message) {
  JobBuilder job = job_on_gpus();
  job.all().train_steps(5);
  job.ranks({0, 2}).train_steps(1).waiting();
  job.ranks({1}).raised("torch.AcceleratorError: CUDA error: " + message, 30);
  job.process(1).trace.device_error = Incident{"cudaStreamSynchronize", code, message, 0, 999};
  return job;
}

JobBuilder job_waiting_for_rank_1() {
  JobBuilder job = job_on_gpus();
  job.all().train_steps(5);
  job.ranks({0, 2}).train_steps(1).waiting();
  return job;
}

Reading reading_of_rank_1(JobBuilder& job, Sign sign, const std::string& part, double value = 0,
                          const std::string& detail = "") {
  return {sign, part, value, detail, {job.process(1).pid}, Timing::during_job};
}

TEST_CASE("a broken GPU beside a proven bug accuses nobody, and is not shown") {
  JobBuilder job = job_on_gpus();
  job.all().train_steps(5);
  job.ranks({0, 2}).all_reduce(8, 70).waiting();
  job.ranks({1}).all_reduce(9, 70).waiting();
  job.snapshot.kernel_log = {"NVRM: Xid (PCI:0000:11:00): 79, GPU has fallen off the bus."};
  job.snapshot.readings = {{Sign::clock_held, "0000:11:00", 0.5, "heat"}};

  const Finding finding = job.root_cause();
  CHECK(finding.origin == FaultOrigin::program);
  CHECK(finding.bad_hosts.empty());
  CHECK(!says(finding, "0000:11:00"));
}

TEST_CASE("an illegal address gets its origin from its own GPU's first Xid") {
  JobBuilder job = job_with_cuda_error(700, "an illegal memory access was encountered");
  std::vector<std::string>& log = job.snapshot.kernel_log;
  log = {"NVRM: Xid (PCI:0000:aa:00): 79, GPU has fallen off the bus."};
  CHECK(job.root_cause().origin == FaultOrigin::unknown);
  CHECK(!says(job.root_cause(), "Xid"));

  log.emplace_back("NVRM: Xid (PCI:0000:11:00): 31, pid=7, name=python, MMU Fault");
  log.emplace_back("NVRM: Xid (PCI:0000:11:00): 43, pid=7, name=python, Ch 00000008");
  log.emplace_back("NVRM: Xid (PCI:0000:11:00): 145, RLW_REMAP Nonfatal XC0 i0 Link 00");
  CHECK(job.root_cause().origin == FaultOrigin::program);
  CHECK(says(job.root_cause(), "had Xid 31"));
  CHECK(!says(job.root_cause(), "Xid 43"));

  log.emplace_back("NVRM: Xid (PCI:0000:11:00): 145, RLW_REMAP Fatal XC0 i0 Link 00");
  const Finding finding = job.root_cause();
  CHECK(finding.bad_hosts == Hosts{"node1"});
  CHECK(finding.bad_gpus.at(0).pci_address == "0000:11:00");
  CHECK(origin_sentence(finding) == "Origin: the machine. The evidence is against node1.");
}

TEST_CASE("some errors say their origin themselves") {
  CHECK(job_with_cuda_error(214, "uncorrectable ECC error encountered").root_cause().bad_hosts ==
        Hosts{"node1"});
  CHECK(job_with_cuda_error(710, "device-side assert triggered").root_cause().origin ==
        FaultOrigin::program);
}

TEST_CASE("a crash does not show whose fault it is") {
  JobBuilder job = job_waiting_for_rank_1();
  job.ranks({1}).killed(11);
  CHECK(job.root_cause().origin == FaultOrigin::unknown);
}

TEST_CASE("a full disk bears only on an error for lack of space there") {
  const auto origin_of = [](const std::string& error, const std::string& mount, double size = 1e9) {
    JobBuilder job = job_waiting_for_rank_1();
    job.ranks({1}).raised(error, 30);
    job.snapshot.readings = {{Sign::disk_full, mount, size, "tmpfs", {}, Timing::during_job}};
    return job.root_cause().origin;
  };
  const std::string no_space = "OSError: [Errno 28] No space left on device";
  CHECK(origin_of(no_space, "/scratch") == FaultOrigin::machine);
  CHECK(origin_of(no_space + ": '/scratch/a'", "/scratch") == FaultOrigin::machine);
  CHECK(origin_of(no_space + ": '/home/a'", "/scratch") == FaultOrigin::unknown);
  CHECK(origin_of("KeyError: 'label'", "/scratch") == FaultOrigin::program);
  CHECK(origin_of(no_space, "/dev/shm", 64 << 20) == FaultOrigin::program);
}

TEST_CASE("a file server that does not answer is the machine's fault, and no one host's") {
  JobBuilder job = job_waiting_for_rank_1();
  job.ranks({1}).sleeping(30, {"read", Resource::file, "/data/shard"});
  CHECK(job.root_cause().origin == FaultOrigin::unknown);

  job.snapshot.readings = {reading_of_rank_1(job, Sign::mount_silent, "/data", 0, "nfs4")};
  CHECK(job.root_cause().origin == FaultOrigin::machine);
  CHECK(job.root_cause().bad_hosts.empty());
}

TEST_CASE("an endless loop uses its CPU quota up, and is still the program's fault") {
  JobBuilder job = job_waiting_for_rank_1();
  job.ranks({1}).computing(30);
  job.snapshot.readings = {reading_of_rank_1(job, Sign::cpu_throttled, "/job", 1, "0.9 CPUs")};
  CHECK(job.root_cause().origin == FaultOrigin::program);

  job.process(1).threads.front().cpu_share = 0.02;
  CHECK(job.root_cause().origin == FaultOrigin::machine);
  CHECK(says(job.root_cause(), "waiting for a CPU"));
}

TEST_CASE("a port's flap bears on a stall only if it came about then") {
  JobBuilder job = job_on_gpus();
  job.all().train_steps(6).waiting();
  job.snapshot.readings = {reading_of_rank_1(job, Sign::port_flapped, "eth2", 1)};
  job.snapshot.readings[0].time = snapshot_time - 600;
  CHECK(job.root_cause().origin == FaultOrigin::unknown);
  CHECK(!says(job.root_cause(), "eth2"));

  job.snapshot.readings[0].time = snapshot_time - 1;
  CHECK(job.root_cause().bad_hosts == Hosts{"node1"});
  CHECK(!says(job.root_cause(), "Not ruled out"));
}

TEST_CASE("a driver that is silent for a moment may only be pinning memory") {
  JobBuilder job = job_on_gpus();
  job.all().train_steps(6).waiting();
  job.snapshot.readings = {{Sign::gpu_silent, "", 2, "", {}, Timing::during_job}};
  CHECK(job.root_cause().origin == FaultOrigin::unknown);

  job.snapshot.readings[0].value = 30;
  CHECK(job.root_cause().bad_hosts == Hosts{"node1"});
  CHECK(job.root_cause().culprits.empty());
}

TEST_CASE("a clock that is held down on every rank makes none of them slow") {
  JobBuilder job = job_on_gpus();
  const auto summary = [&] {
    JobDiagnosis diagnosis;
    for (const Rank rank : {0, 1, 2})
      diagnosis.ranks.push_back({rank, &job.snapshot, &job.process(rank)});
    diagnosis.pace.slowdowns = {{.culprits = {1}}};
    explain_slowdowns(diagnosis, job.build());
    return diagnosis.pace.slowdowns[0].summary;
  };
  job.snapshot.readings = {{Sign::clock_held, "0000:11:00", 0.6, "heat"}};
  CHECK(
      holds(summary(), "Rank 1's GPU (0000:11:00 on node1) is held at 60% of its clock by heat."));

  for (const char* gpu : {"0000:10:00", "0000:12:00"})
    job.snapshot.readings.push_back({Sign::clock_held, gpu, 0.62, "heat"});
  CHECK(summary().empty());
}

}  // namespace
}  // namespace ddpdiag::testing
