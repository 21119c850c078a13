#include "analyzers/evidence/fork_candidates.h"

#include <algorithm>

namespace ddpdiag {
namespace {

// Where another path leaves the maker's.
struct Branching {
  std::size_t depth = 0;
  std::optional<int> line;  // Its own, if that frame is of the same function.
};

Branching branching_of(const CallPath& own, const CallPath& other) {
  const auto [ours, theirs] = std::ranges::mismatch(own, other, is_same_line);
  const auto depth = static_cast<std::size_t>(ours - own.begin());
  if (ours == own.end()) return {depth - 1, own.back().line};
  if (theirs == other.end() || !is_same_function(*ours, *theirs)) return {depth};
  return {depth, theirs->line};
}

struct PlacedLoop {
  std::size_t depth = 0;
  const SourceStatement* header = nullptr;
};

// The other gate has the same test, and its line is reached on the other outcome.
bool is_other_arm(const Gate& own, const Gate& other) {
  const GateTest& ours = own.tests.back();
  const GateTest& theirs = other.tests.back();
  if (own.kind == GateKind::attempt && other.kind == GateKind::handler)
    return other.statement->head == ours.line;
  return own.kind != GateKind::loop && other.tests.size() == 1 && ours.line == theirs.line &&
         ours.condition == theirs.condition && ours.leads_away && theirs.leads_away &&
         ours.leads_away != theirs.leads_away;
}

class CandidateFinder {
 public:
  CandidateFinder(const Sources& sources, const ForkPaths& paths)
      : sources_{sources}, paths_{paths}, maker_{paths.maker} {}

  ForkCandidates find() {
    for (std::size_t depth = 0; depth < maker_.size(); ++depth) {
      for (Gate& gate : gates_at(depth, maker_[depth].line))
        gates_.push_back({std::move(gate), depth});
    }
    const Branching lacker = branching_of(maker_, paths_.lacker);
    const bool is_bounded = keep_open_to(lacker);
    drop_passed_before_last_common();
    // A rank comes by the end of one turn before the start of the next.
    std::stable_partition(gates_.begin(), gates_.end(), [&](const PlacedGate& one) {
      return one.gate.line() > maker_[one.depth].line;
    });
    const auto is_read = [&](const Frame& frame) {
      return is_python_file(frame.file) && Outline{sources_, frame.file}.at(frame.line) != nullptr;
    };
    return {gates_, lacker.depth, is_bounded && std::ranges::all_of(maker_, is_read)};
  }

 private:
  [[nodiscard]] Outline outline_at(std::size_t depth) const {
    return {sources_, maker_[depth].file};
  }

  [[nodiscard]] std::vector<Gate> gates_at(std::size_t depth, int line) const {
    return gates_of(outline_at(depth), line);
  }

  // Outermost first.
  [[nodiscard]] std::vector<PlacedLoop> loops_shared_with(const Branching& other) const {
    std::vector<PlacedLoop> loops;
    for (std::size_t depth = 0; depth < other.depth + (other.line ? 1 : 0); ++depth) {
      const Outline outline = outline_at(depth);
      const int line = maker_[depth].line;
      const auto headers = outline.around(line);
      for (auto header = headers.rbegin(); header != headers.rend(); ++header) {
        if ((*header)->block == BlockKind::loop &&
            outline.spans(**header, depth < other.depth ? line : other.line.value_or(0)))
          loops.push_back({depth, *header});
      }
    }
    return loops;
  }

  [[nodiscard]] bool counts_differ(const PlacedLoop& loop) const {
    const std::string counter = counter_of(outline_at(loop.depth), *loop.header);
    const auto count_of = [&](const CallPath& live) -> std::string {
      if (loop.depth >= live.size() || !is_same_function(live[loop.depth], maker_[loop.depth]))
        return {};
      const auto found = live[loop.depth].locals.find(counter);
      return found != live[loop.depth].locals.end() ? found->second : "";
    };
    const std::string own = count_of(paths_.live_maker);
    const std::string other = count_of(paths_.live_lacker);
    return !own.empty() && !other.empty() && own != other;
  }

