// What the lines mean that NCCL, CUDA, PyTorch, Gloo and launchers print when a job goes wrong.
#pragma once

#include <cstdint>
#include <span>
#include <string_view>

#include "analyzers/model/cause.h"
#include "analyzers/model/strength.h"

namespace ddpdiag {

// What a message tells. The order means nothing.
enum class MessageKind : std::uint8_t {
  harmless,
  all_clear,   // A check found nothing wrong.
  retraction,  // A wait that was reported has ended after all.
  outside,     // Something outside the job ended it.
  note,        // Worth telling, and no cause by itself. Its meaning has {} for the line.
  status,      // Something failed.
  echo,        // A peer failed, or did not come.
  vague,       // An error of this process, without its reason.
  odd_state,   // A rank's state differs from the others'.
  names_peer,  // A named rank did not come.
  link,        // A connection failed, as it also does when the peer dies.
  ending,      // A process died.
  error,       // This process failed by itself. A line that says why may follow.
  fault,       // This process failed by itself, and says why.
};

bool is_error(MessageKind kind);
// It ends a process whatever its peers do.
bool is_failure(MessageKind kind);
// Of the fact that an error gives.
Strength strength_of(MessageKind kind);
// Of two errors, the first is the one to tell.
bool explains_more(MessageKind one, MessageKind other);

// Which ranks a message accuses.
enum class Accused : std::uint8_t {
  nobody,
  writer,
  named,  // Those whose numbers follow KnownMessage::before_ranks.
};

struct KnownMessage {
  std::string_view text;
  MessageKind kind = MessageKind::harmless;
  Cause cause = Cause::rank_exited;
  Accused accused = Accused::nobody;
  std::string_view meaning;  // A sentence, with {} for whom it is about.
  std::string_view fix;
  std::string_view also;  // A second text that the line must hold; at its end, if "$" follows.
  std::string_view before_ranks;
  bool is_wait = false;  // The job may still be running, and has not failed.
};

// The rows of all libraries, in the order in which they are tried.
std::span<const KnownMessage* const> known_messages();
// The first row that fits, or null. Its time is linear in the line, whatever the number of rows.
const KnownMessage* find_message(std::string_view line);

// Each library's rows, the more specific before the general.
std::span<const KnownMessage> nccl_messages();
std::span<const KnownMessage> ras_messages();
std::span<const KnownMessage> cuda_messages();
std::span<const KnownMessage> pytorch_messages();
std::span<const KnownMessage> launcher_messages();
std::span<const KnownMessage> framework_messages();
std::span<const KnownMessage> outside_messages();

}  // namespace ddpdiag
