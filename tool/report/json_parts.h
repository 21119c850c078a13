// What the files that write JSON share.
#pragma once

#include <cmath>
#include <nlohmann/json.hpp>

#include "analyzers/model/location.h"

namespace ddpdiag {

using Json = nlohmann::ordered_json;

template <typename Items, typename Convert>
Json array_of(const Items& items, Convert convert) {
  Json array = Json::array();
  for (const auto& item : items) array.push_back(convert(item));
  return array;
}

inline Json ranks_json(const RankSet& ranks) {
  return std::vector<Rank>{ranks.begin(), ranks.end()};
}

inline Json location_json(const Location& location) {
  Json json{{"rank", location.rank},
            {"file", location.file},
            {"line", location.line},
            {"source", location.source}};
  if (!location.owner.empty()) json["owner"] = location.owner;
  return json;
}

inline double rounded(double number, double parts) { return std::round(number * parts) / parts; }

}  // namespace ddpdiag
