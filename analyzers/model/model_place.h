// Where in its model and its pipeline's schedule a thread is.
#pragma once

#include <optional>
#include <string>

namespace ddpdiag {

struct ModelPlace {
  // The innermost nn.Module that it is in, as named_modules() names it but without wrappers such
  // as DDP's: "layers.5.attention". Empty for the model itself.
  std::string module;
  std::string module_class;  // Empty if it is in no module.
  std::optional<int> stage;  // Among all of the pipeline's stages, of which a rank may run several.
  std::optional<int> microbatch;

  bool operator==(const ModelPlace&) const = default;
};

}  // namespace ddpdiag
