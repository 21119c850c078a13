#include "tool/collect/python/model_place.h"

#include <algorithm>
#include <climits>
#include <set>

#include "tool/collect/python/python_objects.h"

namespace ddpdiag {
namespace {

constexpr std::size_t max_module_name = 80;
constexpr std::size_t max_frames_searched = 256;

using ModulePath = std::vector<std::string>;

// Walks the trees of nn.Modules. All its searches together visit a limited number of them.
class ModuleTrees {
 public:
  explicit ModuleTrees(const PythonHeap& heap) : heap_{heap} {}

  [[nodiscard]] bool is_module(Address object) {
    if (object == 0) return false;
    const auto [known, is_new] = module_types_.try_emplace(heap_.type_of(object));
    if (is_new) known->second = is_instance(heap_, object, "Module");
    return known->second && heap_.is(heap_.attribute(object, "_modules"), cpython::Kind::dict);
  }

  // The shortest way down, without the names under which wrappers keep what they wrap.
  std::optional<ModulePath> path(Address from, Address to) {
    std::vector<Node> nodes{{from}};
    std::set<Address> seen{from};
    for (std::size_t next = 0; next < nodes.size() && nodes[next].module != to; ++next) {
      if (visits_left_ == 0) return std::nullopt;
      --visits_left_;
      for (const DictItem& child :
           heap_.dict_items(heap_.attribute(nodes[next].module, "_modules"))) {
        if (!seen.insert(child.value).second) continue;
        nodes.push_back({child.value, child.key, next});
        if (child.value == to) return names_of(nodes);
      }
    }
    return from == to ? std::optional{ModulePath{}} : std::nullopt;
  }

 private:
  struct Node {
    Address module = 0;
    Address name = 0;
    std::size_t parent = 0;
  };

  [[nodiscard]] bool is_wrapping(Address parent, std::string_view name) const {
    if (name == "_orig_mod" || name.ends_with("_wrapped_module")) return true;
    return name == "module" && heap_.dict_items(heap_.attribute(parent, "_modules")).size() == 1;
  }

  // Of the last node.
  [[nodiscard]] ModulePath names_of(const std::vector<Node>& nodes) const {
    ModulePath names;
    for (const Node* node = &nodes.back(); node != nodes.data(); node = &nodes[node->parent]) {
      const std::optional<std::string> name = heap_.string(node->name, max_module_name);
      if (!name) throw BadMemory{};
      if (!is_wrapping(nodes[node->parent].module, *name)) names.insert(names.begin(), *name);
    }
    return names;
  }

