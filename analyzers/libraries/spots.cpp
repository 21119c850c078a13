#include "analyzers/libraries/spots.h"

#include <algorithm>

#include "analyzers/model/words.h"

namespace ddpdiag {
namespace {

struct SpotRow {
  Spot spot;
  std::string_view path_part;
  std::string_view function;  // Empty for any.
};

constexpr std::string_view c10d_path = "/torch/distributed/distributed_c10d.py";

constexpr SpotRow spot_rows[] = {
    {Spot::c10d, c10d_path},
    {Spot::creates_store, "/torch/distributed/", "_create_c10d_store"},
    {Spot::creates_group, c10d_path, "_new_process_group_helper"},
    {Spot::inits_world, c10d_path, "init_process_group"},
    {Spot::destroys_group, "/torch/distributed/", "destroy_process_group"},
    {Spot::transfer_batch, c10d_path, "batch_isend_irecv"},
    {Spot::batch_norm, "/torch/nn/modules/batchnorm.py"},
    {Spot::fsdp, "/fsdp/"},
    {Spot::loader, "/torch/utils/data/"},
    {Spot::loader_waits, "/torch/utils/data/", "_try_get_data"},
    {Spot::loader_fetches, "/torch/utils/data/", "fetch"},
    {Spot::multiprocessing, "/multiprocessing/"},
    {Spot::queue_feeder, "/multiprocessing/queues.py", "_feed"},
    {Spot::exit_handlers, "/multiprocessing/util.py", "_exit_function"},
    {Spot::futures, "/concurrent/"},
    {Spot::awaits_future, "/concurrent/futures/", "result"},
    {Spot::joins_thread, "/threading.py", "join"},
    {Spot::joins_threads_at_exit, "/threading.py", "_shutdown"},
};

}  // namespace

const Frame* frame_at(const Stack& stack, Spot spot) {
  const SpotRow& row = *std::ranges::find(spot_rows, spot, &SpotRow::spot);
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
