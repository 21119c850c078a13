// Masks the long random words of a message: keys that no variable held, and that have no name.
#pragma once

#include <string>
#include <unordered_set>

namespace ddpdiag {

// These stay: the words in `shown`, symbols, GPUs' ids, and the lower-case hashes that the names of
// files and hosts have.
void mask_random_words(std::string& text, const std::unordered_set<std::string>& shown);

}  // namespace ddpdiag
