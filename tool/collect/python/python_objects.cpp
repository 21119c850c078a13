#include "tool/collect/python/python_objects.h"

#include <algorithm>
#include <charconv>

namespace ddpdiag {
namespace {

// A longer search for one key would cost more than the value is worth.
constexpr std::uint64_t max_searched_items = 4096;

std::vector<Address> classes_of(const PythonHeap& heap, Address object) {
  constexpr cpython::Offset tp_mro = 328;
  constexpr std::size_t max_bases = 64;
  std::vector<Address> classes;
  const auto order = heap.items(heap.field(heap.type_of(object), tp_mro));
  require(order && order->length <= max_bases);
  for (std::size_t index = 0; order && index < order->length; ++index)
    classes.push_back(heap.item(*order, index));
  return classes;
}

std::vector<DictItem> small_dict_items(const PythonHeap& heap, Address dict) {
  const bool is_small =
      heap.is(dict, cpython::Kind::dict) && heap.field(dict, 0) <= max_searched_items;
  return is_small ? heap.dict_items(dict) : std::vector<DictItem>{};
}

Address slot_of(const PythonHeap& heap, Address object, Address descriptor) {
  constexpr int t_object_ex = 16;
  const Address member = heap.field(descriptor, 24);  // A PyMemberDef.
  return heap.load<int>(member + 8) == t_object_ex ? heap.load(object + heap.load(member + 16)) : 0;
}

bool is_descriptor(const PythonHeap& heap, Address object, bool of_data) {
  constexpr cpython::Offset tp_descr_get = 256;
  constexpr cpython::Offset tp_descr_set = 264;
  return object != 0 &&
         heap.field(heap.type_of(object), of_data ? tp_descr_set : tp_descr_get) != 0;
}

// Transformers' configurations only rename some attributes, which are then not found.
bool looks_up_by_itself(const PythonHeap& heap, Address object) {
  return is_instance(heap, object, "_thread._local") ||
         (heap.has_type(class_member(heap, object, "__getattribute__"), "function") &&
          !is_instance(heap, object, "PretrainedConfig") &&
          !is_instance(heap, object, "PreTrainedConfig"));
}

Address item_of(const PythonHeap& heap, Address object, const Expression& key) {
  if (heap.has_type(class_member(heap, object, "__getitem__"), "function")) return 0;
  const std::vector<DictItem> entries = small_dict_items(heap, object);
  if (key.kind == Expression::Kind::string) return heap.lookup(entries, key.word);
  std::int64_t index = 0;
  const char* end = key.word.data() + key.word.size();
  if (std::from_chars(key.word.data(), end, index) != std::from_chars_result{end}) return 0;
  if (const auto items = heap.items(object))
    return std::cmp_less(index, items->length) ? heap.item(*items, index) : 0;
  const auto found = std::ranges::find_if(
      entries, [&](const DictItem& entry) { return heap.integer(entry.key) == index; });
  return found != entries.end() ? found->value : 0;
}

}  // namespace

std::vector<DictItem> globals_of(const PythonHeap& heap, const cpython::CodeFrame& frame) {
  return small_dict_items(heap, heap.load(frame.address + heap.layout().frame.globals));
}

Address global_in(const PythonHeap& heap, const cpython::CodeFrame& frame, std::string_view name) {
  return heap.lookup(globals_of(heap, frame), name);
}

Address variable_in(const PythonHeap& heap, const cpython::CodeFrame& frame,
                    std::string_view name) {
  // From 3.12 a module has locals too: the variables of its comprehensions.
  bool is_local = false;
  if (!heap.equals(heap.name_of(frame.code), "<module>"))
    heap.for_each_local(frame, [&](Address own, Address) { is_local |= heap.equals(own, name); });
  return is_local ? heap.local(frame, name) : global_in(heap, frame, name);
}

Address class_member(const PythonHeap& heap, Address object, std::string_view name) {
  constexpr cpython::Offset tp_dict = 248;
  for (const Address type : classes_of(heap, object)) {
    if (const Address found = heap.lookup(heap.dict_items(heap.field(type, tp_dict)), name))
      return found;
  }
  return 0;
}

bool is_instance(const PythonHeap& heap, Address object, std::string_view type) {
  constexpr cpython::Offset tp_name = 8;
  return object != 0 && std::ranges::any_of(classes_of(heap, object), [&](Address one) {
           return heap.memory().terminated_text(heap.field(one, tp_name), type.size() + 1) == type;
         });
}

Address attribute_of(const PythonHeap& heap, Address object, std::string_view name) {
  if (object == 0 || looks_up_by_itself(heap, object)) return 0;
  const Address of_class = class_member(heap, object, name);
  if (heap.has_type(of_class, "member_descriptor")) return slot_of(heap, object, of_class);
  if (is_descriptor(heap, of_class, true)) return 0;
  if (const Address own = heap.attribute(object, name))
    return is_instance(heap, object, "type") && is_descriptor(heap, own, false) ? 0 : own;
  if (of_class != 0) return is_descriptor(heap, of_class, false) ? 0 : of_class;
  if (!is_instance(heap, object, "Module")) return 0;
  // As nn.Module.__getattr__ does.
  for (const char* table : {"_parameters", "_buffers", "_modules"}) {
    if (const Address found =
            heap.lookup(small_dict_items(heap, heap.attribute(object, table)), name))
      return found;
  }
  return 0;
}

Address follow_path(const PythonHeap& heap, Address root, const Expression& path) {
  if (path.parts.empty()) return root;
  const Address holder = follow_path(heap, root, path.parts[0]);
  if (holder == 0) return 0;
  return path.kind == Expression::Kind::attribute ? attribute_of(heap, holder, path.word)
                                                  : item_of(heap, holder, path.parts[1]);
}

std::optional<Frame> definition_of(const PythonHeap& heap, Address function) {
  if (!heap.has_type(function, "function")) return std::nullopt;
  return heap.frame_at(heap.field(function, heap.layout().minor == 9 ? 0 : 32), -1);
}

}  // namespace ddpdiag
