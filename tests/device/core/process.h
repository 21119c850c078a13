// The device state of a whole process: which devices it sees, which one each thread has chosen,
// and whether a fork has made them unusable. Nothing here runs until the first CUDA or NCCL call,
// so the stand-ins cost a shell no more than their loading.
#pragma once

#include <driver_types.h>

#include <string>
#include <string_view>

namespace device {

// Thrown inside the stand-ins; each exported function turns it into its return value.
struct Error {
  cudaError_t code;
};

inline void require(bool condition, cudaError_t otherwise) {
  if (!condition) throw Error{otherwise};
}

// Starts the driver. Fails in a child that was forked after its parent had done so.
void initialize();
bool forked_after_initialize();

constexpr int kComputeCapabilityMajor = 8;
// NCCL looks each device up in /sys, where it must not find one of the host's own.
constexpr int kPciDomain = 0x51d;

// These take no notice of CUDA_VISIBLE_DEVICES.
int installed_devices();
constexpr int pci_bus(int physical_device) { return 1 + physical_device; }
std::string pci_bus_id(int physical_device);
bool is_pci_bus_id_of(int physical_device, const char* text);

int device_count();
void check_device(int device);
// The device's number before CUDA_VISIBLE_DEVICES renumbered it.
int physical_device(int device);

int current_device();
// Does not create the device's context.
void choose_device(int device);
// The calling thread's device, whose context is created if this is its first use.
int use_current_device();
void create_context(int device);
bool has_context(int device);

// Empty if the variable is not set.
std::string_view environment(const char* name);
// Prints the call if SIMULATED_DEVICE_TRACE is set.
void trace(const char* function);

// One object of a type for the process. It is never destroyed, because stream threads and other
// libraries' exit handlers go on using it.
template <typename T>
T& immortal() {
  static T* const object = new T;
  return *object;
}

}  // namespace device
