#include "core/process.h"

#include <pthread.h>
#include <strings.h>
#include <unistd.h>

#include <array>
#include <atomic>
#include <charconv>
#include <cstdio>
#include <cstdlib>
#include <numeric>
#include <sstream>
#include <string>
#include <vector>

namespace device {
namespace {

constexpr int kDefaultDevices = 8;
constexpr int kMaxDevices = 64;

std::atomic<bool> forked{false};
std::array<std::atomic<bool>, kMaxDevices> contexts{};
thread_local int chosen_device = 0;

int number_or(std::string_view text, int fallback) {
  std::from_chars(text.data(), text.data() + text.size(), fallback);
  return fallback;
}

std::vector<int> find_visible_devices() {
  const int installed = installed_devices();
  require(installed >= 0 && installed <= kMaxDevices, cudaErrorInitializationError);
  std::vector<int> devices;
  const char* listed = std::getenv("CUDA_VISIBLE_DEVICES");
  if (listed == nullptr) {
    devices.resize(static_cast<size_t>(installed));
    std::iota(devices.begin(), devices.end(), 0);
    return devices;
  }
  std::istringstream list{listed};
  for (std::string entry; std::getline(list, entry, ',') && devices.size() < kMaxDevices;) {
    const int device = number_or(entry, -1);
    if (device < 0 || device >= installed) break;  // CUDA ignores the rest of the list
    devices.push_back(device);
  }
  return devices;
}

const std::vector<int>& visible_devices() {
  static const auto* const devices = [] {
    pthread_atfork(nullptr, nullptr, [] { forked = true; });
    return new std::vector<int>(find_visible_devices());
  }();
  return *devices;
}

}  // namespace

void initialize() {
  require(!forked, cudaErrorInitializationError);
  require(!visible_devices().empty(), cudaErrorNoDevice);
}

bool forked_after_initialize() { return forked; }

int installed_devices() {
  return number_or(environment("SIMULATED_DEVICE_COUNT"), kDefaultDevices);
}

std::string pci_bus_id(int physical_device) {
  std::array<char, 32> text{};
  std::snprintf(text.data(), text.size(), "%04x:%02x:00.0", kPciDomain, pci_bus(physical_device));
  return text.data();
}

bool is_pci_bus_id_of(int physical_device, const char* text) {
  return strcasecmp(pci_bus_id(physical_device).c_str(), text) == 0;
}

int device_count() { return static_cast<int>(visible_devices().size()); }

void check_device(int device) {
  require(device >= 0 && device < device_count(), cudaErrorInvalidDevice);
}

int physical_device(int device) {
  check_device(device);
  return visible_devices()[static_cast<size_t>(device)];
}

int current_device() { return chosen_device; }

void choose_device(int device) {
  check_device(device);
  chosen_device = device;
}

int use_current_device() {
  create_context(chosen_device);
  return chosen_device;
}

void create_context(int device) {
  check_device(device);
  contexts[static_cast<size_t>(device)] = true;
}

bool has_context(int device) {
  check_device(device);
  return contexts[static_cast<size_t>(device)];
}

std::string_view environment(const char* name) {
  const char* value = std::getenv(name);
  return value != nullptr ? value : "";
}

void trace(const char* function) {
  static const bool enabled = !environment("SIMULATED_DEVICE_TRACE").empty();
  if (!enabled) return;
  std::array<char, 16> thread{};
  pthread_getname_np(pthread_self(), thread.data(), thread.size());
  dprintf(STDERR_FILENO, "device %d %s: %s\n", getpid(), thread.data(), function);
}

}  // namespace device
