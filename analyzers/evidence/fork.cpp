#include "analyzers/evidence/fork.h"

#include <algorithm>
#include <cstdlib>
#include <set>

#include "analyzers/evidence/fork_candidates.h"
#include "analyzers/model/words.h"
#include "analyzers/program/conditions.h"
#include "analyzers/program/control_flow.h"
#include "analyzers/progress/activity.h"

namespace ddpdiag {
namespace {

// A candidate, with what the sides' variables say of it.
struct WeighedGate : PlacedGate {
  KnownValues maker;
  KnownValues lacker;
  std::optional<bool> turns_lacker_away;
};

std::optional<bool> turns_away(const GateTest& test, const KnownValues& known) {
  const auto outcome = outcome_of(parse_expression(test.condition), known);
  return outcome && test.leads_away ? std::optional{outcome == test.leads_away} : std::nullopt;
}

std::optional<bool> turns_away(const Gate& gate, const KnownValues& known) {
  std::optional<bool> all = true;
  for (const GateTest& test : gate.tests) {
    const std::optional<bool> one = turns_away(test, known);
    if (one == false) return false;
    if (!one) all.reset();
  }
  return all;
}

// A rank's number, and a loss or another measure, differ between healthy ranks too.
bool differ_tellingly(const WeighedGate& one) {
  return std::ranges::any_of(one.maker.values, [&](const auto& own) {
    const auto& [name, value] = own;
    const auto other = one.lacker.values.find(name);
    if (other == one.lacker.values.end() || other->second == value) return false;
    return name != one.gate.counter && !holds_any(name, {"rank", "RANK"}) &&
           !(holds(value, ".") && holds(other->second, "."));
  });
}

// By how many turns of the loop the lacker stayed behind.
std::optional<long long> turns_behind(const WeighedGate& loop) {
  const std::string& counter = loop.gate.counter;
  if (!loop.maker.values.contains(counter) || !loop.lacker.values.contains(counter))
    return std::nullopt;
  const auto count = [&](const KnownValues& side) {
    return std::max(std::strtoll(side.values.at(counter).c_str(), nullptr, 10), 0LL);
  };
  return count(loop.maker) - count(loop.lacker);
}

bool has_loader(const KnownValues& known) {
  return std::ranges::any_of(known.values,
                             [](const auto& one) { return is_loader_name(one.first); });
}

// A loader can end before its length, as when its dataset raises StopIteration.
bool has_equal_turns(const WeighedGate& one) {
  const GateTest& test = one.gate.tests.back();
  if (one.gate.kind != GateKind::loop || test.leads_away || has_loader(one.maker)) return false;
  const Expression items = parse_expression(test.condition);
  const auto turns = turns_over(items, one.maker);
  return turns && turns == turns_over(items, one.lacker);
}

// Such code passes a call on, and decides nothing.
bool only_passes_on(const Frame& frame) {
  return frame.native || is_user_frame(frame) ||
         holds_any(frame.file, {"/distributed_c10d.py", "/c10d_logger.py", "/nn/modules/module.py",
                                "/nn/modules/container.py", "contextlib.py", "/autocast_mode.py"});
}

class ForkFinder {
 public:
  ForkFinder(const Job& job, const Way& maker, const Way& lacker, const Stack& last_common,
             bool is_current)
      : job_{job}, maker_{maker}, lacker_{lacker}, is_current_{is_current} {
    sources_ = maker.member->snapshot->sources;
    merge_sources(sources_, lacker.member->snapshot->sources);
    paths_ = {call_path_of(maker.site), call_path_of(lacker.site), call_path_of(last_common),
              live_path_of(maker), live_path_of(lacker)};
    if (lacker.site.empty()) paths_.lacker = paths_.live_lacker;
  }

  Parting find() {
    const ForkCandidates found = find_fork_candidates(sources_, paths_);
    for (const PlacedGate& gate : found.gates) open_.push_back(weigh(gate));
    if (const auto seen = std::ranges::find_if(open_, &WeighedGate::is_seen); seen != open_.end()) {
      const auto raised =
          seen->gate.kind == GateKind::attempt ? raising_line(lacker_) : std::nullopt;
      Parting parting = certain(raised ? *raised : line_of(*seen));
      parting.is_swap = seen->gate.kind == GateKind::branch && is_swap(*seen);
      return parting;
    }
    doubt_earlier_turns();
    narrow_by_counters();
    std::erase_if(open_, [&](const WeighedGate& one) {
      return one.turns_lacker_away == false || (is_current_ && has_equal_turns(one));
    });
    for (const WeighedGate& one : open_) {
      if (one.turns_lacker_away == true) return certain(line_of(one));
    }
    if (const auto line = line_of_exception(found.depth)) return certain(*line);
    if (std::ranges::count_if(open_, differ_tellingly) == 1)
      return certain(line_of(*std::ranges::find_if(open_, differ_tellingly)));
    if (open_.size() == 1 && found.is_complete && leaves_no_other_reason(open_[0], found.depth))
      return certain(line_of(open_[0]));
    Parting parting{.makers = maker_.ranks, .lackers = lacker_.ranks};
    for (const WeighedGate& one : open_) parting.candidates.push_back(line_of(one));
    return parting;
  }

