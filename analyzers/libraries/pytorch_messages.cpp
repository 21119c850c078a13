// The errors of torch.distributed, Gloo, DDP and the DataLoader.
#include "analyzers/libraries/messages.h"

namespace ddpdiag {

std::span<const KnownMessage> pytorch_messages() {
  using enum MessageKind;
  using enum Cause;
  using enum Accused;
  constexpr std::string_view same_calls =
      "make every rank call the same collectives, in the same order and with the same shapes and "
      "types.";
  constexpr std::string_view other_size =
      "{} was sent more or less data than its own call expects: the ranks' calls differ.";
  constexpr std::string_view name_odd_rank =
      "give the tensor one shape on every rank, and make the same calls in the same order. "
      "TORCH_DISTRIBUTED_DEBUG=DETAIL names the rank that differs.";
  constexpr std::string_view other_models =
      "DDP's constructor got other answers from the ranks than it expects, as {} reports.";
  constexpr std::string_view same_models =
      "build the same model on every rank. If you do, one rank was in another collective: look for "
      "a call or a slow step that only it makes before DDP's constructor.";
  constexpr std::string_view port_taken =
      "{} could not listen on the master's port: another process has it.";
  constexpr std::string_view free_port =
      "end what is left of an earlier run (`ss -ltnp` shows it), or choose another --master-port.";
  constexpr std::string_view no_master = "{} could not reach the master.";
  constexpr std::string_view reach_master =
      "check that the first host's launcher is running, that MASTER_ADDR and MASTER_PORT (or "
      "--rdzv-endpoint) name it on every host, and that no firewall is between them.";
  constexpr std::string_view too_few = "not every rank came to the rendezvous, as {} reports.";
  constexpr std::string_view start_all =
      "start every host with the same world size and master, each with its own node rank, and read "
      "the logs of those that did not join. Under Slurm, start the script with srun.";
  constexpr std::string_view gloo_interface =
      "Gloo found no network interface that it can use on {}.";
  constexpr std::string_view name_interface =
      "set GLOO_SOCKET_IFNAME to an interface that `ip addr` shows on that host and that reaches "
      "the others.";
  constexpr std::string_view no_shm =
      "a DataLoader worker of {} ran out of shared memory in /dev/shm.";
  constexpr std::string_view more_shm =
      "make /dev/shm larger (docker run --shm-size=8g or --ipc=host), or use fewer workers.";
  constexpr std::string_view lost_peer =
      "{} lost its connection to a peer, which had probably ended.";
  constexpr std::string_view find_peer =
      "find the rank that ended first: its error is in its own host's log, or in `dmesg` if it was "
      "killed. If every rank was alive, check the network.";
  constexpr std::string_view gave_up =
      "{} gave up waiting, and the log does not show for which rank.";
  constexpr std::string_view find_late =
      "run the job under `ddpdiag run`, which shows the late rank's line.";
  static constexpr KnownMessage rows[] = {
      // torchrun goes on after these, as when another host has finished first.
      {"has failed to send a keep-alive heartbeat"},
      {"has failed to shutdown the rendezvous"},
      // The ranks' calls.
      {"Detected mismatch between collectives on ranks", fault, collective_mismatch, nobody,
       "the ranks' calls differ, as {} reports.", same_calls},
      {"op.preamble.length <= op.nbytes", fault, collective_mismatch, nobody, other_size,
       name_odd_rank},
      {"Received data size doesn't match expected size", fault, collective_mismatch, nobody,
       other_size, name_odd_rank},
      {"DDP expects same model across all ranks", fault, group_creation_mismatch, nobody,
       other_models, same_models},
      {"of the same param in process 0", fault, group_creation_mismatch, nobody, other_models,
       same_models},
      {"Expected to have finished reduction in the prior iteration", fault, unused_parameters,
       writer, "a backward pass of {} left some parameters without a gradient.",
       "use every parameter in the loss, freeze those that are not, or pass "
       "find_unused_parameters=True. TORCH_DISTRIBUTED_DEBUG=DETAIL names them."},
      {" failed to pass monitoredBarrier", names_peer, rank_absent, named,
       "{} did not come to a monitored barrier in time.",
       "look at what that rank was doing: its own log, or `ddpdiag run`, shows it.", "", "]: Rank"},
      {"ncclUniqueId from [", names_peer, rank_absent, nobody,
       "{} waited in vain for the first rank of its group to come to the group's first NCCL call.",
       "look at what that rank does before the call (downloading, preprocessing, compiling), or "
       "whether it has died. If it is only slow, pass a longer timeout to init_process_group.",
       "] is setting up"},
      // Start-up.
      {"server socket has failed", fault, rendezvous, nobody, port_taken, free_port,
       "ddress already in use"},
      {"RuntimeError: Address already in use", fault, rendezvous, nobody, port_taken, free_port},
      {"The client socket has timed out after", link, rendezvous, nobody, no_master, reach_master},
      {"The client socket has failed to connect to any network address", link, rendezvous, nobody,
       no_master, reach_master},
      {" clients joined", names_peer, rendezvous, nobody, too_few, start_all},
      {"Timed out initializing process group in store based barrier", names_peer, rendezvous,
       nobody, too_few, start_all},
      {"RendezvousTimeoutError", names_peer, rendezvous, nobody, too_few, start_all},
      {"using env:// rendezvous: environment variable", fault, rendezvous, writer,
       "{} lacks a variable that a launcher sets.",
       "start the script with torchrun, or set RANK, WORLD_SIZE, MASTER_ADDR and MASTER_PORT."},
      {"Unable to find address for", fault, rendezvous, writer, gloo_interface, name_interface},
      {"Unable to find interface for", fault, rendezvous, writer, gloo_interface, name_interface},
      {"connectFullMesh failed", link, rendezvous, nobody,
       "{} could not connect to a peer at the address that Gloo chose.",
       "check that the peer is alive. If it is, set GLOO_SOCKET_IFNAME on every host to an "
       "interface that reaches the others."},
      // One rank.
      {"insufficient shared memory (shm)", fault, rank_exited, writer, no_shm, more_shm},
      {"is killed by signal: Bus error", fault, rank_exited, writer, no_shm, more_shm},
      {"is killed by signal: Killed", fault, rank_exited, writer,
       "a DataLoader worker of {} was killed, most often for lack of host memory.",
       "look for the OOM killer in `dmesg`. Ask for more memory, or use fewer workers and a lower "
       "prefetch_factor."},
      {"watchdog got stuck for", vague, rank_blocked, nobody,
       "the NCCL watchdog of {} was stuck, in a CUDA call or waiting for the GIL.",
       "run the job under `ddpdiag run`, which shows what each thread waits for. If a long pause "
       "is expected, raise TORCH_NCCL_HEARTBEAT_TIMEOUT_SEC."},
      // What follows from another rank's end or delay.
      {"Connection closed by peer", echo, rank_absent, nobody, lost_peer, find_peer},
      {"Connection reset by peer", echo, rank_absent, nobody, lost_peer, find_peer, "gloo"},
      {"RendezvousConnectionError", echo, rendezvous, nobody,
       "{} lost or never had its connection to the host of the rendezvous.",
       "read that host's log: its launcher has ended, or --rdzv-endpoint does not reach it."},
      {"DistNetworkError", echo, rank_absent, nobody,
       "{} lost its connection to the store, whose process had probably ended.", find_peer},
      {"successfully reached monitoredBarrier", echo, rank_absent, nobody, gave_up, find_late},
      {"Timed out waiting ", echo, rank_absent, nobody, gave_up, find_late, "ms for "},
      {"Application timeout caused pair closure", echo, rank_absent, nobody, gave_up, find_late},
      {"wait timeout after ", echo, rank_absent, nobody, gave_up, find_late},
      {"Error: Socket Timeout", echo, rank_absent, nobody, gave_up, find_late},
  };
  return rows;
}

}  // namespace ddpdiag
