#include "tool/collect/machine/nvml_client.h"

#include <dlfcn.h>
#include <nvml.h>
#include <sys/prctl.h>
#include <unistd.h>

#include <algorithm>
#include <csignal>
#include <ctime>
#include <optional>
#include <span>
#include <vector>

#include "analyzers/libraries/cuda.h"
#include "tool/system/clock.h"
#include "tool/system/deadline.h"

namespace ddpdiag {
namespace {

constexpr int seconds_between_samples = 2;

// Calls a function of the library by its name, with the type that NVIDIA's header gives it.
#define NVML(function, ...) call<decltype(function)>(#function __VA_OPT__(, ) __VA_ARGS__)

class NvmlCaller {
 public:
  NvmlCaller(void* library, std::atomic<Seconds>& asking_since)
      : library_{library}, asking_since_{asking_since} {}

 protected:
  template <typename Function>
  nvmlReturn_t call(const char* name, auto... arguments) {
    auto* function = reinterpret_cast<Function*>(dlsym(library_, name));
    if (function == nullptr) return NVML_ERROR_FUNCTION_NOT_FOUND;
    asking_since_ = monotonic_now();
    const nvmlReturn_t result = function(arguments...);
    asking_since_ = 0;
    met_loss_ |= result == NVML_ERROR_GPU_IS_LOST;
    met_need_for_reset_ |= result == NVML_ERROR_RESET_REQUIRED;
    return result;
  }

  void* library_;
  bool met_loss_ = false;
  bool met_need_for_reset_ = false;

 private:
  std::atomic<Seconds>& asking_since_;
};

void update(GpuCounter& counter, std::uint64_t value) {
  if (counter.first_read_at == 0) {
    counter.latest = counter.first = value;
    counter.first_read_at = monotonic_now();
  } else if (value > counter.latest) {
    counter.rose_at = monotonic_now();
    counter.latest = value;
  }
}

void add_xid(GpuAnswers& gpu, std::uint64_t number) {
  for (GpuAnswers::Xid& place : gpu.xids) {
    if (place.time == 0) {
      place.number = number;
      place.time = monotonic_now();
    }
    if (place.number == number) return;
  }
}

std::optional<std::uint64_t> number_in(const nvmlFieldValue_t& field) {
  if (field.nvmlReturn != NVML_SUCCESS) return std::nullopt;
  const bool is_long = field.valueType == NVML_VALUE_TYPE_UNSIGNED_LONG_LONG ||
                       field.valueType == NVML_VALUE_TYPE_UNSIGNED_LONG;
  return is_long ? field.value.ullVal : field.value.uiVal;
}

class GpuSampler : NvmlCaller {
 public:
  GpuSampler(void* library, unsigned index, std::span<GpuAnswers> all)
      : NvmlCaller{library, all[index].asking_since},
        index_{index},
        all_{all},
        answers_{all[index]} {}

  void run(const std::atomic<bool>& is_over) {
    while (!is_over) {
      const Seconds began = monotonic_now();
      sample();
      answers_.sampled_at = began;
      timespec until{};
      clock_gettime(CLOCK_REALTIME, &until);
      until.tv_sec += seconds_between_samples;
      sem_timedwait(&answers_.wanted, &until);
      while (sem_trywait(&answers_.wanted) == 0) {
      }
    }
    if (events_) NVML(nvmlEventSetFree, *events_);
  }

 private:
  void sample() {
    met_loss_ = met_need_for_reset_ = false;
    if (answers_.has_address || open()) {
      read_xids();
      read_load();
      read_memory();
      read_nvlinks();
      read_processes();
      const auto action = sum_of_field(NVML_FI_DEV_GET_GPU_RECOVERY_ACTION, 1);
      met_need_for_reset_ |= action && action != NVML_GPU_RECOVERY_ACTION_NONE &&
                             action != NVML_GPU_RECOVERY_ACTION_DRAIN_P2P;
    }
    answers_.is_lost = met_loss_;
    answers_.needs_reset = met_need_for_reset_;
  }