 private:
  [[nodiscard]] const Thread* live_thread_of(const Way& way) const {
    return is_current_ ? leading_thread(*way.member) : nullptr;
  }

  [[nodiscard]] CallPath live_path_of(const Way& way) const {
    const Thread* thread = live_thread_of(way);
    return thread != nullptr ? call_path_of(thread->python) : CallPath{};
  }

  [[nodiscard]] Stack place_of(const PlacedGate& one) const {
    return place_on(paths_.maker, one.depth, one.gate.line());
  }

  [[nodiscard]] WeighedGate weigh(const PlacedGate& gate) const {
    const auto known_of = [&](const Member& member) {
      KnownValues known{.rank = member.own_rank};
      if (member.world_size > 0) known.world_size = member.world_size;
      if (is_current_) known.values = values_at(*member.process, place_of(gate));
      return known;
    };
    WeighedGate one{gate, known_of(*maker_.member), known_of(*lacker_.member)};
    if (gate.is_passed_again) one.lacker.values.clear();
    one.turns_lacker_away = turns_away(gate.gate, one.lacker);
    // Values that do not fit the way that a side is known to have taken have changed since.
    const bool is_still_ahead = gate.gate.line() > paths_.maker[gate.depth].line;
    const bool maker_is_stale = turns_away(gate.gate, one.maker) == true;
    if (maker_is_stale) one.maker.values.clear();
    if ((maker_is_stale && !is_still_ahead) || (gate.is_seen && one.turns_lacker_away == false)) {
      one.lacker.values.clear();
      one.turns_lacker_away.reset();
    }
    return one;
  }

  // A turn without any call leaves no trace until the loop ends, and by then the values are new:
  //
  //   for batch in loader:
  //       if is_empty(batch): continue
  //       model(batch).backward()
  void doubt_earlier_turns() {
    const auto loop = std::ranges::find(open_, GateKind::loop,
                                        [](const WeighedGate& one) { return one.gate.kind; });
    if (loop == open_.end()) return;
    const bool is_only_call = std::ranges::equal(paths_.maker, paths_.last_common, is_same_line);
    for (WeighedGate& one : open_) {
      const bool empties_turn = one.gate.jump == Jump::next_turn ||
                                (is_only_call && one.gate.kind != GateKind::loop &&
                                 (one.gate.jump == Jump::none || one.depth > loop->depth));
      if (position_of(one) < position_of(*loop) || !empties_turn || one.turns_lacker_away != false)
        continue;
      one.turns_lacker_away.reset();
      one.maker.values.clear();
      one.lacker.values.clear();
    }
  }

  // A lacker that began the maker's turn of a loop did not run out of turns. One that did not begin
  // it came by nothing in that turn.
  void narrow_by_counters() {
    const auto loop = std::ranges::find_if(
        open_, [](const WeighedGate& one) { return one.gate.kind == GateKind::loop; });
    // With `range(start, end)` and two starts, equal counters are unequal turns.
    if (loop == open_.end() || differ_tellingly(*loop)) return;
    const auto behind = turns_behind(*loop);
    if (behind == 0) {
      const std::pair place{loop->depth, loop->gate.line()};
      open_.erase(loop);
      std::erase_if(open_, [&](const WeighedGate& one) { return position_of(one) < place; });
      return narrow_by_counters();
    }
    if (behind != 1) return;
    const WeighedGate own = *loop;
    std::erase_if(open_, [&](const WeighedGate& one) {
      const bool ends_last_turn =
          one.depth == own.depth && one.gate.line() > paths_.maker[one.depth].line;
      const bool may_raise =
          one.gate.kind == GateKind::attempt && position_of(one) < position_of(own);
      return position_of(one) != position_of(own) && !ends_last_turn && !may_raise;
    });
    counted_turns_ = true;
  }

  static std::pair<std::size_t, int> position_of(const PlacedGate& one) {
    return {one.depth, one.gate.line()};
  }

  // A library between the frames may have left the call out by itself.
  [[nodiscard]] bool leaves_no_other_reason(const WeighedGate& one, std::size_t depth) const {
    if (counted_turns_) return true;
    if (one.gate.kind == GateKind::loop && one.depth == depth) return true;
    const auto shared = std::ranges::find_if(
        maker_.site, [&](const Frame& frame) { return is_same_line(frame, paths_.maker[depth]); });
    return std::all_of(maker_.site.begin(), shared, only_passes_on);
  }

  [[nodiscard]] Location location_at(const Frame& frame) const {
    const Outline outline{sources_, frame.file};
    const SourceStatement* own = outline.at(frame.line);
    const bool is_broken = own != nullptr && own->first == frame.line && own->last > own->first;
    return {lacker_.member->rank, frame.file, frame.line,
            is_broken ? outline.text_of(*own) : source_line(sources_, frame.file, frame.line)};
  }

  [[nodiscard]] std::optional<ForkLine> raising_line(const Way& way) const {
    const Thread* thread = live_thread_of(way);
    if (thread == nullptr || !thread->exception) return std::nullopt;
    const Stack frames = user_frames(thread->exception->raised_at);
    if (frames.empty()) return std::nullopt;
    return ForkLine{GateKind::handler, location_at(frames.front())};
  }

