#include "analyzers/program/control_flow.h"

#include <algorithm>

namespace ddpdiag {
namespace {

enum class BlockKind : std::uint8_t { other, branch, later_branch, loop, function };

struct Block {
  BlockKind kind = BlockKind::other;
  Frame header;
  int statement = 0;  // The line of the `if` that an `else` belongs to; otherwise the header's.
};

std::size_t indent_of(std::string_view text) { return text.find_first_not_of(" \t"); }

std::string_view first_word(std::string_view text) {
  text.remove_prefix(std::min(text.find_first_not_of(" \t}"), text.size()));
  return text.substr(0, text.find_first_of(" (:;{"));
}

// What follows the header in `if done: break`, or else the whole line.
std::string_view last_statement(std::string_view text) {
  text = text.substr(0, text.find('#'));
  const std::size_t colon = text.rfind(": ");
  return first_word(text) == "if" && colon != std::string_view::npos ? text.substr(colon + 1)
                                                                     : text;
}

BlockKind kind_of(std::string_view text) {
  const std::string_view word = first_word(text);
  if (word == "if" || word == "except" || word == "case") return BlockKind::branch;
  if (word == "elif" || word == "else") return BlockKind::later_branch;
  if (word == "for" || word == "while") return BlockKind::loop;
  return word == "def" || word == "class" ? BlockKind::function : BlockKind::other;
}

// The blocks around a frame's line within its function, innermost first.
std::vector<Block> blocks_around(const Sources& sources, const Frame& frame) {
  std::vector<Block> blocks;
  const auto file = sources.find(frame.file);
  if (file == sources.end() || !file->second.contains(frame.line)) return blocks;
  const auto& lines = file->second;
  std::size_t depth = std::string::npos;
  bool seeks_if = false;
  for (auto line = std::make_reverse_iterator(lines.upper_bound(frame.line)); line != lines.rend();
       ++line) {
    const auto& [number, text] = *line;
    const std::size_t indent = indent_of(text);
    // A closing bracket ends a header that began further up.
    if (indent == std::string::npos || text[indent] == '#' || text[indent] == ')') continue;
    const BlockKind kind = kind_of(text);
    if (seeks_if && indent == depth && kind == BlockKind::branch) {
      blocks.back().statement = number;
      seeks_if = false;
    }
    if (indent >= depth) continue;
    depth = indent;
    if (kind == BlockKind::function) break;
    // A call in a header's own condition is not under it, but one after its colon is.
    const bool in_header = number == frame.line && (text.ends_with(':') || text.ends_with('{'));
    seeks_if = kind == BlockKind::later_branch && !in_header;
    if (kind != BlockKind::other && !in_header)
      blocks.push_back({kind, {frame.file, number}, number});
  }
  return blocks;
}

// Across all of the user's frames, innermost first.
std::vector<Block> blocks_around(const Sources& sources, const Stack& frames) {
  std::vector<Block> blocks;
  for (const Frame& frame : frames) {
    const std::vector<Block> own = blocks_around(sources, frame);
    blocks.insert(blocks.end(), own.begin(), own.end());
  }
  return blocks;
}

// A loop that a launcher was in when it forked the ranks is none of theirs.
Stack frames_since_fork(const Stack& site) { return user_frames(split_at_fork(site).own); }

bool is_loop(const Block& block) { return block.kind == BlockKind::loop; }

// The condition of the jump at `jump`, if that cuts short one of the `loops` around `call`.
std::optional<Frame> way_out(const Sources& sources, const Frame& jump, const Frame& call,
                             const std::vector<Block>& loops) {
  const std::string text = source_line(sources, jump.file, jump.line);
  const std::string_view word = first_word(last_statement(text));
  if (word == "continue" && jump.line > call.line) return std::nullopt;
  const std::vector<Block> blocks = blocks_around(sources, jump);
  if (blocks.empty() || is_loop(blocks.front())) return std::nullopt;
  for (const Block& block : blocks) {
    if (!is_loop(block)) continue;
    if (std::ranges::count(loops, block.header, &Block::header) > 0) return blocks.front().header;
    if (word == "break" || word == "continue") break;
  }
  return std::nullopt;
}

bool is_exit(std::string_view text) {
  const std::string_view word = first_word(last_statement(text));
  return word == "sys.exit" || word == "os._exit" || word == "exit" || word == "quit";
}

std::vector<Frame> conditions_of_jumps(const Sources& sources, const Stack& site,
                                       const Stack& other, bool (*is_wanted)(std::string_view)) {
  constexpr std::size_t max_ways = 3;
  constexpr std::size_t max_jumps_tried = 64;
  const std::vector<Block> shared = blocks_around(sources, frames_since_fork(site));
  std::vector<Frame> ways;
  std::size_t tried = 0;
  for (const Frame& frame : frames_since_fork(other)) {
    std::vector<Block> loops = blocks_around(sources, frame);
    std::erase_if(loops, [&](const Block& block) {
      return !is_loop(block) || std::ranges::count(shared, block.header, &Block::header) > 0;
    });
    if (loops.empty()) continue;
    const auto& lines = sources.at(frame.file);
    for (auto line = lines.upper_bound(loops.back().header.line); line != lines.end(); ++line) {
      if (!is_wanted(line->second)) continue;
      if (ways.size() == max_ways || ++tried > max_jumps_tried) return ways;
      const auto way = way_out(sources, {frame.file, line->first}, frame, loops);
      if (way && std::ranges::count(ways, *way) == 0) ways.push_back(*way);
    }
  }
  return ways;
}

}  // namespace

std::string source_line(const Sources& sources, const std::string& file, int line) {
  const auto lines = sources.find(file);
  if (lines == sources.end() || !lines->second.contains(line)) return {};
  const std::string& text = lines->second.at(line);
  return text.substr(std::min(indent_of(text), text.size()));
}

bool is_loop_header(std::string_view text) { return kind_of(text) == BlockKind::loop; }

bool is_jump(std::string_view text) {
  const std::string_view word = first_word(last_statement(text));
  return word == "break" || word == "continue" || word == "return" || is_exit(text);
}

Comparison compare_sites(const Sources& sources, const Stack& site, const Stack& other) {
  const Stack ours = frames_since_fork(site);
  const Stack theirs = frames_since_fork(other);
  std::vector<Block> own = blocks_around(sources, ours);
  std::vector<Block> foreign = blocks_around(sources, theirs);
  Comparison result;
  if (const auto loop = std::ranges::find_if(foreign, is_loop); loop != foreign.end()) {
    result.loop = loop->header;
    if (loop != foreign.begin()) result.skip = foreign.front().header;
  }

  bool shares_loop = false;
  while (!own.empty() && !foreign.empty() && own.back().header == foreign.back().header) {
    shares_loop |= is_loop(own.back());
    own.pop_back();
    foreign.pop_back();
  }
  if (const auto guard = std::ranges::find_if_not(own, is_loop); guard != own.end()) {
    result.guard = guard->header;
  }
  result.sibling_branches = !own.empty() && !foreign.empty() && !is_loop(own.back()) &&
                            own.back().statement == foreign.back().statement &&
                            own.back().header.file == foreign.back().header.file;

  const auto [one, two] = std::mismatch(
      ours.rbegin(), ours.rend(), theirs.rbegin(), theirs.rend(),
      [](const Frame& a, const Frame& b) { return short_place(a) == short_place(b); });
  const bool part_in_one_function = one != ours.rend() && two != theirs.rend() &&
                                    one->function == two->function && one->file == two->file;
  result.earlier = part_in_one_function && one->line < two->line;

  const bool other_has_own_loop = std::ranges::any_of(foreign, is_loop);
  if (shares_loop) {
    result.relation = other_has_own_loop ? Relation::outer_loop : Relation::same_loop;
  } else if (other_has_own_loop && part_in_one_function) {
    result.relation = result.earlier ? Relation::before_loops : Relation::after_loops;
  }
  return result;
}

std::vector<Frame> ways_out(const Sources& sources, const Stack& site, const Stack& other) {
  return conditions_of_jumps(sources, site, other, is_jump);
}

std::vector<Frame> exits_around(const Sources& sources, const Stack& site) {
  return conditions_of_jumps(sources, {}, site, is_exit);
}

}  // namespace ddpdiag
