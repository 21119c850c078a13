#include "analyzers/libraries/mesh.h"

#include <fmt/core.h>

#include <algorithm>
#include <functional>
#include <utility>

namespace ddpdiag {
namespace {

struct Dimension {
  const Communicator* group = nullptr;
  Coordinate coordinate;

  [[nodiscard]] std::int64_t stride() const {
    return group->members.size() > 1 ? std::int64_t{group->members[1]} - group->members[0] : 0;
  }
};

// Empty for a group that is no dimension, or one without a name.
std::string_view dimension_of(const Communicator& group) {
  constexpr std::string_view mesh = "mesh_";
  constexpr std::pair<std::string_view, std::string_view> known[] = {
      {"PIPELINE_MODEL_PARALLEL_GROUP", "pp"},
      {"DATA_PARALLEL_GROUP", "dp"},
      {"CONTEXT_PARALLEL_GROUP", "cp"},
      {"TENSOR_MODEL_PARALLEL_GROUP", "tp"},
      {"EXPERT_MODEL_PARALLEL_GROUP", "ep"}};
  const std::string_view description = group.description;
  if (group.is_world || group.size == 1 || group.group_rank < 0 || description == "mesh_default" ||
      description.starts_with("mesh_dim_"))
    return {};
  if (description.starts_with(mesh)) return description.substr(mesh.size());
  for (const auto& [megatrons, usual] : known) {
    if (description == megatrons || description == usual) return usual;
  }
  return {};
}

// Two dimensions of one mesh meet in a single rank.
bool overlap(const Communicator& one, const Communicator& other) {
  const bool is_smaller = one.members.size() < other.members.size();
  const SharedList<Rank>& larger = is_smaller ? other.members : one.members;
  int shared = 0;
  return std::ranges::any_of(is_smaller ? one.members : other.members, [&](Rank rank) {
    return std::binary_search(larger.begin(), larger.end(), rank) && ++shared > 1;
  });
}

}  // namespace

Coordinates coordinates_of(const Trace& trace) {
  std::vector<Dimension> named;
  for (const Communicator& group : trace.communicators) {
    if (const std::string_view name = dimension_of(group); !name.empty())
      named.push_back({&group, {name, group.group_rank}});
  }
  std::vector<Dimension> kept;
  for (const Dimension& own : named) {
    // As when a model is trained on one mesh and served on another.
    const auto is_namesake = [&](const Dimension& other) {
      return other.coordinate.dimension == own.coordinate.dimension &&
             (other.coordinate != own.coordinate || other.group->size != own.group->size);
    };
    const auto repeats = [&](const Dimension& other) {
      return other.coordinate == own.coordinate || overlap(*own.group, *other.group);
    };
    if (std::ranges::none_of(named, is_namesake) && std::ranges::none_of(kept, repeats))
      kept.push_back(own);
  }
  std::ranges::stable_sort(kept, std::greater{}, &Dimension::stride);
  Coordinates coordinates(kept.size());
  std::ranges::transform(kept, coordinates.begin(), &Dimension::coordinate);
  return coordinates;
}

std::string coordinates_text(const Coordinates& coordinates) {
  std::string text;
  for (const auto& [dimension, index] : coordinates)
    text += fmt::format("{}{}={}", text.empty() ? "" : " ", dimension, index);
  return text;
}

std::string name_of(const Coordinate& coordinate) {
  const auto& [dimension, index] = coordinate;
  if (is_pipeline(coordinate)) return fmt::format("stage {}", index);
  if (dimension == "dp" || dimension == "dp_replicate" || dimension == "replicate")
    return fmt::format("replica {}", index);
  return coordinates_text({coordinate});
}

bool is_pipeline(const Coordinate& coordinate) {
  return coordinate.dimension == "pp" || coordinate.dimension == "pipeline";
}

}  // namespace ddpdiag
