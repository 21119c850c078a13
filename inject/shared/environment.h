// The environment variables that may be recorded. Nothing else is, since environments hold secrets.
#pragma once

#include <algorithm>
#include <array>
#include <string_view>

namespace ddpdiag {

// Names the folder in which the shim makes its rings. Without it the shim records nothing.
inline constexpr const char* ring_folder_variable = "DDPDIAG_RINGS";
// Set by `run --allow-idle`, so that whoever else looks at the job judges it alike.
inline constexpr const char* allow_idle_variable = "DDPDIAG_ALLOW_IDLE";

constexpr bool is_recorded_variable(std::string_view name) {
  constexpr auto names = std::to_array<std::string_view>({"RANK",
                                                          "WORLD_SIZE",
                                                          "LOCAL_RANK",
                                                          "LOCAL_WORLD_SIZE",
                                                          "GROUP_RANK",
                                                          "NODE_RANK",
                                                          "MASTER_ADDR",
                                                          "MASTER_PORT",
                                                          "TORCHELASTIC_RUN_ID",
                                                          "TORCHELASTIC_RESTART_COUNT",
                                                          "PET_NNODES",
                                                          "PET_NPROC_PER_NODE",
                                                          "PET_NODE_RANK",
                                                          "PET_MASTER_ADDR",
                                                          "PET_MASTER_PORT",
                                                          "PET_RDZV_BACKEND",
                                                          "PET_RDZV_ENDPOINT",
                                                          "PET_RDZV_ID",
                                                          "SLURM_JOB_ID",
                                                          "SLURM_STEP_ID",
                                                          "SLURM_PROCID",
                                                          "SLURM_NTASKS",
                                                          "SLURM_LOCALID",
                                                          "OMPI_COMM_WORLD_RANK",
                                                          "OMPI_COMM_WORLD_SIZE",
                                                          "OMPI_COMM_WORLD_LOCAL_RANK",
                                                          "PMIX_NAMESPACE",
                                                          "PMIX_RANK",
                                                          "PMI_RANK",
                                                          "PMI_SIZE",
                                                          "CUDA_VISIBLE_DEVICES",
                                                          "CUDA_MODULE_LOADING",
                                                          "GLOO_SOCKET_IFNAME",
                                                          "TORCH_FR_BUFFER_SIZE",
                                                          "TORCH_DISTRIBUTED_DEBUG",
                                                          "PYTEST_CURRENT_TEST",
                                                          allow_idle_variable,
                                                          ring_folder_variable});
  constexpr auto secret_words =
      std::to_array<std::string_view>({"KEY", "TOKEN", "SECRET", "PASS", "PSK", "AUTH", "CRED"});
  if (std::find(names.begin(), names.end(), name) != names.end()) return true;
  return (name.starts_with("NCCL_") || name.starts_with("TORCH_NCCL_")) &&
         std::none_of(secret_words.begin(), secret_words.end(),
                      [&](std::string_view word) { return name.find(word) != name.npos; });
}

}  // namespace ddpdiag
