#include "analyzers/program/control_flow.h"

#include <algorithm>
#include <cstdlib>
#include <functional>

#include "analyzers/model/words.h"
#include "analyzers/program/outline.h"

namespace ddpdiag {
namespace {

constexpr std::size_t max_shown = 3;

// A loop or a branch around one of a stack's frames.
struct Block {
  Frame frame;
  const Outline* outline = nullptr;
  const SourceStatement* header = nullptr;

  [[nodiscard]] Frame at(int line) const { return {frame.file, line}; }
  [[nodiscard]] Frame place() const { return at(header->first); }
  [[nodiscard]] bool is_loop() const { return header->block == BlockKind::loop; }
  [[nodiscard]] bool is_branch() const { return !is_loop() && header->block != BlockKind::cleanup; }
  bool operator==(const Block& other) const { return header == other.header; }
};

// A loop that a launcher was in when it forked the ranks is none of theirs.
Stack frames_since_fork(const Stack& site) { return user_frames(split_at_fork(site).own); }

class Program {
 public:
  explicit Program(const Sources& sources) : sources_{sources} {}

  const Outline& outline_of(const std::string& file) {
    return outlines_.try_emplace(file, sources_, file).first->second;
  }

  // Innermost first.
  std::vector<Block> blocks_around(const Stack& frames) {
    std::vector<Block> blocks;
    for (const Frame& frame : frames) {
      const Outline& outline = outline_of(frame.file);
      for (const SourceStatement* header : outline.around(frame.line)) {
        if (header->block != BlockKind::none && header->block != BlockKind::function)
          blocks.push_back({frame, &outline, header});
      }
    }
    return blocks;
  }

