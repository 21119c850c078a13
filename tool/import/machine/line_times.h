// The time at the start of a line of a kernel's log or a job's, to tell whether they overlap.
#pragma once

#include <cstdint>
#include <optional>
#include <string_view>

#include "analyzers/model/trace.h"

namespace ddpdiag {

// Seconds since New Year, in no time zone: most of these formats give neither a year nor a zone.
std::optional<Seconds> date_in(std::string_view line);
Seconds date_of_unix_time(std::int64_t time);
// The shorter way round the year. Negative if `to` is the earlier.
Seconds between_dates(Seconds from, Seconds to);

// dmesg's "[ 1234.567890]".
std::optional<Seconds> uptime_in(std::string_view line);

}  // namespace ddpdiag
