// Puts the simulated device under any release of NVIDIA's NCCL, by the symbols in its file.
//
// Only kernels depend on a release's layouts. These move no data: each waits until every rank has
// begun its launch of the same number, so calls block and finish as they should.
#include <cuda.h>
#include <cuda_runtime_api.h>
#include <fcntl.h>
#include <gelf.h>
#include <sys/mman.h>
#include <unistd.h>

#include <atomic>
#include <cstring>
#include <map>

#include "core/graph.h"
#include "core/process.h"
#include "nccl/nvml.h"
#include "nccl/patch.h"

namespace device::nccl {
namespace {

// The launches that all ranks together have begun, in a file of the working directory.
std::atomic<uint64_t>& shared_launches() {
  static void* const shared = [] {
    const int file = open("simulated-launches", O_RDWR | O_CREAT | O_CLOEXEC, 0600);
    if (ftruncate(file, sizeof(uint64_t)) != 0) give_up("cannot make the file simulated-launches");
    return mmap(nullptr, sizeof(uint64_t), PROT_READ | PROT_WRITE, MAP_SHARED, file, 0);
  }();
  return *static_cast<std::atomic<uint64_t>*>(shared);
}

void meet_peers() {
  static const uint64_t ranks = std::stoul(std::string{environment("SIMULATED_DEVICE_RANKS")});
  static std::atomic<uint64_t> own_launches;
  const uint64_t wanted = ranks * ++own_launches;
  for (++shared_launches(); shared_launches() < wanted;) usleep(500);
}

int launch_on(cudaStream_t handle) {
  issue_task(*Stream::from_handle(handle), meet_peers);
  return 0;
}

int launch_by_driver(const CUlaunchConfig* config) { return launch_on(config->hStream); }
int launch_by_runtime(const cudaLaunchConfig_t* config) { return launch_on(config->stream); }

template <typename Function>
Function* simulated(const char* name) {
  return reinterpret_cast<Function*>(runtime_function(name));
}

cudaError_t find_versioned(const char* name, void** function, unsigned version,
                           unsigned long long flags, cudaDriverEntryPointQueryResult* status) {
  const cudaError_t result = simulated<decltype(find_versioned)>(
      "cudaGetDriverEntryPointByVersion")(name, function, version, flags, status);
  if (std::string_view{name} == "cuLaunchKernelEx")
    *function = reinterpret_cast<void*>(launch_by_driver);
  return result;
}

// The next three are CUDA 12's, which the simulated runtime lacks.
cudaError_t find_unversioned(const char* name, void** function, unsigned long long flags,
                             cudaDriverEntryPointQueryResult* status) {
  return find_versioned(name, function, CUDA_VERSION, flags, status);
}

// CUDA 13 dropped fields from the middle. NCCL reads only the name, which comes first.
cudaError_t device_properties(cudaDeviceProp* properties, int device) {
  cudaDeviceProp all{};
  const cudaError_t result =
      simulated<decltype(device_properties)>("cudaGetDeviceProperties")(&all, device);
  std::memcpy(properties->name, all.name, sizeof all.name);
  return result;
}

cudaError_t capture_info(cudaStream_t stream, cudaStreamCaptureStatus* status,
                         unsigned long long* id, cudaGraph_t* graph, const cudaGraphNode_t** nodes,
                         size_t* count) {
  return simulated<decltype(cudaStreamGetCaptureInfo)>("cudaStreamGetCaptureInfo")(
      stream, status, id, graph, nodes, nullptr, count);
}

// Up to 2.25 NCCL orders a graph by nodes of its own. Simulated graphs run in the order of capture.
cudaError_t add_idle_node(cudaGraphNode_t* node) {
  static std::atomic<uintptr_t> count;
  *node = reinterpret_cast<cudaGraphNode_t>(++count);
  return cudaSuccess;
}

const void* replacement_of(const char* name) {
  static const std::map<std::string_view, void*> own{
      {"cudaLaunchKernelExC", reinterpret_cast<void*>(launch_by_runtime)},
      {"cudaGetDriverEntryPointByVersion", reinterpret_cast<void*>(find_versioned)},
      {"cudaGraphAddEmptyNode", reinterpret_cast<void*>(add_idle_node)},
      {"cudaGraphAddEventWaitNode", reinterpret_cast<void*>(add_idle_node)},
      {"cudaGetDriverEntryPoint", reinterpret_cast<void*>(find_unversioned)},
      {"cudaGetDeviceProperties_v2", reinterpret_cast<void*>(device_properties)},
      {"cudaStreamGetCaptureInfo_v2", reinterpret_cast<void*>(capture_info)},
      {"cudaStreamGetCaptureInfo_v3", runtime_function("cudaStreamGetCaptureInfo")}};
  const auto found = own.find(name);
  return found != own.end() ? found->second : runtime_function(name);
}

void connect_symbol(const char* name, const GElf_Sym& symbol, char* base) {
  const std::string_view text = name;
  char* place = base + symbol.st_value;
  if (text.starts_with("cuda") && GELF_ST_TYPE(symbol.st_info) == STT_FUNC &&
      symbol.st_size >= kJumpSize) {
    if (const void* target = replacement_of(name)) redirect_function(place, target);
  } else if (const size_t at = text.find("pfn_nvml"); at != text.npos) {
    // Mangled, as _ZN12_GLOBAL__N_112pfn_nvmlInitE.
    *reinterpret_cast<void**>(place) = nvml_function(text.substr(at + 4, text.size() - at - 5));
  }
}

[[gnu::constructor]] void connect_release() {
  const Dl_info library = loaded_library();
  elf_version(EV_CURRENT);
  const int file = open(library.dli_fname, O_RDONLY | O_CLOEXEC);
  Elf* elf = elf_begin(file, ELF_C_READ_MMAP, nullptr);
  for (Elf_Scn* section = nullptr; (section = elf_nextscn(elf, section)) != nullptr;) {
    GElf_Shdr header{};
    if (gelf_getshdr(section, &header)->sh_type != SHT_SYMTAB) continue;
    GElf_Sym symbol{};
    Elf_Data* symbols = elf_getdata(section, nullptr);
    for (int index = 0; gelf_getsym(symbols, index, &symbol) != nullptr; ++index) {
      connect_symbol(elf_strptr(elf, header.sh_link, symbol.st_name), symbol,
                     static_cast<char*>(library.dli_fbase));
    }
  }
  elf_end(elf);
  close(file);
  dlerror();  // a few functions of NCCL's copy are in no shared runtime
}

}  // namespace
}  // namespace device::nccl
