// `offsetof` in PyTorch's FlightRecorder.hpp, the same for each of its event types. Checked on 2.14
// and 2.16; a build is known by whether its data fit, not by its version.
#pragma once

#include <pthread.h>

#include "tool/collect/memory/target_memory.h"

namespace ddpdiag {

namespace recorder_field {
inline constexpr Address enabled = 0;
inline constexpr Address entries = 8 + sizeof(pthread_mutex_t);
inline constexpr Address max_entries = entries + 24;
inline constexpr Address next = entries + 32;
inline constexpr Address id = entries + 40;
inline constexpr Address reset_epoch = entries + 48;
inline constexpr Address group_ranks = entries + 160;
}  // namespace recorder_field

namespace entry_field {
inline constexpr Address id = 0;
inline constexpr Address reset_epoch = 8;
inline constexpr Address pg_id = 16;
inline constexpr Address group_description = 24;  // A std::tuple is laid out backwards.
inline constexpr Address group_name = 56;
inline constexpr Address collective_seq_id = 88;
inline constexpr Address p2p_seq_id = 96;
inline constexpr Address profiling_name = 112;
inline constexpr Address traceback = 144;
inline constexpr Address time_created = 176;
inline constexpr Address timeout = 184;
inline constexpr Address time_completed = 224;
inline constexpr Address is_completed = 232;
inline constexpr Address input_dims = 240;
inline constexpr Address input_dtypes = 288;
inline constexpr Address output_dims = 312;
inline constexpr Address output_dtypes = 360;
inline constexpr Address sizes = 384;
inline constexpr Address thread = 464;
inline constexpr Address retired = 504;
}  // namespace entry_field

inline constexpr std::size_t entry_size = 512;

}  // namespace ddpdiag