  // Returns false if the lacker may have gone its way in a library's code.
  bool keep_open_to(const Branching& lacker) {
    if (!lacker.line) {
      std::erase_if(gates_, [&](const PlacedGate& one) { return one.depth < lacker.depth; });
      return false;
    }
    const int lackers_line = *lacker.line;
    // A rank that ends the process makes no further call from the same function.
    std::erase_if(gates_, [&](const PlacedGate& one) {
      return one.gate.jump == Jump::exits &&
             (one.depth != lacker.depth ||
              !outline_at(one.depth).spans(*outline_at(one.depth).at(one.gate.line()),
                                           lackers_line));
    });
    const std::vector<PlacedLoop> loops = loops_shared_with(lacker);
    const auto turned =
        std::ranges::find_if(loops, [&](const PlacedLoop& loop) { return counts_differ(loop); });
    if (turned != loops.end()) {
      for (PlacedGate& one : gates_) {
        const int line = one.depth == lacker.depth ? one.gate.line() : maker_[lacker.depth].line;
        one.is_passed_again = one.depth < lacker.depth || line <= lackers_line;
      }
      return keep_within(*turned);
    }

    const std::vector<Gate> theirs = gates_at(lacker.depth, lackers_line);
    for (PlacedGate& one : gates_) {
      one.is_seen = one.depth == lacker.depth &&
                    std::ranges::any_of(
                        theirs, [&](const Gate& other) { return is_other_arm(one.gate, other); });
    }
    if (lackers_line <= maker_[lacker.depth].line &&
        std::ranges::none_of(gates_, &PlacedGate::is_seen))
      return !loops.empty() && keep_within(loops.back());
    std::erase_if(gates_, [&](const PlacedGate& one) {
      return one.depth < lacker.depth ||
             (one.depth == lacker.depth && std::ranges::count(theirs, one.gate) > 0);
    });
    return true;
  }

  // The lacker is in the loop's next turn, so it has not left the loop.
  bool keep_within(const PlacedLoop& loop) {
    const Outline outline = outline_at(loop.depth);
    std::erase_if(gates_, [&](const PlacedGate& one) {
      if (one.depth != loop.depth) return one.depth < loop.depth;
      const Gate& gate = one.gate;
      if (gate.line() == loop.header->first || !outline.spans(*loop.header, gate.line()))
        return true;
      if (gate.jump != Jump::leaves_loop) return gate.jump == Jump::returns;
      const auto headers = outline.around(gate.statement->first);
      return *std::ranges::find(headers, BlockKind::loop, &SourceStatement::block) == loop.header;
    });
    return true;
  }

  void drop_passed_before_last_common() {
    const Branching common = branching_of(maker_, paths_.last_common);
    const std::vector<Gate> theirs =
        common.line ? gates_at(common.depth, *common.line) : std::vector<Gate>{};
    const std::vector<Gate> ours = gates_at(common.depth, maker_[common.depth].line);
    const std::vector<PlacedLoop> loops = loops_shared_with(common);
    // A call that some turns leave out may have been made in an earlier turn.
    const bool is_in_every_turn = std::ranges::all_of(
        theirs, [&](const Gate& gate) { return std::ranges::count(ours, gate) > 0; });
    // Nothing but what they share leads past the maker's call, so it was due in that same turn.
    bool has_own_gates = std::ranges::any_of(
        ours, [&](const Gate& gate) { return std::ranges::count(theirs, gate) == 0; });
    for (std::size_t depth = common.depth + 1; depth < maker_.size(); ++depth)
      has_own_gates |= !gates_at(depth, maker_[depth].line).empty();
    const bool is_same_turn = common.line && *common.line < maker_[common.depth].line &&
                              (loops.empty() || is_in_every_turn || !has_own_gates);
    std::erase_if(gates_, [&](const PlacedGate& one) {
      const bool is_shared = one.depth < common.depth || (one.depth == common.depth &&
                                                          std::ranges::count(theirs, one.gate) > 0);
      const bool is_before_loops =
          !loops.empty() && std::pair{one.depth, one.gate.line()} <
                                std::pair{loops.front().depth, loops.front().header->first};
      // An exception can come at any time.
      const bool may_come_later = one.gate.kind == GateKind::attempt && one.gate.jump == Jump::none;
      const bool is_between = one.depth == common.depth && common.line < one.gate.line() &&
                              one.gate.line() < maker_[one.depth].line;
      return is_shared && !is_between && (is_same_turn || is_before_loops) && !one.is_seen &&
             !may_come_later;
    });
  }

  const Sources& sources_;
  const ForkPaths& paths_;
  const CallPath& maker_;
  std::vector<PlacedGate> gates_;
};

}  // namespace

ForkCandidates find_fork_candidates(const Sources& sources, const ForkPaths& paths) {
  return paths.maker.empty() ? ForkCandidates{} : CandidateFinder{sources, paths}.find();
}

}  // namespace ddpdiag
