#include "inject/hooks/c10d_scopes.h"

#include "inject/python/frames.h"
#include "inject/record/batch.h"
#include "inject/record/lifecycle.h"
#include "inject/record/splits.h"
#include "inject/shared/ring_checks.h"
#include "inject/system/clock.h"

namespace ddpdiag::inject {
namespace {

constinit thread_local const ChildScope* child_scope = nullptr;

// Null unless its group is recorded.
const BackendRef* find_backend(Recorder* recorder, const void* backend) {
  const BackendRef* known = recorder ? recorder->groups.by_backend.find(key_of(backend)) : nullptr;
  return known != nullptr && known->get() != nullptr ? known : nullptr;
}

ring::Group* group_of(Recorder* recorder, const void* backend) {
  const BackendRef* known = find_backend(recorder, backend);
  return known != nullptr ? known->slot : nullptr;
}

BackendRef refer_to(ring::Group* group, const GroupScope::Constructor& constructor) {
  constexpr std::int64_t longest_timeout = 10'000'000'000'000;  // Anything more is an address.
  BackendRef backend{GroupRef::to(group)};
  const BackendOptions* options = constructor.options;
  if (options == nullptr || options->timeout > longest_timeout) return backend;
  backend.given_timeout = options->timeout;
  if (constructor.keeps_options) backend.timeout = &options->timeout;
  return backend;
}

bool is_inherited(const void* backend) {
  Recorder* parents = parent_recorder();
  return parents != nullptr && parents->groups.by_backend.find(key_of(backend)) != nullptr;
}

bool is_nccl(const ring::Group& group) { return group.backend == ring::Backend::nccl; }

[[gnu::noinline]] void record_split(Recorder& recorder, CallNumber number, std::size_t size,
                                    const Described& call) {
  if (size > SplitWriter::max_size) return;
  const std::int64_t sent_unit = call.sent.unit();
  const std::int64_t expected_unit = call.expected.unit();
  SplitWriter split{recorder.file->splits, number, size};
  for (std::size_t peer = 0; peer < size; ++peer)
    split.set(peer, call.sent.of(peer, size, sent_unit),
              call.expected.of(peer, size, expected_unit));
}

// A backend learns its name and members only after its constructor, which may never return. Its
// Python caller has them. Without one, the store's prefix is a name that every rank agrees on.
void name_group(NewGroup& group) {
  constexpr std::string_view helper = "_new_process_group_helper";
  const auto name = python::read_text({helper, "group_name"});
  if (!name) {
    const auto split_name = python::read_text({"split_group", "group_name"});
    group.name = split_name.value_or(this_thread().store_prefix);
    group.description = python::read_text({"split_group", "group_desc"}).value_or("");
    return;
  }
  group.name = *name;
  group.description = python::read_text({helper, "group_desc"}).value_or("");
  const python::Local members{helper, "global_ranks_in_group"};
  const auto length = python::read_length(members);
  // A group that a program opens on a store of its own has no list of members either.
  group.is_world = length == 0 && group.description == "default_pg";
  if (length != static_cast<std::size_t>(group.size)) return;
  for (int index = 0; index < group.size; ++index) {
    const auto rank = python::read_item(members, index);
    if (!rank) return void(group.members = {});
    group.members.append(static_cast<std::int32_t>(*rank));
  }
}

// A program may give init_process_group any store that it has made.
void note_store_of_world(Recorder& recorder, const NewGroup& world) {
  ring::Store& shown = recorder.header().store;
  const ring::Venue& venue = *world.venue;
  if (shown.port == venue.port && std::string_view{shown.host}.ends_with(venue.host)) return;
  store(recorder.file->checks.store, 0);
  shown = {.port = venue.port,
           .rank = world.group_rank,
           .world_size = world.size,
           .site = world.site,
           .is_server = venue.is_server,
           .connected = true};
  copy_text(shown.host, venue.host);
  store(shown.time, now());
  store(recorder.file->checks.store, check_of(shown));
}

}  // namespace

[[gnu::flatten, gnu::hot]] const BackendRef* CallScope::backend_to_record(
    const void* backend, const char* method, const void* caller) noexcept {
  if (this_thread().c10d.call != 0) return nullptr;
  if (const BackendRef* known = find_backend(recorder(), backend)) return known;
  if (is_inherited(backend)) {
    note_inherited_use(method, "process group", caller);
  } else if (Recorder* started = start_recorder()) {
    // A call that cannot be recorded is progress all the same.
    started->note_progress();
    if ((load(started->header().flags) & ring::groups_full) == 0)
      started->flag(ring::unknown_group);
  }
  return nullptr;
}

[[gnu::flatten, gnu::hot]] void CallScope::begin(const BackendRef& backend,
                                                 const Described& described) noexcept {
  ring::Group& group = *backend.slot;
  recorder_ = recorder();
  ThreadState& thread = this_thread();
  expect_call(*recorder_, group);
  NewCall call{described.op, described.tag, current_site(*recorder_), thread.model};
  call.shape = described.shape_in(group.size);
  if (call.op.peer >= group.size) call.op.peer = -1;
  if (backend.has_short_timeout()) call.op.flags |= ring::timed;
  const std::uint32_t timeout =
      ring::as_timeout(described.timeout > 0 ? described.timeout : backend.present_timeout());
  if ((call.op.flags & ring::timed) != 0) store(group.timeout, timeout);
  const CallNumber number = begin_call(*recorder_, group, call);
  if ((call.op.flags & ring::ragged) != 0) record_split(*recorder_, number, group.size, described);
  // A communication hook's later calls may run on any thread, so only its first is the model's.
  if (thread.model.one_call_only) thread.model = {};
  thread.c10d = {.group = &group, .call = number};
  if (described.is_routed)
    thread.c10d.route = batch::is_open() ? ring::on_group_communicator : ring::on_pair_communicator;
  if (is_nccl(group)) {
    batch::open(batch::Holder::c10d);
    batch::add(number);
  }
  const bool timed = call.op.kind == ring::Kind::monitored_barrier;
  wait_.emplace(recorder_,
                ring::Wait{.kind = ring::WaitKind::call,
                           .timed = timed,
                           .entering = true,
                           .site = call.site,
                           .timeout = timeout,
                           .call = number,
                           .since = thread.last_call_at},
                // Gloo's other calls only hand their work to a thread.
                timed || is_nccl(group) ? WaitAccounting::fine : WaitAccounting::none);
}

[[gnu::hot]] void CallScope::succeed(const void* work) noexcept {
  succeeded_ = true;
  if (recorder_ == nullptr) return;
  const C10dContext& context = this_thread().c10d;
  if (context.group == nullptr)
    return;  // The thread forked inside the call, and this is the child.
  if (work != nullptr) {
    bind_work(*recorder_, work, context.call);
  } else if (!is_nccl(*context.group)) {
    end_call(*recorder_, context.call, ring::State::finished);
  }
}

[[gnu::hot]] CallScope::~CallScope() {
  if (recorder_ == nullptr) return;
  const C10dContext context = std::exchange(this_thread().c10d, {});
  if (context.group == nullptr) return;
  if (is_nccl(*context.group)) batch::close(batch::Holder::c10d);
  if (succeeded_) return;
  const ring::Call* call = pending_call(*recorder_, context.call);
  if (call != nullptr && (context.reached_peers || ring::is_transfer(call->op.kind))) {
    end_call(*recorder_, context.call, ring::State::failed);
  } else {
    withdraw_call(*recorder_, context.call);
  }
}

GroupScope::GroupScope(const void* backend, const Constructor& constructor) noexcept {
  note_live(constructor.backend == ring::Backend::gloo ? ring::gloo_live : ring::nccl_live);
  Recorder* started = start_recorder();
  if (started == nullptr) return;
  NewGroup made{.backend = constructor.backend,
                .size = constructor.size,
                .group_rank = constructor.group_rank,
                .site = current_site(*started),
                .venue = started->groups.by_store.find(key_of(constructor.store))};
  name_group(made);
  if (made.is_world && made.venue != nullptr) note_store_of_world(*started, made);
  if (child_scope != nullptr) child_scope->describe(made);
  // A listed group meets where its world does.
  if (!made.members.runs().empty()) made.venue = nullptr;
  ring::Group* group = open_group(*started, made);
  const BackendRef known = refer_to(group, constructor);
  BackendRef* entry = started->groups.by_backend.claim(
      key_of(backend), [](const BackendRef& other) { return other.get() == nullptr; });
  if (entry != nullptr) *entry = known;
  if (group == nullptr) return;
  store(started->groups.backend_keys[group - started->file->groups], key_of(backend));
  creating_ = true;
  enter(*group, {.kind = ring::WaitKind::create,
                 .timed = known.has_short_timeout(),
                 .site = made.site,
                 .timeout = ring::as_timeout(known.present_timeout())});
}

GroupScope::GroupScope(const void* backend, Method method) noexcept {
  Recorder* running = recorder();
  const BackendRef* known = find_backend(running, backend);
  if (known == nullptr) return;
  ring::Group* group = known->slot;
  if (method == Method::destructor) running->groups.by_backend.erase(key_of(backend));
  if (this_thread().c10d.group != nullptr) return;
  ring::Wait wait{.site = current_site(*running)};
  if (method == Method::connect) {
    creating_ = true;
    set_group_state(*running, group, ring::GroupState::creating);
    wait.kind = ring::WaitKind::create;
    wait.timed = known->has_short_timeout();
    wait.timeout = ring::as_timeout(known->present_timeout());
  } else if (method == Method::flush) {
    wait.call = batch::first_call();
    wait.entering = true;
    wait.kind = wait.call != 0 ? ring::WaitKind::batch : ring::WaitKind::none;
  } else {
    set_group_state(*running, group, ring::GroupState::closed);
    wait.kind = ring::WaitKind::close;
  }
  enter(*group, wait);
}

void GroupScope::enter(ring::Group& group, ring::Wait wait) noexcept {
  recorder_ = recorder();
  outer_ = std::exchange(this_thread().c10d, {.group = &group, .call = wait.call});
  wait.group_serial = load(group.serial);
  wait_.emplace(recorder_, wait);
}

GroupScope::~GroupScope() {
  if (recorder_ == nullptr) return;
  ring::Group* group = std::exchange(this_thread().c10d, outer_).group;
  if (!creating_) return;
  set_group_state(*recorder_, group,
                  succeeded_ ? ring::GroupState::ready : ring::GroupState::failed);
}

ChildScope::ChildScope(const void* parent, const std::vector<int>& kept) noexcept
    : parent_{group_of(recorder(), parent)} {
  if (parent_ == nullptr) return;
  child_scope = this;
  const Members all{*parent_};
  for (const int rank : kept) members_.append(all.at(rank));
}

ChildScope::ChildScope(const void* parent, const std::vector<std::int64_t>& excluded) noexcept
    : parent_{group_of(recorder(), parent)} {
  if (parent_ == nullptr) return;
  child_scope = this;
  const Members all{*parent_};
  for (std::int64_t rank = 0; rank < parent_->size; ++rank) {
    if (std::ranges::find(excluded, rank) == excluded.end()) members_.append(all.at(rank));
  }
  const std::string_view name = std::string_view{parent_->name}.substr(0, 48);
  copy_text(name_, name);
  copy_text(std::span{name_}.subspan(name.size()), "/shrunk");
}

ChildScope::~ChildScope() { child_scope = nullptr; }

void ChildScope::describe(NewGroup& child) const noexcept {
  if (name_[0] != '\0') child.name = name_;
  // The list is believed only if it has this rank where the child says that it is.
  const std::int32_t own = Members{*parent_}.at(parent_->group_rank);
  if (own >= 0 && members_.at(child.group_rank) == own) child.members = members_;
}

}  // namespace ddpdiag::inject
