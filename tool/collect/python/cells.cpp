#include "tool/collect/python/cells.h"

#include <fmt/core.h>

#include <algorithm>

#include "tool/collect/python/python_objects.h"

namespace ddpdiag {
namespace {

constexpr std::size_t max_cell_bytes = 1 << 18;
constexpr std::size_t max_bytes_of_cells = 1 << 20;

// An entry of linecache is (size, time, lines, name). Nothing for one that is too long, since a
// part of a program would be misread.
std::optional<std::string> text_in(const PythonHeap& heap, Address entry) {
  const auto fields = heap.items(entry);
  const auto lines =
      fields && fields->length == 4 ? heap.items(heap.item(*fields, 2)) : std::nullopt;
  if (!lines) return std::nullopt;
  std::string text;
  for (std::size_t index = 0; index < lines->length; ++index) {
    const auto line = heap.string(heap.item(*lines, index), max_cell_bytes + 4);
    if (!line || (text += *line).size() > max_cell_bytes) return std::nullopt;
  }
  return text;
}

void name_cells(Stack& stack, const Cells& cells) {
  for (std::size_t depth = 0; depth < stack.size(); ++depth) {
    if (const auto cell = cells.find(stack[depth].file); cell != cells.end())
      stack.edit()[depth].file += fmt::format("/In[{}]", cell->second.number);
  }
}

}  // namespace

Cells read_cells(const PythonHeap& heap, const std::vector<DictItem>& modules) {
  const auto global = [&](std::string_view module, std::string_view name) {
    return heap.lookup(heap.module_globals(heap.lookup(modules, module)), name);
  };
  // A cell's frames have a name that the shell's compiler made, and maps to the cell's number.
  const Address shell =
      heap.attribute(global("IPython.core.interactiveshell", "InteractiveShell"), "_instance");
  const Address compiler = heap.attribute(shell, "compile");
  const std::vector<DictItem> numbers = heap.dict_items(heap.attribute(compiler, "_filename_map"));
  if (numbers.empty()) return {};
  const std::vector<DictItem> texts = heap.dict_items(global("linecache", "cache"));
  Cells cells;
  std::size_t bytes = 0;
  for (auto cell = numbers.rbegin(); cell != numbers.rend() && bytes < max_bytes_of_cells; ++cell) {
    const std::string file = heap.string(cell->key).value_or("");
    const std::optional<std::int64_t> number = heap.integer(cell->value);
    std::optional<std::string> text = text_in(heap, heap.lookup(texts, file));
    if (!number || !text) continue;
    bytes += file.size() + text->size();
    cells[file] = {*number, std::move(*text)};
  }
  return cells;
}

void name_cells(Process& process, const Cells& cells) {
  if (cells.empty()) return;
  const auto name = [&](Stack& stack) { name_cells(stack, cells); };
  for (Thread& thread : process.threads) {
    name(thread.python);
    name(thread.native);
    if (thread.exception) name(thread.exception->raised_at);
    if (thread.activity) name(thread.activity->lines);
  }
  for (PrintedException& printed : process.printed.exceptions) name(printed.exception.raised_at);
  if (process.last_sleep) name(process.last_sleep->stack);
  for (ConditionValues& condition : process.values) name(condition.place);
  std::ranges::for_each(process.trace.sites.edit(), name);
  if (process.profile) std::ranges::for_each(process.profile->stacks, name);
}

const Cell* find_cell(const Cells& cells, std::string_view file) {
  const auto cell = cells.find(file.substr(0, file.rfind("/In[")));
  return cell != cells.end() ? &cell->second : nullptr;
}

}  // namespace ddpdiag