  bool open() {
    const nvmlReturn_t result = NVML(nvmlDeviceGetHandleByIndex_v2, index_, &device_);
    // This is how a GPU that has fallen off the bus shows to a new client.
    met_loss_ |= result == NVML_ERROR_UNKNOWN;
    nvmlPciInfo_t pci{};
    if (result != NVML_SUCCESS || NVML(nvmlDeviceGetPciInfo_v3, device_, &pci) != NVML_SUCCESS)
      return false;
    answers_.handle = device_;
    answers_.domain = pci.domain;
    answers_.bus = pci.bus;
    answers_.device = pci.device;
    answers_.has_address = true;
    // A container can seldom read the kernel's log, but it gets these.
    if (nvmlEventSet_t events{}; NVML(nvmlEventSetCreate, &events) == NVML_SUCCESS) {
      events_ = events;
      NVML(nvmlDeviceRegisterEvents, device_, nvmlEventTypeXidCriticalError, events);
    }
    return true;
  }

  void read_xids() {
    constexpr int most_at_once = 256;
    nvmlEventData_t event{};
    for (int count = 0; events_ && count < most_at_once; ++count) {
      if (NVML(nvmlEventSetWait_v2, *events_, &event, 0U) != NVML_SUCCESS) return;
      for (GpuAnswers& gpu : all_) {
        if (gpu.has_address && gpu.handle == event.device) add_xid(gpu, event.eventData);
      }
    }
  }

  void read_load() {
    nvmlUtilization_t use{};
    const bool has_use = NVML(nvmlDeviceGetUtilizationRates, device_, &use) == NVML_SUCCESS;
    answers_.percent_used = has_use ? static_cast<int>(use.gpu) : -1;
    unsigned long long reasons = 0;
    // Drivers before 535 have only the older name.
    if (NVML(nvmlDeviceGetCurrentClocksEventReasons, device_, &reasons) != NVML_SUCCESS)
      call<decltype(nvmlDeviceGetCurrentClocksEventReasons)>(
          "nvmlDeviceGetCurrentClocksThrottleReasons", device_, &reasons);
    if ((reasons & nvmlClocksEventReasonGpuIdle) != 0) return;
    unsigned clock = 0;
    unsigned highest = 0;
    NVML(nvmlDeviceGetClockInfo, device_, NVML_CLOCK_SM, &clock);
    NVML(nvmlDeviceGetMaxClockInfo, device_, NVML_CLOCK_SM, &highest);
    answers_.clock = clock;
    answers_.highest_clock = highest;
    answers_.clock_reasons = reasons;
  }

  void read_memory() {
    if (unsigned long long count = 0;
        NVML(nvmlDeviceGetTotalEccErrors, device_, NVML_MEMORY_ERROR_TYPE_UNCORRECTED,
             NVML_VOLATILE_ECC, &count) == NVML_SUCCESS)
      update(answers_.memory_errors, count);
    unsigned corrected = 0;
    unsigned uncorrected = 0;
    unsigned is_pending = 0;
    unsigned has_failed = 0;
    if (NVML(nvmlDeviceGetRemappedRows, device_, &corrected, &uncorrected, &is_pending,
             &has_failed) == NVML_SUCCESS)
      answers_.has_failed_remapping = has_failed != 0;
  }

  // Over the first `scopes` links. Nothing if none has the field.
  std::optional<std::uint64_t> sum_of_field(unsigned id, unsigned scopes) {
    std::vector<nvmlFieldValue_t> fields;
    fields.reserve(scopes);
    for (unsigned scope = 0; scope < scopes; ++scope)
      fields.push_back({.fieldId = id, .scopeId = scope, .nvmlReturn = NVML_ERROR_NOT_SUPPORTED});
    if (NVML(nvmlDeviceGetFieldValues, device_, static_cast<int>(scopes), fields.data()) !=
        NVML_SUCCESS)
      return std::nullopt;
    std::optional<std::uint64_t> sum;
    for (const nvmlFieldValue_t& field : fields) {
      if (const auto number = number_in(field)) sum = sum.value_or(0) + *number;
    }
    return sum;
  }

  // Blackwell has other fields than the GPUs before it.
  void read_link_counter(GpuCounter& counter, unsigned older_field, unsigned newer_field) {
    constexpr unsigned links = 18;
    std::optional<std::uint64_t> sum = sum_of_field(older_field, links);
    if (!sum) sum = sum_of_field(newer_field, links);
    if (sum) update(counter, *sum);
  }

