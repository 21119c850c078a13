#include "analyzers/evidence/polling_loop.h"

#include <algorithm>

#include "analyzers/program/conditions.h"
#include "analyzers/program/gates.h"

namespace ddpdiag {
namespace {

void add_plain_values(const Link& link, const Stack& place,
                      std::map<std::string, std::string>& values) {
  for (const auto& [name, value] : values_at(*link.process, place)) {
    if (value != not_none && !is_loader_name(name)) values.emplace(name, value);
  }
}

bool has_made_call_in(const Member& member, const Outline& outline, const SourceStatement& loop,
                      const std::string& file) {
  return std::ranges::any_of(member.trace().sites, [&](const Stack& site) {
    return std::ranges::any_of(site, [&](const Frame& frame) {
      return frame.file == file && outline.spans(loop, frame.line);
    });
  });
}

}  // namespace

std::optional<PollingLoop> find_polling_loop(const Member& member, const Link& link) {
  const CallPath path = call_path_of(link.own_stack());
  for (std::size_t depth = path.size(); depth-- > 0;) {
    const Frame& frame = path[depth];
    const Outline outline{member.snapshot->sources, frame.file};
    const int line = line_within_while(outline, frame.line);
    const auto headers = outline.around(line);
    const auto found = std::ranges::find(headers, BlockKind::loop, &SourceStatement::block);
    if (found == headers.end()) continue;
    const SourceStatement& header = **found;
    if (has_made_call_in(member, outline, header, frame.file)) return std::nullopt;

    const StatementParts parts = split_statement(outline.text_of(header));
    PollingLoop loop{.header = {frame.file, header.first},
                     .has_condition = !is_same_on_all_ranks(parse_expression(parts.subject))};
    loop.is_while = parts.keyword == "while";
    add_plain_values(link, place_on(path, depth, header.first), loop.values);
    for (const Gate& gate : gates_of(outline, line)) {
      if (gate.jump == Jump::none || gate.jump == Jump::next_turn ||
          !outline.spans(header, gate.line()))
        continue;
      loop.exits.push_back({frame.file, gate.line()});
      add_plain_values(link, place_on(path, depth, gate.line()), loop.values);
    }
    return loop.is_while || !loop.exits.empty() ? std::optional{loop} : std::nullopt;
  }
  return std::nullopt;
}

}  // namespace ddpdiag
