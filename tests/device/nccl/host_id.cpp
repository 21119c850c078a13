// An environment plugin for NCCL that makes each process a host of its own, so that ranks talk
// over sockets. A wrapper around the launcher could not give each rank its own NCCL_HOSTID.
#include <nccl.h>
#include <unistd.h>

#include <cstdlib>
#include <string>
#include <string_view>

namespace {

struct EnvironmentPlugin {
  const char* name;
  ncclResult_t (*init)(uint8_t major, uint8_t minor, uint8_t patch, const char* suffix);
  ncclResult_t (*finalize)();
  const char* (*get)(const char* variable);
};

const char* get_variable(const char* variable) {
  const char* value = std::getenv(variable);
  if (value != nullptr || std::string_view{variable} != "NCCL_HOSTID") return value;
  thread_local std::string host;
  host = "process-" + std::to_string(getpid());
  return host.c_str();
}

}  // namespace

extern "C" const EnvironmentPlugin ncclEnvPlugin_v1{
    .name = "simulated hosts",
    .init = [](uint8_t, uint8_t, uint8_t, const char*) { return ncclSuccess; },
    .finalize = [] { return ncclSuccess; },
    .get = get_variable,
};
