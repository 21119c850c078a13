#include "analyzers/evidence/own_numbers.h"

#include <algorithm>

#include "analyzers/libraries/library_code.h"
#include "analyzers/model/words.h"
#include "analyzers/program/call_path.h"
#include "analyzers/program/outline.h"

namespace ddpdiag {
namespace {

using Numbers = std::map<std::string, std::string>;

// The report names the rank already.
void add_numbers(const Numbers& found, Numbers& numbers) {
  constexpr std::size_t most = 4;
  for (const auto& [name, value] : found) {
    const bool is_whole = value.find_first_not_of("-0123456789") == std::string::npos;
    if (is_whole && numbers.size() < most && !holds_any(name, {"rank", "world"}))
      numbers.emplace(name, value);
  }
}

Numbers arguments_at(const Member& member, const Link& link, const CallPath& path,
                     std::size_t depth) {
  const Outline outline{member.snapshot->sources, path[depth].file};
  const SourceStatement* function = outline.function_at(path[depth].line);
  return function != nullptr ? values_at(*link.process, place_on(path, depth, function->first))
                             : Numbers{};
}

}  // namespace

Numbers numbers_of(const Member& member, const Link& link) {
  const Stack stack = link.own_stack();
  const CallPath path = call_path_of(stack);
  Numbers numbers;
  if (const auto dataset = std::ranges::find(path, "__getitem__", &Frame::function);
      dataset != path.end()) {
    add_numbers(arguments_at(member, link, path, dataset - path.begin()), numbers);
  } else if (is_at(stack, LibraryCode::loader_fetches)) {
    // An installed dataset, which has called the user's transform or is stuck by itself.
    const auto installed = std::find_if(stack.rbegin(), stack.rend(), [](const Frame& frame) {
      return frame.function == "__getitem__" && !frame.locals.empty();
    });
    if (installed != stack.rend()) add_numbers(installed->locals, numbers);
  }
  for (std::size_t depth = path.size(); depth-- > 0;) {
    add_numbers(arguments_at(member, link, path, depth), numbers);
    add_numbers(path[depth].locals, numbers);
  }
  return numbers;
}

}  // namespace ddpdiag
