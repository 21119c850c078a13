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
      // A launcher's loop over the ranks gives each its own number.
      if (holds(name, "rank")) continue;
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
  Comparison result;
  for (auto block = foreign.rbegin(); block != foreign.rend(); ++block) {
    if (block->is_loop()) result.loops.push_back(block->place());
  }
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

std::vector<Frame> exits_around(const Sources& sources, const Stack& site) {
  Program program{sources};
  std::vector<Frame> ways;
  for (const Block& loop : program.blocks_around(frames_since_fork(site))) {
    if (!loop.is_loop()) continue;
    for (const SourceStatement& statement : loop.outline->inside(*loop.header)) {
      if (statement.jump != Jump::exits || ways.size() == max_shown) continue;
      const std::vector<Block> blocks = program.blocks_around({loop.at(statement.first)});
      if (!blocks.empty() && !blocks.front().is_loop() &&
          std::ranges::count(ways, blocks.front().place()) == 0)
        ways.push_back(blocks.front().place());
    }
  }
  return ways;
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