 private:
  const Sources& sources_;
  std::map<std::string, Outline> outlines_;
};

// Takes the blocks that both have off their ends, and returns them.
std::vector<Block> take_shared(std::vector<Block>& one, std::vector<Block>& other) {
  std::vector<Block> shared;
  for (; !one.empty() && !other.empty() && one.back() == other.back(); other.pop_back()) {
    shared.push_back(one.back());
    one.pop_back();
  }
  return shared;
}

// The jump that the block always comes to after its frame's line.
Jump jump_after(const Block& block) {
  for (const SourceStatement& statement : block.outline->inside(*block.header)) {
    if (statement.parent == block.header->first && statement.last >= block.frame.line &&
        statement.block == BlockKind::none && statement.jump != Jump::none)
      return statement.jump;
  }
  return Jump::none;
}

bool leads_out_of(const Block& branch, const Block& loop) {
  const Jump jump = branch.is_branch() ? jump_after(branch) : Jump::none;
  if (jump == Jump::raises || jump == Jump::exits) return true;
  return (jump == Jump::leaves_loop || jump == Jump::returns) && branch.frame == loop.frame;
}

std::vector<Frame> conditions_of_jumps(const Sources& sources, const Stack& site,
                                       const Stack& other, std::initializer_list<Jump> wanted) {
  Program program{sources};
  const std::vector<Block> shared = program.blocks_around(frames_since_fork(site));
  std::vector<Frame> ways;
  for (const Block& loop : program.blocks_around(frames_since_fork(other))) {
    if (!loop.is_loop() || std::ranges::count(shared, loop) > 0) continue;
    for (const SourceStatement& statement : loop.outline->inside(*loop.header)) {
      const Jump jump = statement.jump;
      if (ways.size() == max_shown) return ways;
      if (std::ranges::count(wanted, jump) == 0 ||
          (jump == Jump::next_turn && statement.first > loop.frame.line))
        continue;
      const std::vector<Block> blocks = program.blocks_around({loop.at(statement.first)});
      const auto own_loop = std::ranges::find_if(blocks, &Block::is_loop);
      if (own_loop == blocks.begin() || own_loop == blocks.end()) continue;
      const bool ends_inner_loop =
          *own_loop != loop && (jump == Jump::leaves_loop || jump == Jump::next_turn);
      if (!ends_inner_loop && std::ranges::count(ways, blocks.front().place()) == 0)
        ways.push_back(blocks.front().place());
    }
  }
  return ways;
}

// The tests above the frame's line that return, or skip the rest of a loop around it.
void add_early_exits(Program& program, const Frame& frame, int from_line,
                     std::vector<Guard>& guards) {
  const Outline& outline = program.outline_of(frame.file);
  const std::vector<const SourceStatement*> own = outline.around(frame.line);
  if (own.empty()) return;
  for (const SourceStatement& statement : outline.inside(*own.back())) {
    if (statement.first >= frame.line) break;
    if (statement.first <= from_line ||
        (statement.jump != Jump::returns && statement.jump != Jump::next_turn))
      continue;
    const SourceStatement* test =
        statement.has_inline_body ? &statement : outline.at(statement.parent);
    if (test->block == BlockKind::branch && std::ranges::count(own, test) == 0 &&
        std::ranges::count(own, test->parent, &SourceStatement::first) > 0)
      guards.push_back({{frame.file, test->first}, Guard::Way::got_past});
  }
}

bool speaks_of_rank(const Sources& sources, const Frame& condition) {
  constexpr std::string_view words[] = {"rank", "RANK", "main", "master", "zero", "primary"};
  const std::string text = source_line(sources, condition.file, condition.line);
  return !holds(text, "__main__") &&
         std::ranges::any_of(words, [&](auto word) { return holds(text, word); });
}

// Keeps the guards that fit, unless none does.
void prefer(std::vector<Guard>& guards, auto fits) {
  if (std::ranges::any_of(guards, fits)) std::erase_if(guards, std::not_fn(fits));
}

auto parting_of(const Stack& one, const Stack& other) {
  return std::mismatch(
      one.rbegin(), one.rend(), other.rbegin(), other.rend(),
      [](const Frame& a, const Frame& b) { return short_place(a) == short_place(b); });
}

std::vector<std::string> variables_of(const Sources& sources, const Block& block) {
  const std::string header = source_line(sources, block.frame.file, block.header->first);
  const std::size_t end = header.find(" in ");
  if (!header.starts_with("for ") || end == std::string::npos) return {};
  std::vector<std::string> names;
  for (std::size_t at = 0; (at = header.find_first_not_of(" ,()", std::max(at, 3UL))) < end;) {
    names.push_back(header.substr(at, header.find_first_of(" ,()", at) - at));
    at += names.back().size();
  }
  return names;
}

}  // namespace

std::vector<std::string> loop_variables(const Sources& sources, const Frame& frame) {
  Program program{sources};
  std::vector<std::string> names;
  for (const Block& block : program.blocks_around({frame}))
    std::ranges::move(variables_of(sources, block), std::back_inserter(names));
  return names;
}

std::partial_ordering compare_turns(const Sources& sources, const Stack& one, const Stack& other) {
  Program program{sources};
  const std::vector<Block> own = program.blocks_around(frames_since_fork(one));
  const std::vector<Block> foreign = program.blocks_around(frames_since_fork(other));
  auto order = std::partial_ordering::unordered;
  for (auto ours = own.rbegin(), theirs = foreign.rbegin();
       ours != own.rend() && theirs != foreign.rend() && *ours == *theirs; ++ours, ++theirs) {
    for (const std::string& name : variables_of(sources, *ours)) {
      if (!ours->frame.locals.contains(name) || !theirs->frame.locals.contains(name)) continue;
      const auto number = [&](const Block& loop) {
        return std::strtoll(loop.frame.locals.at(name).c_str(), nullptr, 10);
      };
      order = number(*ours) <=> number(*theirs);
      if (std::is_neq(order)) return order;
    }
  }
  return order;
}

std::string source_line(const Sources& sources, const std::string& file, int line) {
  const auto lines = sources.lines.find(file);
  if (lines == sources.lines.end() || !lines->second.contains(line)) return {};
  const std::string& text = lines->second.at(line);
  return text.substr(std::min(text.find_first_not_of(" \t"), text.size()));
}

Comparison compare_sites(const Sources& sources, const Stack& site, const Stack& other) {
  Program program{sources};
  const Stack ours = frames_since_fork(site);
  const Stack theirs = frames_since_fork(other);
  std::vector<Block> own = program.blocks_around(ours);
  std::vector<Block> foreign = program.blocks_around(theirs);
  const std::vector<Block> shared = take_shared(own, foreign);
  Comparison result{.is_guarded = std::ranges::any_of(own, &Block::is_branch)};
  for (auto block = foreign.rbegin(); block != foreign.rend(); ++block) {
    if (block->is_loop()) result.loops.push_back(block->place());
  }
  if (!result.loops.empty() && foreign.front().is_branch()) result.skip = foreign.front().place();
  result.sibling_branches = !own.empty() && !foreign.empty() && own.back().is_branch() &&
                            own.back().outline == foreign.back().outline &&
                            own.back().header->head == foreign.back().header->head;

  const auto [one, two] = parting_of(ours, theirs);
  const bool part_in_one_function = one != ours.rend() && two != theirs.rend() &&
                                    one->function == two->function && one->file == two->file;
  result.earlier = part_in_one_function && one->line < two->line;

  const auto loop = std::find_if(shared.rbegin(), shared.rend(), std::mem_fn(&Block::is_loop));
  if (loop == shared.rend()) {
    if (!result.loops.empty() && part_in_one_function)
      result.relation = result.earlier ? Relation::before_loops : Relation::after_loops;
  } else if (std::ranges::any_of(own,
                                 [&](const Block& block) { return leads_out_of(block, *loop); })) {
    result.relation = Relation::after_loops;
    result.loops = {loop->place()};
  } else {
    result.relation = result.loops.empty() ? Relation::same_loop : Relation::outer_loop;
  }
  return result;
}

std::vector<Guard> guards_of(const Sources& sources, const Stack& site, const Stack& other,
                             const std::vector<Stack>& others_sites) {
  Program program{sources};
  const Stack ours = frames_since_fork(site);
  const Stack theirs = frames_since_fork(other);
  std::vector<Block> own = program.blocks_around(ours);
  std::vector<Block> foreign = program.blocks_around(theirs);
  take_shared(own, foreign);
  std::vector<Guard> guards;
  for (auto block = own.rbegin(); block != own.rend(); ++block) {
    const bool is_else =
        source_line(sources, block->frame.file, block->header->first).starts_with("else");
    if (is_else && block->header->head != block->header->first) {
      guards.push_back({block->at(block->header->head), Guard::Way::took_else});
    } else if (block->is_branch()) {
      guards.push_back({block->place()});
    }
  }
  const auto [parting, their_parting] = parting_of(ours, theirs);
  for (auto frame = parting; frame != ours.rend(); ++frame) {
    // The other rank has passed what is above its own line in the same function.
    const bool is_shared = frame == parting && their_parting != theirs.rend();
    const int passed = is_shared && their_parting->line < frame->line ? their_parting->line : 0;
    add_early_exits(program, *frame, passed, guards);
  }
  std::vector<Frame> entered;
  for (const Stack& earlier : others_sites) {
    for (const Block& block : program.blocks_around(frames_since_fork(earlier)))
      entered.push_back(block.place());
  }
  prefer(guards, [&](const Guard& guard) { return speaks_of_rank(sources, guard.condition); });
  prefer(guards,
         [&](const Guard& guard) { return std::ranges::count(entered, guard.condition) == 0; });
  prefer(guards, [](const Guard& guard) { return guard.way != Guard::Way::got_past; });
  guards.resize(std::min(guards.size(), max_shown));
  return guards;
}

std::vector<Frame> ways_out(const Sources& sources, const Stack& site, const Stack& other) {
  return conditions_of_jumps(sources, site, other,
                             {Jump::next_turn, Jump::leaves_loop, Jump::returns, Jump::exits});
}

std::vector<Frame> exits_around(const Sources& sources, const Stack& site) {
  return conditions_of_jumps(sources, {}, site, {Jump::exits});
}

std::optional<Frame> handler_around(const Sources& sources, const Stack& site) {
  Program program{sources};
  for (const Block& block : program.blocks_around(frames_since_fork(site))) {
    if (block.header->block == BlockKind::handler) return block.place();
  }
  return std::nullopt;
}

bool is_cleaning_up(const Sources& sources, const Stack& site) {
  Program program{sources};
  for (const Block& block : program.blocks_around(frames_since_fork(site))) {
    if (block.header->block == BlockKind::cleanup) return true;
    if (block.header->block != BlockKind::handler) continue;
    const Jump jump = jump_after(block);
    return jump == Jump::raises || jump == Jump::exits;
  }
  return std::ranges::count(site, "__exit__", &Frame::function) > 0;
}

}  // namespace ddpdiag
