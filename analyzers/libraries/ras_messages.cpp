// What ncclras reports of a process. Its reader puts the text and the JSON into these words.
#include "analyzers/libraries/messages.h"

namespace ddpdiag {

std::span<const KnownMessage> ras_messages() {
  using enum MessageKind;
  using enum Cause;
  using enum Accused;
  constexpr std::string_view look_there =
      "look at that process's own log. `ddpdiag attach` on its host shows its line.";
  static constexpr KnownMessage rows[] = {
      {"ncclras: considered dead", ending, rank_killed, writer,
       "{} is dead, or its host is cut off.",
       "look for the end of that process in its own log, and in `dmesg` on its host."},
      {"ncclras: does not answer", ending, rank_absent, writer,
       "{} does not answer: it has died, is stopped or is cut off.",
       "see with `ps` on that host whether the process is gone or stopped. If it is gone, read its "
       "log and `dmesg`.",
       "", "", true},
      {"ncclras: lacks the communicator", names_peer, rank_absent, writer,
       "{} is alive but lacks the communicator: it has not made it yet, or has destroyed it.",
       look_there, "", "", true},
      {"ncclras: is behind", odd_state, rank_absent, writer,
       "{} has made fewer calls than the other ranks of a communicator.", look_there, "", "", true},
      {"ncclras: alone has status FINALIZE", odd_state, rank_exited, writer,
       "{} is closing a communicator that the others still use.",
       "keep every rank in the job until the last call: look for an exception, a return or a break "
       "that only some ranks take.",
       "", "", true},
      {"ncclras: alone has status ABORT", odd_state, rank_exited, writer,
       "{} has aborted a communicator that the others still use.",
       "look in that process's log for the error or the timeout that made it abort.", "", "", true},
      {"ncclras: alone has status INIT", odd_state, rendezvous, writer,
       "{} has not finished making a communicator.", look_there, "", "", true},
      {"ncclras: alone has status RUNNING", odd_state, rank_absent, writer,
       "{} still holds a communicator that the others are making, closing or aborting.", look_there,
       "", "", true},
      {"ncclras: every rank has status ABORT", echo, rank_absent, nobody,
       "every rank has aborted a communicator, as after a timeout or an error.",
       "give ddpdiag the job's log too: the first error is there."},
      {"ncclras: reported Remote process error", echo, rank_absent, nobody,
       "{} lost its connection to a peer.",
       "give ddpdiag the job's log too. If every rank is alive, check the network."},
      {"ncclras: reported ", odd_state, device_error, writer, "NCCL has failed on {}.",
       "read that process's first NCCL WARN line. NCCL_DEBUG=WARN makes it print them."},
      {"ncclras: found nothing wrong", all_clear, rank_absent, nobody,
       "ncclras found nothing wrong. It cannot see a stalled link, a rank that misses the first "
       "collective or transfer, or ranks that all stand still."},
  };
  return rows;
}

}  // namespace ddpdiag
