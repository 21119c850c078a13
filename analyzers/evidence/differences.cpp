#include "analyzers/evidence/differences.h"

#include <algorithm>
#include <set>

#include "analyzers/libraries/command_line.h"
#include "analyzers/model/words.h"

namespace ddpdiag {
namespace {

// One rank's settings of one kind.
struct RankSettings {
  const Member* member = nullptr;
  Settings settings;

  [[nodiscard]] std::optional<std::string> value(const std::string& name) const {
    const auto found = settings.values.find(name);
    return found == settings.values.end() ? std::nullopt : std::optional{found->second};
  }
  [[nodiscard]] bool hides(const std::string& name) const {
    return holds(value(name).value_or(""), hidden_value);
  }
  [[nodiscard]] bool has_started(const RankSettings& other) const {
    return member->snapshot == other.member->snapshot &&
           member->process->pid == other.member->process->parent_pid;
  }
};

// Nothing if what was seen cannot tell.
std::optional<bool> are_alike(const RankSettings& one, const RankSettings& other,
                              const std::string& name) {
  if (one.settings.program != other.settings.program) return std::nullopt;
  for (const RankSettings* side : {&one, &other}) {
    if (side->value(name)) continue;
    // A rank that starts the others, as Lightning's first does, adds settings for them.
    if (!side->settings.is_whole || side->has_started(side == &one ? other : one))
      return std::nullopt;
  }
  if (one.hides(name) && other.hides(name) && one.member->snapshot != other.member->snapshot)
    return std::nullopt;
  return one.value(name) == other.value(name);
}

bool follows_identity(const RankSettings& own, std::span<const RankSettings* const> peers,
                      const std::string& name) {
  const auto pattern = [&](const RankSettings& rank) {
    return without_identities(*rank.member, rank.value(name).value_or(""));
  };
  std::vector<std::string> shared = pattern(own);
  for (const RankSettings* peer : peers) {
    std::ranges::transform(
        shared, pattern(*peer), shared.begin(),
        [](const auto& one, const auto& other) { return one == other ? one : ""; });
  }
  return std::ranges::any_of(shared, [](const std::string& one) { return !one.empty(); });
}

// Two ranks or two hosts that agree show that a setting is not given out one to each.
bool is_by_design(const RankSettings& own, std::span<const RankSettings* const> peers,
                  const std::string& name) {
  std::set<std::string_view> hosts;
  for (const RankSettings* peer : peers) hosts.insert(peer->member->host());
  const bool is_witnessed =
      hosts.size() > 1 || (peers.size() > 1 && hosts.contains(own.member->host()));
  const bool is_unreadable = own.hides(name) && peers.front()->hides(name);
  return (!is_witnessed && (is_often_personal(name) || is_unreadable)) ||
         follows_identity(own, peers, name);
}

class SettingsComparison {
 public:
  SettingsComparison(const Job& job, const RankSet& odd, SettingKind kind)
      : job_{job}, odd_{odd}, kind_{kind} {}

  // Two ranks give the candidates, so that a large job is read whole only if there is one.
  void add_differences(const Member& first, const Member& peer, std::vector<Difference>& found) {
    const RankSettings own = read(first);
    const RankSettings usual = read(peer);
    std::map<std::string, std::string> names = own.settings.values;
    names.insert(usual.settings.values.begin(), usual.settings.values.end());
    for (const auto& [name, value] : names) {
      if (are_alike(own, usual, name).value_or(true)) continue;
      if (const RankSet peers = peers_in(own, usual, name); !peers.empty())
        found.push_back({kind_, name, own.value(name), usual.value(name), peers});
    }
  }

 private:
  [[nodiscard]] RankSettings read(const Member& member) const {
    return {&member, settings_of(member, kind_)};
  }

  // Empty unless the setting divides the job into the odd ranks and the rest.
  RankSet peers_in(const RankSettings& own, const RankSettings& usual, const std::string& name) {
    if (all_.empty()) {
      for (const Member& member : job_.members) all_.push_back(read(member));
    }
    std::vector<const RankSettings*> peers;
    RankSet ranks;
    for (const RankSettings& rank : all_) {
      const bool is_odd = odd_.contains(rank.member->rank);
      const std::optional<bool> is_alike = are_alike(rank, is_odd ? own : usual, name);
      if (!is_alike.value_or(!is_odd)) return {};
      if (is_odd || !is_alike) continue;
      peers.push_back(&rank);
      ranks.insert(rank.member->rank);
    }
    const bool is_given = kind_ == SettingKind::argument || kind_ == SettingKind::variable;
    return peers.empty() || (is_given && is_by_design(own, peers, name)) ? RankSet{} : ranks;
  }

  const Job& job_;
  const RankSet& odd_;
  SettingKind kind_;
  std::vector<RankSettings> all_;
};

}  // namespace

std::vector<Difference> find_differences(const Job& job, const RankSet& odd) {
  const auto is_odd = [&](const Member& member) { return odd.contains(member.rank); };
  const auto first = std::ranges::find_if(job.members, is_odd);
  if (first == job.members.end()) return {};
  // The most is known of a living rank, and hidden values compare only within a host.
  const auto peer = std::ranges::max_element(job.members, {}, [&](const Member& member) {
    return std::tuple{!is_odd(member), member.snapshot == first->snapshot, !member.is_gone()};
  });
  if (is_odd(*peer)) return {};
  std::vector<Difference> found;
  for (const SettingKind kind :
       {SettingKind::argument, SettingKind::source, SettingKind::version, SettingKind::variable})
    SettingsComparison{job, odd, kind}.add_differences(*first, *peer, found);
  return found;
}

}  // namespace ddpdiag
