#include "analyzers/explain/rank_names.h"

#include <algorithm>

#include "analyzers/libraries/mesh.h"

namespace ddpdiag {
namespace {

class RankNamer {
 public:
  explicit RankNamer(const Job& job) : job_{job} {
    places_.reserve(job.members.size());
    for (const Member& member : job.members) places_.push_back(coordinates_of(member.trace()));
  }

  [[nodiscard]] std::string name(const RankSet& ranks) const {
    const auto is_seen = [&](Rank rank) { return job_.member(rank) != nullptr; };
    if (ranks.empty() || !std::ranges::all_of(ranks, is_seen)) return {};
    if (ranks.size() == 1) return coordinates_text(place_of(ranks.front()));
    if (ranks.size() == job_.members.size()) return {};
    const std::string slice = slice_of(ranks);
    return slice.empty() ? host_of(ranks) : slice;
  }

 private:
  [[nodiscard]] const Coordinates& place_of(Rank rank) const {
    return places_[job_.member(rank) - job_.members.data()];
  }

  [[nodiscard]] std::string slice_of(const RankSet& ranks) const {
    Coordinates common = place_of(ranks.front());
    for (const Rank rank : ranks) {
      std::erase_if(common, [&](const Coordinate& one) {
        return std::ranges::count(place_of(rank), one) == 0;
      });
    }
    const auto is_in_slice = [&](const Coordinates& place) {
      return std::ranges::all_of(
          common, [&](const Coordinate& one) { return std::ranges::count(place, one) > 0; });
    };
    if (common.empty()) return {};
    std::string text;
    for (const Coordinate& one : common) text += (text.empty() ? "" : ", ") + name_of(one);
    const bool is_whole = job_.unseen_ranks().empty() &&
                          std::ranges::count_if(places_, is_in_slice) == std::ssize(ranks);
    return is_whole ? text : "in " + text;
  }

  [[nodiscard]] std::string host_of(const RankSet& ranks) const {
    const std::string& host = job_.member(ranks.front())->host();
    const auto fits = [&](const Member& member) {
      return (member.host() == host) == ranks.contains(member.rank);
    };
    return !host.empty() && std::ranges::all_of(job_.members, fits) ? "host " + host : "";
  }

  const Job& job_;
  std::vector<Coordinates> places_;  // By member.
};

// Where the words end, unless they are part of a longer list of ranks.
std::size_t end_of_mention(const std::string& sentence, const std::string& words) {
  for (auto at = sentence.find(words); at != std::string::npos; at = sentence.find(words, at + 1)) {
    const std::string_view rest = std::string_view{sentence}.substr(at + words.size());
    if (rest.starts_with(' ') && !rest.starts_with(" (")) return at + words.size();
  }
  return std::string::npos;
}

}  // namespace

void name_ranks(Finding& finding, const Job& job) {
  constexpr std::size_t max_rows = 64;
  const RankNamer namer{job};
  for (Row& row : std::span{finding.rows}.first(std::min(finding.rows.size(), max_rows)))
    row.shared = namer.name(row.ranks);
  const std::string shared = namer.name(finding.culprits);
  const std::size_t end = end_of_mention(finding.summary, finding.culprits.text());
  if (!shared.empty() && end != std::string::npos) finding.summary.insert(end, " (" + shared + ")");
}

}  // namespace ddpdiag
