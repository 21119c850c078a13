#include "analyzers/libraries/c10d_frames.h"

namespace ddpdiag {
namespace {

// Among the native frames that the innermost Python frame has called.
bool is_inside(const Thread& thread, std::string_view function) {
  for (const Frame& frame : thread.native) {
    if (!frame.native) return false;
    if (frame.function.find(function) != std::string::npos) return true;
  }
  return false;
}

}  // namespace

OpKind operation_on_stack(const Stack& python) {
  constexpr std::pair<std::string_view, OpKind> functions[] = {
      {"all_reduce", OpKind::all_reduce},
      {"broadcast", OpKind::broadcast},
      {"all_gather", OpKind::all_gather},
      {"reduce_scatter", OpKind::reduce_scatter},
      {"reduce", OpKind::reduce},
      {"gather", OpKind::gather},
      {"scatter", OpKind::scatter},
      {"all_to_all", OpKind::all_to_all},
      {"barrier", OpKind::barrier},
      {"monitored_barrier", OpKind::monitored_barrier},
      {"send", OpKind::send},
      {"recv", OpKind::recv}};
  for (const Frame& frame : python) {
    if (frame.file.find("/torch/") == std::string::npos) break;
    if (!frame.file.ends_with("/torch/distributed/distributed_c10d.py")) continue;
    for (const auto& [prefix, kind] : functions) {
      if (frame.function.starts_with(prefix)) return kind;
    }
  }
  return OpKind::unknown;
}

OpKind awaited_transfer(const Thread& thread) {
  if (is_inside(thread, "ProcessGroupGloo::RecvWork::wait")) return OpKind::recv;
  return is_inside(thread, "ProcessGroupGloo::SendWork::wait") ? OpKind::send : OpKind::unknown;
}

bool is_named_by_pytorch(std::string_view group_name) {
  constexpr std::size_t shortest_hash = 16;
  const std::size_t hex =
      std::min(group_name.find_first_not_of("0123456789abcdef"), group_name.size());
  const std::string_view start = group_name.substr(0, group_name.find(':'));
  return hex >= shortest_hash || start.find_first_not_of("0123456789") == std::string_view::npos;
}

bool is_in_communication(const Stack& python) {
  if (python.empty()) return false;
  const std::string& file = python.front().file;
  return file.find("/torch/distributed/") != std::string::npos ||
         file.find("/torch/nn/parallel/") != std::string::npos ||
         file.find("/torch/futures/") != std::string::npos ||
         python.front().function == "_engine_run_backward";
}

bool connects_to_store(const Thread& thread) {
  return is_inside(thread, "c10d::TCPStore::TCPStore");
}

bool awaits_store_key(const Thread& thread) {
  return is_inside(thread, "c10d::TCPStore::doWait") || is_inside(thread, "c10d::FileStore::");
}

bool awaits_work(const Thread& thread) {
  return !thread.python.empty() &&
         (is_inside(thread, "c10d::Work::wait") || is_inside(thread, "PythonFutureWrapper::wait"));
}

}  // namespace ddpdiag
