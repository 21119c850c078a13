// The table of causes. The enum, the names and the list of extractors are derived from it.
#pragma once

#include <array>
#include <cstdint>
#include <string_view>

// X(the extractor, in causes/NAME.cpp; the name in reports; whether a job that moves, or ended
// well, can have it). The order means nothing.
#define DDPDIAG_CAUSES(X)                                     \
  X(collective_mismatch, "collective-mismatch", true)         \
  X(uneven_steps, "uneven-steps", true)                       \
  X(skipped_collective, "skipped-collective", true)           \
  X(interleaved_models, "interleaved-models", true)           \
  X(unused_parameters, "unused-parameters", true)             \
  X(order_cycle, "order-cycle", false)                        \
  X(thread_race, "thread-race", true)                         \
  X(group_creation_mismatch, "group-creation-mismatch", true) \
  X(fork_after_init, "fork-after-init", false)                \
  X(rank_blocked, "rank-blocked", false)                      \
  X(rank_busy, "rank-busy", false)                            \
  X(rank_stopped, "rank-stopped", false)                      \
  X(rank_exited, "rank-exited", false)                        \
  X(rank_killed, "rank-killed", false)                        \
  X(rank_absent, "rank-absent", false)                        \
  X(rendezvous, "rendezvous", false)                          \
  X(stale_process, "stale-process", false)                    \
  X(device_error, "device-error", false)                      \
  X(transport_stall, "transport-stall", false)                \
  X(ended_from_outside, "ended-from-outside", false)

namespace ddpdiag {

#define DDPDIAG_ENUMERATOR(cause, name, in_any_job) cause,
enum class Cause : std::uint8_t { DDPDIAG_CAUSES(DDPDIAG_ENUMERATOR) };
#undef DDPDIAG_ENUMERATOR

// In the order of the enum.
#define DDPDIAG_NAME(cause, name, in_any_job) std::string_view{name},
inline constexpr std::array cause_names{DDPDIAG_CAUSES(DDPDIAG_NAME)};
#undef DDPDIAG_NAME

}  // namespace ddpdiag
