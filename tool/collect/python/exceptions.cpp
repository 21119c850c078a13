#include "tool/collect/python/exceptions.h"

#include <algorithm>

namespace ddpdiag {
namespace {

constexpr std::size_t max_message = 2000;
constexpr std::size_t max_arguments = 8;
constexpr int max_generators = 4096;

std::string message_of(const PythonHeap& heap, Address exception) {
  const cpython::Array arguments = heap.items(heap.field(exception, 8)).value_or(cpython::Array{});
  std::string message;
  for (std::size_t index = 0; index < std::min(arguments.length, max_arguments); ++index) {
    const Address argument = heap.item(arguments, index);
    const std::optional<std::int64_t> number = heap.integer(argument);
    const std::string part =
        number ? std::to_string(*number) : heap.string(argument, max_message).value_or("");
    if (!message.empty() && !part.empty()) message += ", ";
    message += part;
  }
  return message;
}

// A traceback runs from the frame that caught the exception to the one that raised it.
Stack traceback_of(const PythonHeap& heap, Address exception) {
  const bool frames_are_objects = heap.layout().minor < 11;
  std::vector<Frame> stack;
  for (Address entry = heap.field(exception, frames_are_objects ? 16 : 24);
       heap.has_type(entry, "traceback"); entry = heap.field(entry, 0)) {
    require(std::ssize(stack) < PythonHeap::max_frames);
    const Address object = heap.field(entry, 8);
    const Address frame = frames_are_objects ? object : heap.field(object, 8);
    stack.push_back(heap.frame_at(heap.code_of(frame), heap.field<std::int32_t>(entry, 16)));
    // Newer versions leave the line negative until someone asks for it.
    if (const auto line = heap.field<std::int32_t>(entry, 20); line > 0) stack.back().line = line;
  }
  std::reverse(stack.begin(), stack.end());
  return stack;
}

}  // namespace

Address handled_exception(const PythonHeap& heap, const PythonThreadState& thread) {
  if (heap.layout().thread.exc_info == cpython::absent) return 0;
  // Each running generator adds an item. Before 3.11 one also has a type and a traceback.
  const bool is_triple = heap.layout().minor < 11;
  Address item = heap.load(thread.address + heap.layout().thread.exc_info);
  for (int count = 0; item != 0 && count < max_generators; ++count) {
    const Address value = heap.load(item + (is_triple ? 8 : 0));
    if (heap.is(value, cpython::Kind::exception)) return value;
    item = heap.load(item + (is_triple ? 24 : 8));
  }
  return 0;
}

std::optional<PythonException> describe_exception(const PythonHeap& heap, Address object) {
  if (!heap.is(object, cpython::Kind::exception)) return std::nullopt;
  return PythonException{.type = heap.memory().terminated_text(heap.type_name(object), 256),
                         .message = message_of(heap, object),
                         .raised_at = traceback_of(heap, object)};
}

}  // namespace ddpdiag
