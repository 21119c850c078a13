#include "tool/collect/machine/gpu_monitor.h"

#include <fcntl.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <csignal>
#include <new>
#include <span>

#include "analyzers/libraries/cuda.h"
#include "tool/collect/machine/nvml_client.h"
#include "tool/collect/proc/proc_file.h"
#include "tool/collect/proc/task_stat.h"
#include "tool/system/clock.h"
#include "tool/system/io_process.h"

namespace ddpdiag {
namespace {

// A healthy driver answers in milliseconds.
constexpr Seconds silent_after = 1.5;
constexpr Seconds longest_gpu_wait = 1.7;
constexpr Seconds between_gpu_waits = 10;

// It may outlive ddpdiag, so it holds no terminal, pipe, lock or folder.
void let_go_of_everything() {
  setsid();
  prctl(PR_SET_NAME, "ddpdiag-nvml");
  for (const int fd : numbered_entries("/proc/self/fd")) close(fd);
  for (int stream = 0; stream < 3; ++stream) open("/dev/null", O_RDWR);
  [[maybe_unused]] const int result = chdir("/");
}

Seconds silence_of(const std::atomic<Seconds>& asking_since) {
  const Seconds since = asking_since;
  const Seconds silence = since == 0 ? 0 : monotonic_now() - since;
  return silence < silent_after ? 0 : silence;
}

std::span<GpuAnswers> gpus_of(NvmlAnswers& answers) {
  return std::span{answers.gpus}.first(
      std::min<std::size_t>(answers.gpu_count, answers.gpus.size()));
}

void add_rise(std::vector<Reading>& found, Sign sign, const GpuCounter& counter,
              Seconds job_start) {
  if (counter.rose_at > job_start)
    found.push_back({.sign = sign,
                     .value = static_cast<double>(counter.latest - counter.first),
                     .timing = Timing::during_job,
                     .time = counter.rose_at});
}

void add_memory_errors(std::vector<Reading>& found, const GpuCounter& errors, Seconds job_start) {
  // A job takes longer than this to come to its GPUs.
  constexpr Seconds start_up = 5;
  if (errors.rose_at > job_start) {
    found.push_back({.sign = Sign::memory_errors,
                     .value = static_cast<double>(errors.latest - errors.first),
                     .timing = Timing::during_job});
  } else if (errors.first > 0 && errors.first_read_at > job_start + start_up) {
    found.push_back({.sign = Sign::memory_errors, .value = static_cast<double>(errors.first)});
  }
}

std::vector<Reading> readings_of_gpu(const GpuAnswers& gpu, Seconds silence, Seconds job_start) {
  const std::string address = gpu.has_address ? pci_address(gpu.domain, gpu.bus, gpu.device) : "";
  std::vector<Reading> found;
  for (const GpuAnswers::Xid& xid : gpu.xids) {
    if (xid.time > job_start)
      found.push_back({.sign = Sign::xid,
                       .value = static_cast<double>(xid.number),
                       .timing = Timing::during_job});
  }
  if (gpu.is_lost) found.push_back({.sign = Sign::gpu_lost, .timing = Timing::during_job});
  if (silence > 0)
    found.push_back({.sign = Sign::gpu_silent, .value = silence, .timing = Timing::during_job});
  add_memory_errors(found, gpu.memory_errors, job_start);
  add_rise(found, Sign::nvlink_failures, gpu.nvlink_failures, job_start);
  add_rise(found, Sign::nvlink_errors, gpu.nvlink_errors, job_start);
  if (gpu.needs_reset || gpu.has_failed_remapping)
    found.push_back({.sign = Sign::gpu_needs_reset,
                     .detail = std::string{gpu.has_failed_remapping ? failed_remapping : ""}});
  if (auto held =
          held_clock(address, gpu.clock, gpu.highest_clock, clock_limit_in(gpu.clock_reasons)))
    found.push_back(std::move(*held));
  if (gpu.percent_used >= 0 && silence_of(gpu.asking_since) == 0)
    found.push_back({.sign = Sign::gpu_use, .value = gpu.percent_used / 100.0});
  std::vector<int> pids;
  std::copy_if(gpu.pids.begin(), gpu.pids.end(), std::back_inserter(pids),
               [](int pid) { return pid > 0; });
  for (Reading& reading : found) {
    reading.part = address;
    // An Xid's processes are those that met it.
    if (reading.sign != Sign::xid) reading.pids = pids;
  }
  return found;
}

}  // namespace

GpuMonitor::GpuMonitor() {
  void* memory =
      mmap(nullptr, sizeof(NvmlAnswers), PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
  if (memory == MAP_FAILED) return;
  answers_ = new (memory) NvmlAnswers{};
  for (GpuAnswers& gpu : answers_->gpus) sem_init(&gpu.wanted, 1, 0);
  const int parent = getpid();
  pid_ = fork();
  if (pid_ == 0) {
    let_go_of_everything();
    run_nvml_client(*answers_, parent);
    _exit(0);
  }
  if (pid_ > 0) note_io_process(pid_);
}

GpuMonitor::~GpuMonitor() {
  constexpr int most_milliseconds = 50;
  if (is_io_process(pid_)) kill(pid_, SIGTERM);
  // A container's first process may reap no orphans.
  for (int waited = 0; is_io_process(pid_) && waited < most_milliseconds; ++waited) {
    if (waitpid(pid_, nullptr, WNOHANG) == 0) {
      usleep(1000);
    } else {
      forget_io_process(pid_);
    }
  }
  if (answers_ != nullptr) munmap(answers_, sizeof(NvmlAnswers));
}

// One that crashed or was stopped in a call says nothing about the driver.
bool GpuMonitor::is_child_running() const {
  const auto stat = is_io_process(pid_) ? read_process_stat(pid_) : std::nullopt;
  return stat && stat->alive() && stat->state != RunState::stopped &&
         stat->state != RunState::traced;
}

void GpuMonitor::refresh() {
  if (!is_child_running()) return;
  const Seconds asked_at = monotonic_now();
  if (asked_at - patience_given_at_ > between_gpu_waits) {
    patience_ = longest_gpu_wait;
    patience_given_at_ = asked_at;
  }
  for (GpuAnswers& gpu : answers_->gpus) sem_post(&gpu.wanted);
  const auto is_settled = [&] {
    if (!answers_->has_started) return silence_of(answers_->asking_since) > 0;
    return std::ranges::all_of(gpus_of(*answers_), [&](const GpuAnswers& gpu) {
      return gpu.sampled_at >= asked_at || silence_of(gpu.asking_since) > 0;
    });
  };
  while (!is_settled() && monotonic_now() - asked_at < patience_ && is_child_running())
    usleep(2000);
  patience_ -= monotonic_now() - asked_at;
}

std::vector<Reading> GpuMonitor::readings(Seconds job_start) const {
  if (!is_child_running()) return {};
  const std::span<GpuAnswers> gpus = gpus_of(*answers_);
  // One dead GPU can hold a lock that the calls for all need. Which one it is then stays unknown.
  const bool are_all_asking =
      std::ranges::all_of(gpus, [](const GpuAnswers& gpu) { return gpu.asking_since != 0; });
  Seconds drivers_silence = silence_of(answers_->asking_since);
  std::vector<Reading> found;
  for (const GpuAnswers& gpu : gpus) {
    const Seconds silence = silence_of(gpu.asking_since);
    if (are_all_asking) drivers_silence = std::max(drivers_silence, silence);
    std::ranges::move(readings_of_gpu(gpu, are_all_asking ? 0 : silence, job_start),
                      std::back_inserter(found));
  }
  if (drivers_silence > 0)
    found.push_back(
        {.sign = Sign::gpu_silent, .value = drivers_silence, .timing = Timing::during_job});
  return found;
}

}  // namespace ddpdiag