  // Only one side has an exception, or is in a handler that it entered after the paths parted.
  [[nodiscard]] std::optional<ForkLine> line_of_exception(std::size_t depth) const {
    const auto of_lacker = raising_line(lacker_);
    const auto of_maker = raising_line(maker_);
    if (of_lacker.has_value() != of_maker.has_value()) return of_lacker ? of_lacker : of_maker;
    const auto handler_on = [&](const CallPath& path) {
      const auto inner = std::span{path}.subspan(std::min(depth, path.size()));
      return handler_around(sources_, std::vector(inner.rbegin(), inner.rend()));
    };
    const auto lackers = handler_on(paths_.lacker);
    const auto makers = handler_on(paths_.maker);
    if (lackers.has_value() == makers.has_value()) return std::nullopt;
    return ForkLine{GateKind::handler, location_at(lackers.value_or(makers.value_or(Frame{})))};
  }

  [[nodiscard]] bool is_swap(const WeighedGate& branch) const {
    const Outline outline{sources_, paths_.maker[branch.depth].file};
    const auto arms = outline.clauses_of(*branch.gate.statement);
    const auto goes_on_to = [&](int from, int wanted) {
      const SourceStatement* like = outline.at(wanted);
      return like != nullptr && std::ranges::any_of(arms, [&](const SourceStatement* arm) {
               return outline.spans(*arm, from) &&
                      std::ranges::any_of(outline.inside(*arm), [&](const SourceStatement& one) {
                        return one.first > from && outline.text_of(one) == outline.text_of(*like);
                      });
             });
    };
    const int own = paths_.maker[branch.depth].line;
    const int other = paths_.lacker[branch.depth].line;
    return goes_on_to(own, other) && goes_on_to(other, own);
  }

  [[nodiscard]] ForkLine line_of(const WeighedGate& one) const {
    const Gate& gate = one.gate;
    // Of nested tests, the first that let the maker go on.
    const auto passed = std::ranges::find_if(
        gate.tests, [&](const GateTest& test) { return turns_away(test, one.maker) == false; });
    const GateTest& test = passed != gate.tests.end() ? *passed : gate.tests.back();
    const Frame& frame = paths_.maker[one.depth];
    const auto headers = Outline{sources_, frame.file}.around(frame.line);
    const bool is_in_loop =
        std::ranges::count(headers, BlockKind::loop, &SourceStatement::block) > 0;
    return {gate.kind,
            location_at({frame.file, test.line}),
            parse_expression(test.condition).text,  // Without brackets around it.
            gate.jump,
            gate.kind == GateKind::loop ||
                (is_in_loop && gate.jump != Jump::none && gate.jump != Jump::next_turn),
            frame.line,
            values_of(one),
            gate.kind == GateKind::loop && (has_loader(one.maker) || has_loader(one.lacker))};
  }

  // Each side's ranks, by what they hold.
  [[nodiscard]] std::vector<RankValue> values_of(const WeighedGate& one) const {
    constexpr std::size_t max_values_of_side = 8;
    std::vector<RankValue> all;
    const Stack place = place_of(one);
    for (const auto& [way, known] : {std::pair{&maker_, &one.maker}, {&lacker_, &one.lacker}}) {
      if (known->values.empty()) continue;
      std::map<std::string, std::map<std::string, std::vector<Rank>>> holders;
      for (const Rank rank : way->ranks) {
        const Member* member = job_.member(rank);
        if (member == nullptr) continue;
        for (const auto& [name, value] : values_at(*member->process, place)) {
          auto& by_value = holders[name];
          if (by_value.size() < max_values_of_side || by_value.contains(value))
            by_value[value].push_back(rank);
        }
      }
      for (const auto& [name, by_value] : holders) {
        for (const auto& [value, ranks] : by_value) all.push_back({name, RankSet{ranks}, value});
      }
    }
    // That an object is there says something only beside a None, and a rank's own number never.
    std::set<std::string> told;
    for (const RankValue& value : all) {
      const bool is_own_number = holds(value.name, "rank") && value.ranks.size() == 1 &&
                                 value.value == std::to_string(value.ranks.front());
      if (value.value != not_none && !is_loader_name(value.name) && !is_own_number)
        told.insert(value.name);
    }
    std::erase_if(all, [&](const RankValue& value) { return !told.contains(value.name); });
    return all;
  }

  [[nodiscard]] Parting certain(ForkLine line) const {
    return {{std::move(line)}, true, false, maker_.ranks, lacker_.ranks};
  }

  const Job& job_;
  const Way& maker_;
  const Way& lacker_;
  bool is_current_;
  Sources sources_;
  ForkPaths paths_;
  std::vector<WeighedGate> open_;
  bool counted_turns_ = false;
};

}  // namespace

Parting find_fork(const Job& job, const Way& maker, const Way& lacker, const Stack& last_common,
                  bool is_current) {
  return ForkFinder{job, maker, lacker, last_common, is_current}.find();
}

}  // namespace ddpdiag
