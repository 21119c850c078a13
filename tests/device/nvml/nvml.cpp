// A stand-in for libnvidia-ml, with the simulated devices. Each call reads their troubles anew from
// the file that SIMULATED_GPU_TROUBLES names: see docs/simulated-device.md.
#include <nvml.h>
#include <unistd.h>

#include <cstdio>
#include <fstream>
#include <span>
#include <sstream>
#include <string>
#include <vector>

#include "core/process.h"

struct nvmlEventSet_st {
  int device = -1;
  std::size_t given = 0;  // Of its device's Xids, those from before it was registered too.
};

namespace {

constexpr int kDriver = -1;
constexpr unsigned kHighestClock = 2000;

// The number on each line "TROUBLE DEVICE [NUMBER]" of this trouble and device.
std::vector<unsigned> numbers_of(const std::string& trouble, int device) {
  std::ifstream file{std::string{device::environment("SIMULATED_GPU_TROUBLES")}};
  std::vector<unsigned> numbers;
  for (std::string line; std::getline(file, line);) {
    std::istringstream words{line};
    std::string name;
    int whose = kDriver;
    unsigned number = 0;
    if (words >> name && name == trouble && (words >> whose ? whose : kDriver) == device)
      numbers.push_back(words >> number ? number : 1);
  }
  return numbers;
}

unsigned amount_of(const std::string& trouble, int device) {
  const std::vector<unsigned> numbers = numbers_of(trouble, device);
  return numbers.empty() ? 0 : numbers.back();
}

// A device's handle is its PCI bus.
int index_of(nvmlDevice_t handle) {
  return static_cast<int>(reinterpret_cast<uintptr_t>(handle)) - device::pci_bus(0);
}

nvmlDevice_t handle_of(int device) {
  return reinterpret_cast<nvmlDevice_t>(static_cast<uintptr_t>(device::pci_bus(device)));
}

nvmlReturn_t answer_for(int device, auto fill) {
  while (amount_of("blocked", kDriver) != 0 || amount_of("blocked", device) != 0) usleep(50'000);
  if (amount_of("lost", device) != 0) return NVML_ERROR_GPU_IS_LOST;
  fill(device);
  return NVML_SUCCESS;
}

nvmlReturn_t answer(nvmlDevice_t handle, auto fill) { return answer_for(index_of(handle), fill); }

void fill_field(nvmlFieldValue_t& field, int device) {
  field.nvmlReturn = NVML_SUCCESS;
  field.valueType = NVML_VALUE_TYPE_UNSIGNED_LONG_LONG;
  if (field.fieldId == NVML_FI_DEV_NVLINK_ERROR_DL_CRC) {
    field.value.ullVal = field.scopeId == 0 ? amount_of("nvlink-errors", device) : 0;
  } else if (field.fieldId == NVML_FI_DEV_NVLINK_ERROR_DL_RECOVERY) {
    field.value.ullVal = field.scopeId == 0 ? amount_of("nvlink-failures", device) : 0;
  } else {
    field.nvmlReturn = NVML_ERROR_NOT_SUPPORTED;
  }
}

}  // namespace

nvmlReturn_t nvmlInit_v2() {
  return answer_for(kDriver, [](int) {});
}
nvmlReturn_t nvmlShutdown() { return NVML_SUCCESS; }

nvmlReturn_t nvmlDeviceGetCount_v2(unsigned* count) {
  return answer_for(kDriver,
                    [&](int) { *count = static_cast<unsigned>(device::installed_devices()); });
}

nvmlReturn_t nvmlDeviceGetHandleByIndex_v2(unsigned index, nvmlDevice_t* handle) {
  return answer_for(static_cast<int>(index), [&](int device) { *handle = handle_of(device); });
}

nvmlReturn_t nvmlDeviceGetPciInfo_v3(nvmlDevice_t handle, nvmlPciInfo_t* pci) {
  return answer(handle, [&](int device) {
    *pci = {.domain = device::kPciDomain, .bus = static_cast<unsigned>(device::pci_bus(device))};
    std::snprintf(pci->busId, sizeof pci->busId, NVML_DEVICE_PCI_BUS_ID_FMT,
                  NVML_DEVICE_PCI_BUS_ID_FMT_ARGS(pci));
  });
}

nvmlReturn_t nvmlDeviceGetUtilizationRates(nvmlDevice_t handle, nvmlUtilization_t* use) {
  return answer(handle,
                [&](int device) { *use = {.gpu = amount_of("idle", device) != 0 ? 0U : 100U}; });
}

nvmlReturn_t nvmlDeviceGetCurrentClocksEventReasons(nvmlDevice_t handle,
                                                    unsigned long long* reasons) {
  return answer(handle, [&](int device) {
    *reasons = amount_of("hot", device) != 0 ? nvmlClocksEventReasonSwThermalSlowdown
                                             : nvmlClocksEventReasonNone;
  });
}

nvmlReturn_t nvmlDeviceGetClockInfo(nvmlDevice_t handle, nvmlClockType_t /*type*/,
                                    unsigned* clock) {
  return answer(handle, [&](int device) {
    const unsigned percent = amount_of("hot", device);
    *clock = percent == 0 ? kHighestClock : kHighestClock * percent / 100;
  });
}

nvmlReturn_t nvmlDeviceGetMaxClockInfo(nvmlDevice_t handle, nvmlClockType_t /*type*/,
                                       unsigned* clock) {
  return answer(handle, [&](int) { *clock = kHighestClock; });
}

nvmlReturn_t nvmlDeviceGetTotalEccErrors(nvmlDevice_t handle, nvmlMemoryErrorType_t type,
                                         nvmlEccCounterType_t /*counter*/,
                                         unsigned long long* count) {
  return answer(handle, [&](int device) {
    *count = type == NVML_MEMORY_ERROR_TYPE_UNCORRECTED ? amount_of("ecc", device) : 0;
  });
}

nvmlReturn_t nvmlDeviceGetFieldValues(nvmlDevice_t handle, int count, nvmlFieldValue_t* fields) {
  return answer(handle, [&](int device) {
    for (nvmlFieldValue_t& field : std::span{fields, static_cast<std::size_t>(count)})
      fill_field(field, device);
  });
}

nvmlReturn_t nvmlEventSetCreate(nvmlEventSet_t* set) {
  *set = new nvmlEventSet_st;
  return NVML_SUCCESS;
}

nvmlReturn_t nvmlEventSetFree(nvmlEventSet_t set) {
  delete set;
  return NVML_SUCCESS;
}

// A set takes one device.
nvmlReturn_t nvmlDeviceRegisterEvents(nvmlDevice_t handle, unsigned long long types,
                                      nvmlEventSet_t set) {
  if (types != nvmlEventTypeXidCriticalError || set->device >= 0) return NVML_ERROR_NOT_SUPPORTED;
  return answer(handle, [&](int device) { *set = {device, numbers_of("xid", device).size()}; });
}

nvmlReturn_t nvmlEventSetWait_v2(nvmlEventSet_t set, nvmlEventData_t* event,
                                 unsigned milliseconds) {
  const std::vector<unsigned> xids = numbers_of("xid", set->device);
  if (set->given >= xids.size()) {
    usleep(1000 * milliseconds);
    return NVML_ERROR_TIMEOUT;
  }
  *event = {.device = handle_of(set->device),
            .eventType = nvmlEventTypeXidCriticalError,
            .eventData = xids[set->given++]};
  return NVML_SUCCESS;
}
