#include "analyzers/libraries/library_code.h"

#include <algorithm>

#include "analyzers/model/words.h"

namespace ddpdiag {
namespace {

struct LibraryCodeRow {
  LibraryCode code;
  std::string_view path_part;
  std::string_view function;  // Empty for any.
};

constexpr std::string_view c10d_path = "/torch/distributed/distributed_c10d.py";

constexpr LibraryCodeRow library_code_rows[] = {
    {LibraryCode::c10d, c10d_path},
    {LibraryCode::creates_store, "/torch/distributed/", "_create_c10d_store"},
    {LibraryCode::creates_group, c10d_path, "_new_process_group_helper"},
    {LibraryCode::inits_world, c10d_path, "init_process_group"},
    {LibraryCode::destroys_group, "/torch/distributed/", "destroy_process_group"},
    {LibraryCode::transfer_batch, c10d_path, "batch_isend_irecv"},
    {LibraryCode::batch_norm, "/torch/nn/modules/batchnorm.py"},
    {LibraryCode::fsdp, "/fsdp/"},
    {LibraryCode::loader, "/torch/utils/data/"},
    {LibraryCode::loader_waits, "/torch/utils/data/", "_try_get_data"},
    {LibraryCode::loader_fetches, "/torch/utils/data/", "fetch"},
    {LibraryCode::multiprocessing, "/multiprocessing/"},
    {LibraryCode::queue_feeder, "/multiprocessing/queues.py", "_feed"},
    {LibraryCode::exit_handlers, "/multiprocessing/util.py", "_exit_function"},
    {LibraryCode::futures, "/concurrent/"},
    {LibraryCode::awaits_future, "/concurrent/futures/", "result"},
    {LibraryCode::joins_thread, "/threading.py", "join"},
    {LibraryCode::joins_threads_at_exit, "/threading.py", "_shutdown"},
};

}  // namespace

const Frame* frame_at(const Stack& stack, LibraryCode code) {
  const LibraryCodeRow& row = *std::ranges::find(library_code_rows, code, &LibraryCodeRow::code);
  return find_frame(stack, row.path_part, row.function);
}

Stack below_users_line(const Stack& stack) {
  return std::vector(stack.begin(), std::ranges::find_if(stack, is_user_frame));
}

std::optional<std::string_view> zmq_operation(const Thread& thread) {
  constexpr std::pair<std::string_view, std::string_view> words[] = {
      {"recv", "receive"}, {"send", "send"}, {"poll", "poll"}};
  for (const Frame& frame :
       below_users_line(thread.native.empty() ? thread.python : thread.native)) {
    if (!holds(frame.file, "/zmq/") && !holds(frame.file, "/libzmq")) continue;
    for (const auto& [part, operation] : words) {
      if (holds(frame.function, part)) return operation;
    }
  }
  return std::nullopt;
}

std::string local_of(const Frame* frame, const std::string& name) {
  if (frame == nullptr) return {};
  const auto found = frame->locals.find(name);
  return found == frame->locals.end() ? "" : found->second;
}

}  // namespace ddpdiag
