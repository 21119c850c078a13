#include "inject/record/secrets.h"

#include <unistd.h>

#include "inject/record/primitives.h"
#include "inject/shared/environment.h"
#include "inject/shared/secret_prints.h"

namespace ddpdiag::inject {
namespace {

// In a crowded table a print takes the place of one that matters no more than it does.
void keep_print(ring::File& file, std::uint64_t print) {
  constexpr std::size_t window = 32;
  const auto worth = [](std::uint64_t bits) {
    const auto one = std::bit_cast<secret::SecretPrint>(bits);
    return 2 * one.is_certain + (secret::Match(one.match) == secret::Match::fragment ? 0 : 1);
  };
  std::uint64_t* least = nullptr;
  for (std::size_t probe = 0; probe < window; ++probe) {
    std::uint64_t& place = file.secrets[(print + probe) % ring::secret_capacity];
    if (replace(place, 0, print) || load(place) == print) return;
    if (least == nullptr || worth(load(place)) < worth(load(*least))) least = &place;
  }
  if (worth(load(*least)) <= worth(print)) store(*least, print);
}

}  // namespace

void note_secrets_of_environment(ring::File& file) noexcept {
  for (char** entry = environ; entry != nullptr && *entry != nullptr; ++entry)
    note_secrets(file, *entry);
}

[[gnu::cold, gnu::noinline]] void note_secrets(ring::File& file, std::string_view name,
                                               std::string_view value) noexcept {
  if (is_recorded_variable(name)) return;
  secret::PartFinder{[&](std::uint64_t print) { keep_print(file, print); }}.add_variable(name,
                                                                                         value);
}

void note_secrets(ring::File& file, std::string_view variable) noexcept {
  const std::size_t equals = variable.find('=');
  if (equals != variable.npos)
    note_secrets(file, variable.substr(0, equals), variable.substr(equals + 1));
}

}  // namespace ddpdiag::inject
