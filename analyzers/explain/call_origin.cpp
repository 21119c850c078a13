#include "analyzers/explain/call_origin.h"

#include <fmt/core.h>

#include <algorithm>

#include "analyzers/libraries/library_code.h"
#include "analyzers/libraries/mesh.h"
#include "analyzers/libraries/model_words.h"
#include "analyzers/model/words.h"
#include "analyzers/program/call_path.h"

namespace ddpdiag {
namespace {

// How many of the user's lines two sites share, from the innermost on. 0 if they share all.
std::size_t shared_lines(const Stack& own, const Stack& site) {
  const Stack other = user_frames(site);
  const auto [ours, theirs] =
      std::mismatch(own.begin(), own.end(), other.begin(), other.end(), is_same_line);
  return ours == own.end() || theirs == other.end() ? 0 : ours - own.begin();
}

// A line such as `loss.backward()` says more than its caller, wherever that is.
bool calls_c10d_itself(const Stack& site) {
  const Stack below = below_users_line(site);
  return is_at(below, LibraryCode::c10d) && std::ranges::all_of(below, [](const Frame& frame) {
           return frame.native ||
                  holds_any(frame.file, {"/distributed_c10d.py", "/c10d_logger.py",
                                         "/_functional_collectives.py", "/torch/_ops.py"});
         });
}

bool is_latest(const Trace& trace, const Call& call) {
  return std::ranges::none_of(trace.communicators, [&](const Communicator& end) {
    return (!end.collectives.empty() && end.collectives.back().order > call.order) ||
           (!end.transfers.empty() && end.transfers.back().order > call.order);
  });
}

// Without c10d's own frames, in which a thread moves on from making a call to waiting for it.
std::vector<Frame> callers_in(const Stack& stack) {
  const auto first = std::ranges::find_if(stack, [](const Frame& frame) {
    return !frame.native && !holds_any(frame.file, {"/distributed_c10d.py", "/c10d_logger.py"});
  });
  return {first, stack.end()};
}

const Thread* thread_in_model(const Member* member) {
  if (member == nullptr) return nullptr;
  const auto& threads = member->process->threads;
  // On a GPU, backward() enters modules on a later thread than the one that called it.
  const auto found = std::find_if(threads.rbegin(), threads.rend(),
                                  [](const Thread& one) { return one.model_place.has_value(); });
  return found != threads.rend() ? &*found : nullptr;
}

// The member's thread, if the call is the last thing that it did, and all are in one place.
const Thread* maker_of(const Job& job, const Member& member, const RankSet& ranks, const Call* call,
                       const Stack& site) {
  const Thread* thread = thread_in_model(&member);
  if (thread == nullptr || call == nullptr || !is_latest(member.trace(), *call)) return nullptr;
  const auto is_alike = [&](Rank rank) {
    const Thread* own = thread_in_model(job.member(rank));
    return own != nullptr && *own->model_place == *thread->model_place;
  };
  const int caller = member.trace().start_of(*call).thread;
  const bool made_it = caller != 0 ? caller == thread->tid : site == thread->python;
  return made_it && std::ranges::all_of(ranks, is_alike) ? thread : nullptr;
}

}  // namespace

Stack past_helpers(const Stack& site, const Trace& trace, const Stack& other) {
  if (!calls_c10d_itself(site)) return site;
  const Stack own = user_frames(site);
  std::size_t depth = shared_lines(own, other);
  const auto has_other_caller = [&](const Stack& one) { return shared_lines(own, one) == 1; };
  if (depth == 0 && std::ranges::any_of(trace.sites, has_other_caller)) depth = 1;
  const auto is_layer = [](const Frame& frame) { return frame.function == "forward"; };
  const auto first = std::find_if(own.begin(), own.begin() + std::ptrdiff_t(depth), is_layer);
  return first == own.begin() ? site : Stack{std::vector(first, own.end())};
}

std::string origin_key(const Stack& site) {
  std::string key{library_call_of(site)};
  const bool may_be_helper = calls_c10d_itself(site);
  for (const Frame& frame : user_frames(site)) {
    key += ' ' + short_place(frame);
    if (!may_be_helper) break;
  }
  return key;
}

std::string origin_of_call(const Job& job, const Member& member, const RankSet& ranks,
                           const Call* call, const Stack& site) {
  std::string library{library_call_of(site)};
  const Thread* thread = maker_of(job, member, ranks, call, site);
  if (thread == nullptr) return library;
  const ModelPlace& place = *thread->model_place;
  std::string text = module_text(place);
  if (text.empty()) {
    text = library;
  } else if (!std::ranges::equal(callers_in(site), callers_in(thread->python), is_same_line)) {
    text = fmt::format("{}, awaited in {}", library.empty() ? "the background" : library, text);
  } else if (!library.empty()) {
    text = fmt::format("{} ({})", place.module, library);
  }
  const std::string microbatch = microbatch_of(member, thread);
  return text + (text.empty() || microbatch.empty() ? "" : ", ") + microbatch;
}

bool is_in_a_module(const Job& job, const Member& member, const RankSet& ranks, const Call* call,
                    const Stack& site) {
  return !in_module(maker_of(job, member, ranks, call, site)).empty();
}

std::string in_module(const Thread* thread) {
  const std::string module =
      thread != nullptr && thread->model_place ? module_text(*thread->model_place) : "";
  return module.empty() ? "" : " in " + module;
}

std::string microbatch_of(const Member& member, const Thread* thread) {
  if (thread == nullptr || !thread->model_place || !thread->model_place->microbatch) return {};
  const ModelPlace& place = *thread->model_place;
  std::string text = fmt::format("microbatch {}", *place.microbatch);
  const Coordinates mesh = coordinates_of(member.trace());
  const auto pipeline = std::ranges::find_if(mesh, is_pipeline);
  const bool has_pipeline = pipeline != mesh.end();
  if (!place.stage || (has_pipeline && pipeline->index == *place.stage)) return text;
  return fmt::format("{} of {}stage {}", text, has_pipeline ? "virtual " : "", *place.stage);
}

}  // namespace ddpdiag
