#include "tool/collect/recorder/live_trace.h"

#include <fmt/core.h>

#include <algorithm>
#include <set>

#include "analyzers/model/words.h"
#include "tool/collect/memory/std_containers.h"
#include "tool/collect/recorder/recorder_buffer.h"

namespace ddpdiag {
namespace {

// The static variables of FlightRecorder<Event>::get() and of getFlightRecorder().
constexpr std::string_view registry_symbol =
    "_ZZN4c10d17getFlightRecorderERKNSt7__cxx1112basic_stringIcSt11char_traitsIcESaIcEEEE8registry";
constexpr std::string_view recorder_symbols[] = {
    "_ZZN4c10d14FlightRecorderIN3c105EventEE3getEvE8instance",
    "_ZZN4c10d14FlightRecorderIN3c104cuda9CUDAEventEE3getEvE8instance",
    "_ZZN4c10d14FlightRecorderIN2at4cuda9CUDAEventEE3getEvE8instance", registry_symbol};

// The kernel rounds a process's start down to its clock's tick.
constexpr Seconds start_precision = 0.011;

// The registry maps a backend's name to its recorder.
std::vector<Address> recorders_at(const TargetMemory& memory, std::string_view symbol,
                                  Address variable) {
  if (symbol != registry_symbol) return {memory.load(variable)};
  std::vector<Address> recorders;
  for (const Address pair : unordered_map_pairs(memory, variable, 64)) {
    recorders.push_back(memory.load(pair + 32));
  }
  return recorders;
}

// All recorders as one, with times on the snapshot's clock. Nothing if one does not fit the layout.
std::optional<RecorderBuffer> read_all(const Target& target, const TargetMemory& memory,
                                       const std::vector<Address>& recorders) {
  RecorderBuffer all;
  for (const Address recorder : recorders) {
    std::optional<RecorderBuffer> buffer = read_recorder_buffer(memory, recorder);
    if (!buffer) return std::nullopt;
    all.enabled |= buffer->enabled;
    all.groups.insert(all.groups.end(), buffer->groups.begin(), buffer->groups.end());
    // Unlike a sort, a merge keeps each recorder's order even if the clock was set back.
    std::vector<BufferEntry> merged;
    auto ours = all.entries.begin();
    for (BufferEntry& next : buffer->entries) {
      while (ours != all.entries.end() && ours->entry.time <= next.entry.time) {
        merged.push_back(std::move(*ours++));
      }
      merged.push_back(std::move(next));
    }
    std::move(ours, all.entries.end(), std::back_inserter(merged));
    all.entries = std::move(merged);
  }
  const Seconds offset = target.from_unix_time(0);
  for (BufferEntry& found : all.entries) {
    found.entry.time += offset;
    found.last_change += offset;
  }
  return all;
}

// The recorder keeps its code objects alive.
Stack site_of(const PythonHeap& heap, const std::vector<RecordedFrame>& frames) {
  const auto read = [&] {
    Stack site;
    for (const RecordedFrame& at : frames) site.push_back(heap.frame_at(at.code, at.instruction));
    return site;
  };
  return attempt(read).value_or(Stack{});
}

void add_entries(RecorderContents& contents, std::vector<BufferEntry> entries,
                 const PythonHeap& heap, const ThreadIds& ids) {
  std::map<std::vector<RecordedFrame>, SiteId> by_frames;
  // One line has several instructions, as the interpreter specialises its call.
  std::map<std::string, SiteId> by_text{{"", 0}};
  for (BufferEntry& found : entries) {
    const auto [known, is_new] = by_frames.try_emplace(std::move(found.frames));
    if (is_new) {
      Stack site = site_of(heap, known->first);
      std::string text;
      for (const Frame& frame : site) text += fmt::format("{}:{}\n", frame.file, frame.line);
      known->second = by_text.try_emplace(text, contents.sites.size()).first->second;
      if (known->second == contents.sites.size()) contents.sites.push_back(std::move(site));
    }
    found.entry.site = known->second;
    found.entry.thread = ids.tid_of(found.pthread);
    contents.entries.push_back(std::move(found.entry));
  }
}

// What the recorder remembers and Python no longer lists was destroyed, if it made calls. One that
// made none may still be under construction.
void add_destroyed_groups(RecorderContents& contents, const std::vector<RecorderGroup>& recorded) {
  std::set<std::string> names;
  for (const RecorderEntry& entry : contents.entries) names.insert(entry.group_name);
  for (const RecorderGroup& group : contents.groups) names.erase(group.name);
  for (const std::string& name : names) {
    const auto found = std::find_if(recorded.begin(), recorded.end(),
                                    [&](const RecorderGroup& group) { return group.name == name; });
    contents.groups.push_back(found != recorded.end() ? *found : RecorderGroup{.name = name});
    contents.groups.back().destroyed = true;
  }
}

// Its parent has the same default group, with the same rank, at the same address.
bool shares_rank_with_parent(Target& target, const TargetMemory& memory, Address rank) {
  if (target.parent() == nullptr) return false;
  const TargetMemory parent{*target.parent()};
  const auto compare = [&] { return parent.bytes(rank - 8, 16) == memory.bytes(rank - 8, 16); };
  return rank != 0 && attempt(compare).value_or(false);
}

// A fork copies the groups and the recorder, but not the threads that a backend started. Not every
// backend names its threads, and a rank may itself have been forked before it joined.
bool has_only_inherited_groups(const Process& process, bool has_parents_state) {
  if (!process.forked) return false;
  bool has_native_thread = false;
  for (const Thread& thread : process.threads) {
    if (thread.name.starts_with("pt_gloo") || thread.name.starts_with("pt_nccl")) return false;
    has_native_thread |= thread.tid != process.pid && thread.python.empty();
  }
  return has_parents_state || !has_native_thread;
}

bool is_at(const Process& process, const Stack& site) {
  const Stack called_from = user_frames(site);
  return !called_from.empty() &&
         std::any_of(process.threads.begin(), process.threads.end(), [&](const Thread& thread) {
           const Stack now = user_frames(thread.python);
           return !now.empty() && now[0].file == called_from[0].file &&
                  now[0].line == called_from[0].line;
         });
}

// The child's first call of its own. Near its start, only its stack tells that from its parent's.
// A core does not say when that was.
void note_inherited_use(Process& process, const RecorderContents& contents, Seconds now) {
  for (const RecorderEntry& entry : contents.entries) {
    const Stack& site = contents.sites[entry.site];
    if (entry.retired || entry.completed) continue;
    const bool may_be_parents = process.core || entry.time < process.started_at + start_precision;
    if (may_be_parents && !is_at(process, site)) continue;
    process.trace = {.source = TraceSource::flight_recorder, .sites = {Stack{}, site}};
    process.trace.inherited_use =
        Incident{.function = std::string{name_of(recorded_operation(entry, site).kind)},
                 .site = 1,
                 .time = entry.time};
    process.idle = std::max(0.0, now - entry.time);
    return;
  }
}

std::string missing_calls_gap(const Process& process, bool found, bool understood) {
  const char* reason = !found ? "it has no Flight Recorder that ddpdiag can find"
                       : !understood
                           ? "its Flight Recorder has a layout that ddpdiag does not know"
                           : "its Flight Recorder is off (TORCH_FR_BUFFER_SIZE=2000 turns it on)";
  return fmt::format(
      "the calls of PyTorch {} were not seen, only its stacks: {}. To record them, start the job "
      "with ddpdiag run.",
      process.torch_version, reason);
}

}  // namespace

std::vector<Address> find_recorders(Target& target, SymbolFinder& finder,
                                    const TargetMemory& memory) {
  std::set<Address> recorders;
  for (const Mapping& binary : loaded_binaries(target.mappings())) {
    const std::string_view name = binary.file_name();
    if (!name.starts_with("libtorch_cpu.so") && !name.starts_with("libtorch_cuda.so")) continue;
    const auto symbols = finder.find(target, binary, SymbolKind::static_variable, recorder_symbols);
    for (const auto& symbol : symbols.value_or(Symbols{})) {
      const auto found = attempt([&] { return recorders_at(memory, symbol.first, symbol.second); });
      if (found) recorders.insert(found->begin(), found->end());
    }
  }
  recorders.erase(0);
  return {recorders.begin(), recorders.end()};
}

void read_live_trace(Process& process, Target& target, const std::vector<Address>& recorders,
                     const PythonHeap& heap, const ThreadIds& ids, ProcessGroups groups) {
  std::optional<RecorderBuffer> read = read_all(target, heap.memory(), recorders);
  const bool understood = read.has_value();
  RecorderBuffer buffer = std::move(read).value_or(RecorderBuffer{});
  bool has_parents_state = false;
  if (process.forked) {
    const auto is_older = [&](const auto& found) { return found.entry.time < process.started_at; };
    has_parents_state = std::erase_if(buffer.entries, is_older) > 0 ||
                        shares_rank_with_parent(target, heap.memory(), groups.rank_address);
  }
  if (groups.groups.empty() && buffer.entries.empty()) return;
  std::optional<Seconds> last_change;
  for (const BufferEntry& found : buffer.entries) {
    last_change = std::max(last_change.value_or(found.last_change), found.last_change);
  }
  RecorderContents contents{.rank = groups.rank, .groups = std::move(groups.groups)};
  add_entries(contents, std::move(buffer.entries), heap, ids);
  if (has_only_inherited_groups(process, has_parents_state)) {
    note_inherited_use(process, contents, target.now());
    return;
  }
  add_destroyed_groups(contents, buffer.groups);
  process.trace = recorder_trace(contents);
  if (!buffer.enabled) {
    process.trace.source = TraceSource::none;
    process.gaps.push_back(missing_calls_gap(process, !recorders.empty(), understood));
  } else if (last_change) {
    process.idle = std::max(0.0, target.now() - *last_change);
  }
}

}  // namespace ddpdiag
