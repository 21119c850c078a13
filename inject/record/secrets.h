// The prints of all that the process's environment has held since its ring was made.
#pragma once

#include <string_view>

#include "inject/shared/ring_format.h"

namespace ddpdiag::inject {

void note_secrets_of_environment(ring::File& file) noexcept;
void note_secrets(ring::File& file, std::string_view name, std::string_view value) noexcept;
// "NAME=value".
void note_secrets(ring::File& file, std::string_view variable) noexcept;

}  // namespace ddpdiag::inject