  void read_nvlinks() {
    read_link_counter(answers_.nvlink_errors, NVML_FI_DEV_NVLINK_ERROR_DL_CRC,
                      NVML_FI_DEV_NVLINK_COUNT_RCV_ERRORS);
    read_link_counter(answers_.nvlink_failures, NVML_FI_DEV_NVLINK_ERROR_DL_RECOVERY,
                      NVML_FI_DEV_NVLINK_COUNT_LINK_RECOVERY_FAILED_EVENTS);
  }

  void read_processes() {
    std::array<nvmlProcessInfo_t, std::tuple_size_v<decltype(answers_.pids)>> listed{};
    unsigned count = listed.size();
    if (NVML(nvmlDeviceGetComputeRunningProcesses_v3, device_, &count, listed.data()) !=
        NVML_SUCCESS)
      return;
    for (const nvmlProcessInfo_t& process :
         std::span{listed}.first(std::min<std::size_t>(count, listed.size()))) {
      const int pid = static_cast<int>(process.pid);
      if (std::count(answers_.pids.begin(), answers_.pids.end(), pid) == 0)
        answers_.pids.at(pids_seen_++ % listed.size()) = pid;
    }
  }

  unsigned index_;
  std::span<GpuAnswers> all_;
  GpuAnswers& answers_;
  nvmlDevice_t device_{};
  std::optional<nvmlEventSet_t> events_;
  std::size_t pids_seen_ = 0;
};

class NvmlSession : NvmlCaller {
 public:
  NvmlSession(void* library, NvmlAnswers& answers)
      : NvmlCaller{library, answers.asking_since}, answers_{answers} {}

  void run_until(const sigset_t& signals) {
    if (NVML(nvmlInit_v2) != NVML_SUCCESS) return;
    unsigned count = 0;
    NVML(nvmlDeviceGetCount_v2, &count);
    std::atomic<bool> is_over = false;
    std::vector<std::thread> threads;
    for (unsigned index = 0; index < count && index < answers_.gpus.size(); ++index) {
      std::thread thread = start_thread([&, index] {
        GpuSampler{library_, index, answers_.gpus}.run(is_over);
      });
      if (!thread.joinable()) break;
      threads.push_back(std::move(thread));
    }
    answers_.gpu_count = static_cast<unsigned>(threads.size());
    answers_.has_started = true;
    int signal = 0;
    sigwait(&signals, &signal);
    is_over = true;
    for (GpuAnswers& gpu : answers_.gpus) sem_post(&gpu.wanted);
    for (std::thread& thread : threads) thread.join();
    NVML(nvmlShutdown);
  }

 private:
  NvmlAnswers& answers_;
};

#undef NVML

}  // namespace

void run_nvml_client(NvmlAnswers& answers, int parent) {
  sigset_t signals;
  sigemptyset(&signals);
  sigaddset(&signals, SIGTERM);
  sigprocmask(SIG_SETMASK, &signals, nullptr);
  prctl(PR_SET_PDEATHSIG, SIGTERM);
  void* library = getppid() == parent ? dlopen("libnvidia-ml.so.1", RTLD_LAZY) : nullptr;
  if (library != nullptr) NvmlSession{library, answers}.run_until(signals);
}

std::string_view clock_limit_in(std::uint64_t reasons) {
  constexpr std::pair<std::uint64_t, std::string_view> limits[] = {
      {nvmlClocksEventReasonSwThermalSlowdown | nvmlClocksThrottleReasonHwThermalSlowdown,
       clock_limit::heat},
      {nvmlClocksThrottleReasonHwPowerBrakeSlowdown, clock_limit::power_brake},
      {nvmlClocksThrottleReasonHwSlowdown, clock_limit::hardware},
      {nvmlClocksEventReasonSwPowerCap, clock_limit::power_cap},
      {nvmlClocksEventReasonApplicationsClocksSetting, clock_limit::setting}};
  for (const auto& [bits, limit] : limits) {
    if ((reasons & bits) != 0) return limit;
  }
  return {};
}

}  // namespace ddpdiag
