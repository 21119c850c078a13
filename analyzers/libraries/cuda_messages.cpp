// The errors of CUDA and ROCm, as their runtimes, PyTorch, Triton and NCCL print them.
#include "analyzers/libraries/messages.h"

namespace ddpdiag {

std::span<const KnownMessage> cuda_messages() {
  using enum MessageKind;
  using enum Cause;
  using enum Accused;
  constexpr std::string_view bad_kernel = "a kernel failed on the GPU of {}.";
  constexpr std::string_view find_kernel =
      "run again with CUDA_LAUNCH_BLOCKING=1: CUDA reports a kernel's fault at a later call, so "
      "the faulty line may be an earlier one. If the error stays with one GPU, look in `dmesg` for "
      "Xid errors.";
  constexpr std::string_view failed_check =
      "a kernel's assertion failed on {}, as it does for an index or a label out of range.";
  constexpr std::string_view check_indices =
      "check token ids, labels and indices against the sizes that they index. "
      "CUDA_LAUNCH_BLOCKING=1, or the same batch on the CPU, gives the line.";
  constexpr std::string_view bad_gpu = "the GPU of {} has a hardware fault.";
  constexpr std::string_view drain =
      "look in `dmesg` and `nvidia-smi -q` on that host, and start the job again without it.";
  constexpr std::string_view full_gpu = "{} ran out of GPU memory.";
  constexpr std::string_view less_memory =
      "use a smaller batch, activation checkpointing or sharding, and look for other processes on "
      "that GPU with `nvidia-smi`.";
  constexpr std::string_view old_driver = "the GPU driver of {} does not fit its CUDA.";
  constexpr std::string_view match_driver =
      "install a PyTorch and an NCCL that were built for the CUDA version that `nvidia-smi` shows, "
      "or update the driver.";
  constexpr std::string_view find_amd_kernel =
      "run again with AMD_SERIALIZE_KERNEL=3, which stops at the faulty kernel's line. If the "
      "error stays with one GPU, look in `dmesg` for amdgpu's errors.";
  static constexpr KnownMessage rows[] = {
      {"Memory access fault by GPU", fault, device_error, writer, bad_kernel, find_amd_kernel},
      {"HSA_STATUS_ERROR_OUT_OF_RESOURCES", fault, device_error, writer, full_gpu, less_memory},
      {"HSA_STATUS_ERROR", fault, device_error, writer, bad_kernel, find_amd_kernel,
       "borting with error"},
      {"HW Exception by GPU", fault, device_error, writer,
       "the GPU of {} hung or had a hardware fault, and was reset.",
       "look in `dmesg` and `amd-smi` on that host. If it happens on other GPUs too, look for a "
       "kernel that never ends."},
      {"HIP error: an illegal memory", fault, device_error, writer, bad_kernel, find_amd_kernel},
      {"HIP out of memory. Tried", fault, rank_exited, writer, full_gpu, less_memory},
      {"HIP error: out of memory", fault, device_error, writer, full_gpu, less_memory},
      {"illegal memory access was encountered", fault, device_error, writer, bad_kernel,
       find_kernel},
      {"illegal instruction was encountered", fault, device_error, writer, bad_kernel, find_kernel},
      {"unspecified launch failure", fault, device_error, writer, bad_kernel, find_kernel},
      {"misaligned address", fault, device_error, writer, bad_kernel, find_kernel},
      {"launch timed out and was terminated", fault, device_error, writer, bad_kernel, find_kernel},
      {"device-side assert triggered", fault, device_error, writer, failed_check, check_indices},
      {"], thread: [", fault, device_error, writer, failed_check, check_indices, "Assertion `"},
      {"uncorrectable ECC error", fault, device_error, writer, bad_gpu, drain},
      {"uncorrectable NVLink error", fault, device_error, writer, bad_gpu, drain},
      {"peer GPU memory over nvlink", link, device_error, nobody,
       "{} could not reach another GPU's memory over NVLink.",
       "check that the peer was still alive, then `nvidia-smi nvlink -e` and `dmesg` on that "
       "host."},
      {"CUDA out of memory. Tried to allocate more than 1EB", vague, collective_mismatch, nobody,
       "{} read a size that is garbage, as an object collective does after a timeout or when the "
       "ranks' calls differ.",
       "make every rank call the same collectives in the same order. "
       "TORCH_DISTRIBUTED_DEBUG=DETAIL names a rank that differs."},
      {"CUDA out of memory. Tried", fault, rank_exited, writer, full_gpu, less_memory},
      {"CUDA error: out of memory", fault, device_error, writer, full_gpu, less_memory},
      {"CUBLAS_STATUS_ALLOC_FAILED", fault, device_error, writer, full_gpu, less_memory},
      {"invalid device ordinal", fault, device_error, writer,
       "{} asked for a GPU that it cannot see.",
       "pass LOCAL_RANK, not RANK, to torch.cuda.set_device, and start no more ranks on a host "
       "than CUDA_VISIBLE_DEVICES shows."},
      {"busy or unavailable", fault, device_error, writer,
       "the GPU of {} is held by another process.",
       "look for it with `nvidia-smi`. In exclusive mode, call torch.cuda.set_device(LOCAL_RANK) "
       "before any other use of CUDA.",
       "CUDA"},
      {"driver version is insufficient", fault, device_error, writer, old_driver, match_driver},
      {"no kernel image is available", fault, device_error, writer,
       "{} has no kernels for its GPU.",
       "install a PyTorch, an NCCL and extensions that were built for this GPU's architecture."},
      {"system not yet initialized", fault, device_error, writer,
       "the NVLink fabric of {} is not ready.",
       "start nvidia-fabricmanager on that host, in the driver's version."},
      {"Cannot re-initialize CUDA in forked subprocess", fault, fork_after_init, writer,
       "a forked child of {} used CUDA after its parent had.",
       "start children with the spawn method, or keep CUDA out of them."},
      {"HIP error: ", error, device_error, writer, "HIP returned an error on {}.", find_amd_kernel},
      {"CUDA error: ", error, device_error, writer, "CUDA returned an error on {}.", find_kernel},
  };
  return rows;
}

}  // namespace ddpdiag
