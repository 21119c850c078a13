#include "cudart/kernels.h"

#include <optional>
#include <unordered_map>
#include <unordered_set>
#include <vector>

#include "cudart/api.h"
#include "cudart/torch_kernels.h"

using namespace device;

namespace {

struct Kernel {
  const char* mangled_name;
  std::optional<KernelModel> model;  // looked for at the first launch: few of them ever run
};

struct Kernels {
  std::mutex mutex;
  std::unordered_map<const void*, Kernel> by_host_function;
  std::unordered_set<const void*> loaded;
};

struct CallConfiguration {
  dim3 grid;
  dim3 block;
  size_t shared;
  cudaStream_t stream;
};

// A stack, because the arguments of one launch may make another.
thread_local std::vector<CallConfiguration> call_configurations;

}  // namespace

void device::load_kernel(const void* kernel) {
  if (environment("CUDA_MODULE_LOADING") != "LAZY") return;
  auto& kernels = immortal<Kernels>();
  std::unique_lock lock{kernels.mutex};
  if (!kernels.loaded.insert(kernel).second) return;
  lock.unlock();
  synchronize_device(current_device());
}

Task device::bind_kernel(const void* kernel, dim3 grid, void** arguments) {
  auto& kernels = immortal<Kernels>();
  const std::lock_guard lock{kernels.mutex};
  const auto found = kernels.by_host_function.find(kernel);
  if (found == kernels.by_host_function.end()) return {};
  auto& [mangled_name, model] = found->second;
  if (!model) model = model_of_torch_kernel(mangled_name);
  return *model ? (*model)(grid, arguments) : Task{};
}

// The entry points that nvcc's generated code calls. Registration does not start the driver, so a
// process may still fork after `import torch`.
extern "C" {

void** __cudaRegisterFatBinary(void* binary) { return static_cast<void**>(binary); }
void __cudaRegisterFatBinaryEnd(void** /*binary*/) {}
void __cudaUnregisterFatBinary(void** /*binary*/) {}
void __cudaRegisterVar() {}

// Its further arguments are not needed.
void __cudaRegisterFunction(void** /*binary*/, const char* host_function, char* /*function*/,
                            const char* mangled_name) {
  auto& kernels = immortal<Kernels>();
  const std::lock_guard lock{kernels.mutex};
  kernels.by_host_function[host_function] = {mangled_name, std::nullopt};
}

cudaError_t __cudaGetKernel(cudaKernel_t* kernel, const void* host_function) {
  *kernel = static_cast<cudaKernel_t>(const_cast<void*>(host_function));
  return cudaSuccess;
}

unsigned __cudaPushCallConfiguration(dim3 grid, dim3 block, size_t shared, cudaStream_t stream) {
  call_configurations.push_back({grid, block, shared, stream});
  return 0;
}

cudaError_t __cudaPopCallConfiguration(dim3* grid, dim3* block, size_t* shared,
                                       cudaStream_t* stream) {
  if (call_configurations.empty()) return cudaErrorMissingConfiguration;
  const CallConfiguration top = call_configurations.back();
  call_configurations.pop_back();
  *grid = top.grid;
  *block = top.block;
  *shared = top.shared;
  *stream = top.stream;
  return cudaSuccess;
}

}  // extern "C"

cudaError_t cudaGetFuncBySymbol(cudaFunction_t* function, const void* kernel) {
  return runtime_call(
      [&] { required(function) = static_cast<cudaFunction_t>(const_cast<void*>(kernel)); });
}

cudaError_t cudaFuncGetAttributes(cudaFuncAttributes* attributes, const void* /*kernel*/) {
  return runtime_call([&] {
    cudaFuncAttributes& result = required(attributes) = {};
    result.maxThreadsPerBlock = 1024;
    result.numRegs = 32;
    result.ptxVersion = result.binaryVersion = 80;
  });
}

cudaError_t cudaFuncSetAttribute(const void* /*kernel*/, cudaFuncAttribute /*attribute*/,
                                 int /*value*/) {
  return runtime_call([] {});
}

cudaError_t cudaOccupancyMaxActiveBlocksPerMultiprocessor(int* blocks, const void* /*kernel*/,
                                                          int /*block_size*/, size_t /*shared*/) {
  return runtime_call([&] { required(blocks) = 1; });
}

cudaError_t cudaOccupancyMaxActiveBlocksPerMultiprocessorWithFlags(int* blocks,
                                                                   const void* /*kernel*/,
                                                                   int /*block_size*/,
                                                                   size_t /*shared*/,
                                                                   unsigned /*flags*/) {
  return runtime_call([&] { required(blocks) = 1; });
}
