#include "analyzers/progress/forks.h"

#include <algorithm>

#include "analyzers/libraries/c10d_frames.h"
#include "analyzers/libraries/library_code.h"
#include "analyzers/model/words.h"
#include "analyzers/progress/wait_chain.h"

namespace ddpdiag {
namespace {

using Kind = ForkTrouble::Kind;

std::optional<ForkTrouble> recorded_use(const Process& child) {
  const auto& use = child.trace.inherited_use;
  if (!use) return std::nullopt;
  Stack site = child.trace.site(use->site);
  const OpKind call = operation_on_stack(site);
  // On NCCL a collective fails in its first CUDA call, before it reaches the group.
  if (call != OpKind::unknown)
    return ForkTrouble{Kind::uses_group, &child, std::move(site), std::string{name_of(call)}};
  return ForkTrouble{use->message == "CUDA" ? Kind::uses_cuda : Kind::uses_group, &child,
                     std::move(site), use->function};
}

// Any other thread that runs the user's code, or no Python at all, might hold it and let it go.
bool waits_on_ownerless_lock(const Link& link) {
  const auto& call = link.thread->system_call;
  if (!call || call->resource != Resource::private_lock || call->timed) return false;
  const Stack own = link.own_stack();
  const bool waits_by_design = !own.empty() && own.front().function == "wait";
  return !waits_by_design && std::ranges::all_of(link.process->threads, [&](const Thread& other) {
    return &other == link.thread || is_at(other.python, LibraryCode::queue_feeder);
  });
}

}  // namespace

std::optional<ForkTrouble> fork_that_hangs(const Member& member) {
  const Link last = follow_wait_chain(member).back();
  if (!last.process->forked || last.thread == nullptr || !is_asleep(*last.thread))
    return std::nullopt;
  const bool is_rank = last.process == member.process;
  const OpKind call = is_rank ? OpKind::unknown : operation_on_stack(last.thread->python);
  if (auto use = recorded_use(*last.process);
      use && (call != OpKind::unknown || last.thread->python.empty()))
    return use;
  if (call != OpKind::unknown && last.process->trace.source != TraceSource::shim) {
    return ForkTrouble{Kind::uses_group, last.process, last.own_stack(),
                       std::string{name_of(call)}};
  }
  if (is_rank || !waits_on_ownerless_lock(last)) return std::nullopt;
  return ForkTrouble{Kind::inherited_lock, last.process, last.own_stack()};
}

std::optional<ForkTrouble> fork_that_failed(const Member& member,
                                            const std::optional<PythonException>& exception) {
  // PyTorch repeats a worker's error, or says that the worker died.
  const bool from_child = exception && (is_at(exception->raised_at, LibraryCode::loader) ||
                                        is_at(exception->raised_at, LibraryCode::multiprocessing) ||
                                        exception->message.find("CUDA") != std::string::npos);
  for (const Process* child : from_child ? member.descendants : std::vector<const Process*>{}) {
    if (auto use = recorded_use(*child)) return use;
  }
  if (exception && exception->message.find("CUDA in forked subprocess") != std::string::npos) {
    return ForkTrouble{Kind::uses_cuda, nullptr, exception->raised_at};
  }
  return std::nullopt;
}

}  // namespace ddpdiag