  const PythonHeap& heap_;
  std::map<Address, bool> module_types_;
  int visits_left_ = 20'000;
};

Address local_in(const PythonHeap& heap, const cpython::CodeFrame& frame, std::string_view name) {
  require(heap.code_of(frame.address) == frame.code);  // Or it has returned since.
  return heap.local(frame, name);
}

// The modules whose methods the thread is in, innermost first. A forked child is not in those that
// its parent was in.
std::vector<Address> entered_modules(const PythonHeap& heap, ModuleTrees& trees,
                                     const ReadFrames& thread) {
  std::vector<Address> modules;
  const std::size_t count = std::min(split_at_fork(thread.stack).own.size(), max_frames_searched);
  for (std::size_t depth = 0; depth < count; ++depth) {
    const Address self = local_in(heap, thread.frames[depth], "self");
    if ((modules.empty() || modules.back() != self) && trees.is_module(self))
      modules.push_back(self);
  }
  return modules;
}

// What may be the whole model: the user's variables, and what a trainer or a stage keeps as that.
std::vector<Address> possible_models(const PythonHeap& heap, ModuleTrees& trees,
                                     const ReadFrames& thread) {
  std::vector<Address> found;
  const auto consider = [&](Address object) {
    if (attempt([&] { return trees.is_module(object); }).value_or(false)) found.push_back(object);
  };
  const std::size_t count = std::min(thread.frames.size(), max_frames_searched);
  for (std::size_t depth = count; depth-- > 0;) {
    const cpython::CodeFrame& frame = thread.frames[depth];
    const Address self = local_in(heap, frame, "self");
    consider(self);
    for (const char* name : {"model", "submod"}) consider(heap.attribute(self, name));
    if (!is_user_frame(thread.stack[depth])) continue;
    heap.for_each_local(frame, [&](Address, Address slot) { consider(heap.value_in(slot)); });
    if (thread.stack[depth].function != "<module>") continue;
    for (const DictItem& global : globals_of(heap, frame)) consider(global.value);
  }
  return found;
}

// A loop may call the layers one by one, and backward() enters one to recompute it.
ModulePath path_from_model(const PythonHeap& heap, ModuleTrees& trees, Address outermost,
                           std::span<const ReadFrames> threads) {
  ModulePath longest;
  std::set<Address> tried{outermost};
  for (const ReadFrames& thread : threads) {
    const auto models = attempt([&] { return possible_models(heap, trees, thread); });
    for (const Address model : models.value_or(std::vector<Address>{})) {
      if (!tried.insert(model).second) continue;
      ModulePath path = trees.path(model, outermost).value_or(ModulePath{});
      if (path.size() > longest.size()) longest = std::move(path);
    }
  }
  return longest;
}

void read_module(const PythonHeap& heap, const ReadFrames& thread,
                 std::span<const ReadFrames> all_threads, ModelPlace& place) {
  ModuleTrees trees{heap};
  const std::vector<Address> modules = entered_modules(heap, trees, thread);
  if (modules.empty()) return;
  // A module that its caller does not hold, such as a loss made on the spot, has no name.
  auto named = modules.rbegin();
  ModulePath names;
  for (auto inner = std::next(named); inner != modules.rend(); ++inner) {
    const std::optional<ModulePath> step = trees.path(*named, *inner);
    if (!step) continue;
    names.insert(names.end(), step->begin(), step->end());
    named = inner;
  }
  const ModulePath outer = path_from_model(heap, trees, modules.back(), all_threads);
  names.insert(names.begin(), outer.begin(), outer.end());
  // That it is in the model at all, or in the model's wrapper, the stack shows as well.
  if (names.empty()) return;
  for (const std::string& name : names) place.module += (place.module.empty() ? "" : ".") + name;
  place.module_class = heap.memory().terminated_text(heap.type_name(*named), max_module_name);
}

std::optional<int> index_in(const PythonHeap& heap, Address object) {
  const std::int64_t number = heap.integer(object).value_or(-1);
  return number >= 0 && number <= INT_MAX ? std::optional{static_cast<int>(number)} : std::nullopt;
}

void read_microbatch(const PythonHeap& heap, const ReadFrames& thread, ModelPlace& place) {
  struct Holder {
    std::string_view file;
    std::string_view function;
    std::string_view variable;
  };
  constexpr std::string_view stage = "/torch/distributed/pipelining/stage.py";
  constexpr Holder holders[] = {
      {stage, "forward_one_chunk", "fwd_chunk_id"},
      {stage, "backward_one_chunk", "bwd_chunk_id"},
      {stage, "backward_weight_one_chunk", "bwd_chunk_id"},
      {"/megatron/core/pipeline_parallel/schedules.py", "forward_step", "current_microbatch"}};
  const Stack own = split_at_fork(thread.stack).own;
  for (const Holder& holder : holders) {
    const Frame* found = find_frame(own, holder.file, holder.function);
    if (found == nullptr) continue;
    const cpython::CodeFrame& frame = thread.frames[found - own.data()];
    place.microbatch = index_in(heap, local_in(heap, frame, holder.variable));
    place.stage = index_in(heap, heap.attribute(local_in(heap, frame, "self"), "stage_index"));
    return;
  }
}

}  // namespace

std::optional<ModelPlace> read_model_place(const PythonHeap& heap, const ReadFrames& thread,
                                           std::span<const ReadFrames> all_threads) {
  ModelPlace place;
  read_module(heap, thread, all_threads, place);
  read_microbatch(heap, thread, place);
  return place != ModelPlace{} ? std::optional{place} : std::nullopt;
}

}  // namespace ddpdiag
