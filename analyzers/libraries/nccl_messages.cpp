// NCCL's warnings, in the wordings of 2.7 to 2.32. PyTorch repeats the last one in its exception.
#include "analyzers/libraries/messages.h"

namespace ddpdiag {

std::span<const KnownMessage> nccl_messages() {
  using enum MessageKind;
  using enum Cause;
  using enum Accused;
  constexpr std::string_view shared_gpu = "two ranks were given the same GPU, as {} reports.";
  constexpr std::string_view own_gpu =
      "give each rank a GPU of its own: call torch.cuda.set_device(LOCAL_RANK) before the first "
      "collective, and start no more ranks on a host than CUDA_VISIBLE_DEVICES shows.";
  constexpr std::string_view no_shm = "{} could not get shared memory in /dev/shm.";
  constexpr std::string_view more_shm =
      "make /dev/shm larger (docker run --shm-size=8g or --ipc=host; in Kubernetes an emptyDir "
      "with medium: Memory), and delete what dead jobs left there. NCCL_SHM_DISABLE=1 does without "
      "it, more slowly.";
  constexpr std::string_view no_interface =
      "NCCL found no network interface that it can use on {}.";
  constexpr std::string_view name_interface =
      "set NCCL_SOCKET_IFNAME to an interface that `ip addr` shows on that host and that reaches "
      "the others, or unset it.";
  constexpr std::string_view no_network =
      "NCCL could not start the network that it was told to use on {}.";
  constexpr std::string_view name_network =
      "check NCCL_NET and NCCL_NET_PLUGIN, and that the plugin and its devices exist in the "
      "container; or unset both.";
  constexpr std::string_view no_connection =
      "{} could not connect to a peer at the address that NCCL chose.";
  constexpr std::string_view route =
      "check that the peer is alive. If it is, set NCCL_SOCKET_IFNAME on every host to an "
      "interface that reaches the others (not docker0 or lo), and open the firewall between them.";
  constexpr std::string_view ib_failed =
      "an InfiniBand or RoCE transfer failed between {} and a peer.";
  constexpr std::string_view check_fabric =
      "check that the peer was still alive, then both ends' ports and the switch (`ibstat`, "
      "`ib_write_bw`). On RoCE check NCCL_IB_GID_INDEX and flow control; on a large fabric raise "
      "NCCL_IB_TIMEOUT. NCCL_IB_DISABLE=1 shows whether the fabric is at fault.";
  constexpr std::string_view no_pinning =
      "{} could not register memory with its InfiniBand device.";
  constexpr std::string_view allow_pinning =
      "lift the limit on locked memory (`ulimit -l unlimited`, docker run --ulimit memlock=-1). If "
      "it is lifted, check nvidia-peermem, or try NCCL_NET_GDR_LEVEL=0.";
  constexpr std::string_view no_gpu_memory = "NCCL ran out of GPU memory on {}.";
  constexpr std::string_view leave_memory =
      "leave NCCL some GPU memory: use a smaller batch or fewer process groups, make the first "
      "collective before the model is loaded, and look for other processes with `nvidia-smi`.";
  constexpr std::string_view other_sizes =
      "{} received a message of another size than it expected: the ranks' calls or NCCL settings "
      "differ.";
  constexpr std::string_view same_sizes =
      "make every rank call the same collectives with the same sizes, with the same NCCL version "
      "and NCCL_* variables. TORCH_DISTRIBUTED_DEBUG=DETAIL names a rank that differs.";
  constexpr std::string_view no_peer_access = "{} could not open another GPU's memory.";
  constexpr std::string_view without_p2p =
      "try NCCL_P2P_DISABLE=1. If that helps, check ACS and the IOMMU, and that the ranks of a "
      "host share one container and see all of its GPUs.";
  constexpr std::string_view lost_peer =
      "{} lost its connection to a peer, which had probably ended.";
  constexpr std::string_view find_peer =
      "find the rank that ended first: its error is in its own host's log, or in `dmesg` if it was "
      "killed. If every rank was alive, check the network.";
  constexpr std::string_view no_reason = "NCCL failed on {}.";
  constexpr std::string_view ask_nccl =
      "read the first NCCL WARN line of all ranks. NCCL_DEBUG=WARN makes NCCL print them.";
  static constexpr KnownMessage rows[] = {
      {" async event", link, transport_stall, nobody, "an InfiniBand or RoCE port of {} went down.",
       check_fabric, "port error"},
      // These come up in healthy jobs, and would fit a row below.
      {"Got non-fatal async event"},
      {"requires GDRCopy"},
      {", retrying"},
      {"ibv_query_ece"},
      {"ibv_set_ece"},
      {"Failed to open libibverbs"},

      {"Could not find real path"},
      {"Falling back to"},
      {"driver shutting down"},
      // The job's set-up.
      {"Duplicate GPU detected", fault, rendezvous, writer, shared_gpu, own_gpu},
      {"Multiple Ranks are using the same GPU", fault, rendezvous, writer, shared_gpu, own_gpu},
      {"Invalid rank requested", fault, rendezvous, writer,
       "{} gave NCCL a rank outside the world size.",
       "make RANK and WORLD_SIZE agree with the number of processes on all hosts."},
      {"has already checked in", fault, rendezvous, nobody,
       "two processes joined as the same rank, as {} reports.",
       "give each host its own --node-rank, and end what is left of an earlier run."},
      {"Bootstrap Root : mismatch in", fault, rendezvous, nobody,
       "the ranks disagree on the world size, as {} reports.",
       "start every host with the same number of nodes and of ranks."},
      {"Mismatched NCCL version", fault, rendezvous, nobody,
       "the ranks run different versions of NCCL, as {} reports.",
       "install the same PyTorch and NCCL on every host."},
      {"Invalid NCCL_COMM_ID", fault, rendezvous, writer,
       "{} has an NCCL_COMM_ID that is no address.", "unset NCCL_COMM_ID, or set it to HOST:PORT."},
      {"no socket interface found", fault, rendezvous, writer, no_interface, name_interface},
      {"NET/Socket : no interface found", fault, rendezvous, writer, no_interface, name_interface},
      {"is neither AF_INET", fault, rendezvous, writer, no_interface, name_interface},
      {"No usable listening interface found", fault, rendezvous, writer, no_interface,
       name_interface},
      {"Failed to initialize any NET plugin", fault, rendezvous, writer, no_network, name_network},
      {"Error: network ", fault, rendezvous, writer, no_network, name_network, " not found"},
      {"Detected mixed local Net device counts", fault, rendezvous, nobody,
       "the hosts have different numbers of network devices, as {} reports.",
       "look for a port that is down with `ibstat`, or name the same devices everywhere in "
       "NCCL_IB_HCA."},
      // The host.
      {"shared memory segment", fault, device_error, writer,
       "{} could not open the shared memory of another rank on its host.",
       "let the ranks of a host share one /dev/shm (docker run --ipc=host), and set RemoveIPC=no "
       "in logind.conf. NCCL_SHM_DISABLE=1 does without it, more slowly.",
       "attaching"},
      {"shared memory segment", fault, device_error, writer, no_shm, more_shm, "Error while"},
      {"failed to extend /dev/shm", fault, device_error, writer, no_shm, more_shm},
      {"failed to create shared memory file", fault, device_error, writer, no_shm, more_shm},
      {"posix_fallocate failed", fault, device_error, writer, no_shm, more_shm},
      {"Too many open files", fault, device_error, writer, "{} has too many open files.",
       "raise the limit: `ulimit -n 65536`.", "NCCL WARN"},
      {"Cuda failure", fault, device_error, writer, no_gpu_memory, leave_memory, "out of memory"},
      {"Failed to CUDA calloc", fault, device_error, writer, no_gpu_memory, leave_memory},
      {"Failed to CUDA malloc", fault, device_error, writer, no_gpu_memory, leave_memory},
      {"Failed to CUDA host alloc", fault, device_error, writer,
       "{} could not get pinned host memory.",
       "lift the limit on locked memory (`ulimit -l unlimited`), and check the host's free "
       "memory."},
      {"Cuda failure", fault, device_error, writer, no_peer_access, without_p2p,
       "peer access is not supported"},
      {"failed to peer with device", fault, device_error, writer, no_peer_access, without_p2p},
      {"cudaIpcGetMemHandle failed", fault, device_error, writer, no_peer_access, without_p2p},
      {"failed to open CUDA IPC handle", fault, device_error, writer, no_peer_access, without_p2p},
      {"P2P is disabled between NVLINK connected GPUs", fault, device_error, writer,
       "NVLink between two GPUs is out of order, as {} reports.",
       "check `nvidia-smi nvlink -s` and the Fabric Manager on that host. "
       "NCCL_IGNORE_DISABLED_P2P=1 goes on without it."},
      {"Failed to bind NVLink SHARP", fault, device_error, writer,
       "{} could not set up NVLink SHARP.",
       "restart the Fabric Manager on that host, or set NCCL_NVLS_ENABLE=0."},
      {"transport/nvls.cc", fault, device_error, writer, "{} could not set up NVLink SHARP.",
       "restart the Fabric Manager on that host, or set NCCL_NVLS_ENABLE=0.", "Cuda failure"},
      {"nvmlInit_v2() failed", fault, device_error, writer,
       "{} cannot reach the GPU driver through NVML.",
       "run `nvidia-smi` on that host. After a driver update, reboot it or start the container "
       "anew."},
      {"nvmlDeviceGetHandleBy", fault, device_error, writer, "{} cannot find a GPU through NVML.",
       "run `nvidia-smi` on that host, and look in `dmesg` for a GPU that has fallen off the bus.",
       "failed"},
      {"Cuda failure", error, device_error, writer, "a CUDA call of NCCL's failed on {}.",
       "check that the driver is new enough for this CUDA (`nvidia-smi`), and look in `dmesg` for "
       "Xid errors. CUDA_LAUNCH_BLOCKING=1 shows an earlier kernel's fault; NCCL_P2P_DISABLE=1 and "
       "NCCL_CUMEM_ENABLE=0 avoid the calls that most often fail."},
      // The network.
      {"Call to ibv_reg_mr", fault, device_error, writer, no_pinning, allow_pinning},
      {"Call to ibv_create_cq failed", fault, device_error, writer, no_pinning, allow_pinning},
      {"Call to ibv_create_qp failed", fault, device_error, writer,
       "{} could not make an InfiniBand queue pair.",
       "lift the limit on locked memory (`ulimit -l unlimited`), and leave unusable devices out of "
       "NCCL_IB_HCA."},
      {"Call to ibv_modify_qp failed", link, transport_stall, nobody,
       "{} could not open an InfiniBand or RoCE connection to a peer.",
       "name only devices that reach each other in NCCL_IB_HCA, and on RoCE check "
       "NCCL_IB_GID_INDEX with `show_gids`. NCCL_IB_DISABLE=1 does without them."},
      {"Try selecting NICs of only one", fault, rendezvous, nobody,
       "{} and a peer chose network devices of different kinds.",
       "name only InfiniBand or only RoCE devices in NCCL_IB_HCA."},
      {"Got completion ", link, transport_stall, nobody, ib_failed, check_fabric, "NET/"},
      {"async fatal event", link, transport_stall, nobody,
       "the InfiniBand or RoCE device of {} failed.", check_fabric},
      {"completed with error", link, transport_stall, nobody,
       "a libfabric (EFA) transfer failed between {} and a peer.",
       "check that the peer was still alive, that the security group allows all traffic within "
       "itself, and `fi_info -p efa` on both hosts.",
       "NET/OFI"},
      {"message truncated", fault, collective_mismatch, nobody, other_sizes, same_sizes,
       "receiving"},
      {"Message truncated", fault, collective_mismatch, nobody, other_sizes, same_sizes},
      {"Mismatched collective detected", fault, collective_mismatch, nobody, other_sizes,
       same_sizes},
      {"collective mismatch error", fault, collective_mismatch, nobody, other_sizes, same_sizes},
      {"socketStartConnect", link, transport_stall, nobody, no_connection, route},
      {"PollConnect", link, transport_stall, nobody, no_connection, route},
      {"exceeded error retry count", link, transport_stall, nobody, no_connection, route},
      {"Connect to ", link, transport_stall, nobody, no_connection, route, "> failed : "},
      {"Call to connect ", link, transport_stall, nobody, no_connection, route},
      {"No transport found for rank", fault, rendezvous, nobody, "{} has no way to reach a peer.",
       "unset NCCL_P2P_DISABLE, NCCL_SHM_DISABLE and NCCL_NET, one of which leaves no transport."},
      // What follows from another rank's end, and errors without a reason.
      {"Connection closed by remote peer", echo, rank_absent, nobody, lost_peer, find_peer},
      {"Call to recv ", echo, rank_absent, nobody, lost_peer, find_peer, "failed"},
      {"Call to send ", echo, rank_absent, nobody, lost_peer, find_peer, "failed"},
      {"remote process exited", echo, rank_absent, nobody, lost_peer, find_peer},
      {"ncclRemoteError", echo, rank_absent, nobody, lost_peer, find_peer},
      {"communicator was aborted", echo, rank_absent, nobody,
       "{} used a communicator after it was aborted, as happens after a timeout or a peer's error.",
       find_peer},
      {"NCCL error in", vague, device_error, nobody, no_reason, ask_nccl},
      {"NCCL error: ", vague, device_error, nobody, no_reason, ask_nccl},
      {"NCCL Error ", vague, device_error, nobody, no_reason, ask_nccl},
      {"ncclSystemError", vague, device_error, nobody, no_reason, ask_nccl},
      {"ncclInternalError", vague, device_error, nobody, no_reason, ask_nccl},
      {"ncclUnhandledCudaError", vague, device_error, nobody, no_reason, ask_nccl},
      {"ncclInvalidUsage", vague, device_error, nobody, no_reason, ask_nccl},
      {"[Async thread]", vague, device_error, nobody, no_reason, ask_nccl},
      {"Test NCCL failure", vague, device_error, nobody, no_reason, ask_nccl},
      {"NCCL WARN ", note, device_error, nobody, "NCCL warned: {}"},
  };
  return rows;
}

}  // namespace ddpdiag
