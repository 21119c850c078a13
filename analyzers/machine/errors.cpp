#include "analyzers/machine/errors.h"

#include "analyzers/model/words.h"

namespace ddpdiag {
namespace {

std::string word_at(std::string_view text, std::size_t start) {
  constexpr std::size_t longest = 255;
  text = text.substr(start, longest);
  return std::string{text.substr(0, text.find_first_of(" :,"))};
}

}  // namespace

std::optional<Suspicion> suspicion_of_error(std::string_view text) {
  using enum FaultOrigin;
  if (holds_any(text, {"uncorrectable ECC error", "uncorrectable NVLink error", "GPU is lost",
                       "system not yet initialized", "Driver/library version mismatch",
                       "P2P is disabled between NVLINK connected GPUs"}))
    return Suspicion{machine, {.gpu = true}};
  if (holds_any(text, {"device-side assert", "], thread: [", "out of memory", "ALLOC_FAILED",
                       "Failed to CUDA ", "invalid device ordinal", "no kernel image",
                       "Too many open files", "ncclInvalidUsage", "ncclInvalidArgument",
                       "invalid usage", "invalid argument", "invalid configuration argument"}))
    return Suspicion{program};
  if (holds_any(text, {"No space left", "/dev/shm", "shared memory", "Bus error", "SIGBUS",
                       "posix_fallocate", "file write failed", "unexpected pos "}))
    return Suspicion{unknown, {.space = true}};
  if (holds_any(text, {"Input/output error", "Stale file handle", "Transport endpoint is not",
                       "Read-only file system", "Disk quota exceeded"}))
    return Suspicion{unknown, {.storage = true}};
  if (holds_any(text, {"CUDA error", "Cuda failure", "CUDA driver", "CUDA unknown", "CUBLAS_STATUS",
                       "CUDNN_STATUS", "Error [CUDA]", "No CUDA GPUs", "NVML", "nvml"}))
    return Suspicion{unknown, {.gpu = true}};
  if (holds_any(text, {"Connection", "Timeout", "timed out", "Timed out", "unreachable",
                       "No route to host", "name resolution", "HTTPError", "NCCL error",
                       "DistBackendError", "DistNetworkError", "DiedError", "WorkerCrashedError",
                       "EngineDeadError", "unexpectedly"}))
    return Suspicion{unknown, any_part};
  // Another job may hold these, on this host only.
  if (holds_any(text, {"ddress already in use", "busy or unavailable"})) return Suspicion{unknown};
  return std::nullopt;
}

std::optional<Clue> clue_in(const Statement& statement) {
  if (statement.kind == StatementKind::progress || statement.kind == StatementKind::aside)
    return std::nullopt;
  const std::string& text = statement.text;
  constexpr std::string_view node_failure = "Node failure on ";
  if (const std::size_t at = text.find(node_failure); at != text.npos)
    return Clue{{.sign = Sign::host_failed, .timing = Timing::during_job},
                word_at(text, at + node_failure.size())};
  // The host in that line is the job's first, whichever has failed.
  if (holds(text, "DUE TO NODE FAILURE"))
    return Clue{{.sign = Sign::host_failed, .timing = Timing::during_job}};
  if (!holds(text, " async ") || !holds_any(text, {"port error", "local catastrophic error"}))
    return std::nullopt;
  // "NET/IB : mlx5_0:1 Got non-fatal async event: port error". Old releases name no device.
  constexpr std::string_view before_device = "NET/IB : ";
  const std::size_t at = text.find(before_device);
  std::string device = at == text.npos ? "" : word_at(text, at + before_device.size());
  if (device == "Got") device.clear();
  return Clue{{.sign = Sign::port_down, .part = std::move(device), .timing = Timing::during_job},
              statement.host};
}

}  // namespace ddpdiag
