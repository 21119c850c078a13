// Values that were seen in an environment or on a command line. They and their parts are masked
// wherever they appear. secret_prints.h says which parts count.
#pragma once

#include <cstdint>
#include <map>
#include <set>
#include <string>
#include <string_view>
#include <vector>

namespace ddpdiag {

class KnownSecrets {
 public:
  void learn(std::string_view name, std::string_view value);
  // "NAME=value", unless the variable may be recorded.
  void learn_variable(std::string_view entry);
  // The bits of a SecretPrint, or 0.
  void learn_print(std::uint64_t print);
  // A report shows `text` anyway, as it does paths and hosts: only a secret's name hides a part of
  // it.
  void forget_parts_of(std::string_view text);

  // Only those of a secret's name, for text that the analysis must still understand.
  void mask_certain(std::string& text) const { mask_found(text, true); }
  void mask_all(std::string& text) const { mask_found(text, false); }

 private:
  // Each print that `text` holds, with its place.
  [[nodiscard]] std::vector<std::pair<std::size_t, std::uint64_t>> find(
      std::string_view text) const;
  void mask_found(std::string& text, bool only_certain) const;

  std::map<std::uint16_t, std::set<std::uint64_t>> by_head_;
};

// From each environment and ring that ddpdiag has read. They enter no snapshot, so they are kept
// here.
KnownSecrets& secrets_of_environments();
// Adds "NAME=value" to those. Several threads may do so at once.
void learn_from_environment(std::string_view variable);

}  // namespace ddpdiag
