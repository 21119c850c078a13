// Compressed files and archives, unpacked in memory. A member's path is only ever a label.
#pragma once

#include <cstddef>
#include <functional>
#include <string>
#include <string_view>

namespace ddpdiag {

// gzip, zstd, xz, lz4, bzip2, tar or zip, by its first bytes.
bool is_packed(std::string_view bytes);

// How much a file of this size may unpack to, with all that is nested in it.
std::size_t unpack_allowance(std::size_t file_size);

using MemberVisitor = std::function<void(const std::string& name, std::string_view content)>;

// Visits each regular member; a lone compressed file has an empty name. Throws Error, but first
// visits what was read of a member that is cut short, and of a bundle the members that match their
// checksums.
void unpack(std::string_view bytes, std::size_t& allowance, const MemberVisitor& visit);

// Streams one file, compressed or not, until `next_piece` gives nothing or `take` returns false.
// False if it is cut short or damaged.
bool decompress(const std::function<std::string_view()>& next_piece,
                const std::function<bool(std::string_view)>& take);

}  // namespace ddpdiag
