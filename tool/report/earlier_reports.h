// The report that an output folder holds, and `earlier`, to which it moves when a newer one comes.
//
// A file is removed only if a bundle's manifest has its checksum. A name proves nothing: pytest
// writes a report.xml too, and a job may append to report.txt.
#pragma once

#include <filesystem>
#include <string_view>

namespace ddpdiag {

// Beyond this many, the middle one of the commonest cause goes. So the first and the latest of a
// restart loop stay, and so does another job's single report.
inline constexpr std::size_t max_earlier_reports = 100;

// Moves it to earlier/TIME-CAUSE, or removes it if it is known to hold no finding. Throws Error.
void clear_last_report(const std::filesystem::path& folder);
// To earlier/TIME-LABEL beside it. Throws Error.
void set_bundle_aside(const std::filesystem::path& bundle, std::string_view label);

}  // namespace ddpdiag
