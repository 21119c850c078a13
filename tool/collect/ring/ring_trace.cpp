#include "tool/collect/ring/ring_trace.h"

#include <algorithm>
#include <cstring>
#include <filesystem>
#include <map>
#include <span>
#include <unordered_map>

#include "tool/collect/ring/ring_pace.h"

namespace ddpdiag {
namespace {

static_assert(static_cast<int>(ring::Kind::recv) == static_cast<int>(OpKind::recv));

// Past these a ring is damaged, not large.
constexpr std::size_t max_stack_depth = 512;
constexpr std::size_t max_stack_bytes_in_all = 1 << 28;
constexpr std::size_t max_frame_text = 1024;
constexpr std::int64_t max_group_size = 1 << 20;
constexpr std::int64_t max_members_in_all = 1 << 24;

OpKind kind_of(ring::Kind kind) {
  return kind <= ring::Kind::recv ? static_cast<OpKind>(kind) : OpKind::unknown;
}

CommunicatorState state_of(ring::GroupState state) {
  switch (state) {
    case ring::GroupState::ready:
      return CommunicatorState::ready;
    case ring::GroupState::closed:
      return CommunicatorState::closed;
    case ring::GroupState::failed:
      return CommunicatorState::failed;
    default:
      return CommunicatorState::creating;
  }
}

CallRoute route_of(unsigned flags) {
  if ((flags & ring::on_pair_communicator) != 0) return CallRoute::pair;
  if ((flags & ring::on_group_communicator) == 0) return CallRoute::unknown;
  return (flags & ring::makes_communicator) != 0 ? CallRoute::new_group : CallRoute::group;
}

// Only intervals that the ring has wholly left behind: a later one may be half written.
std::vector<Checkpoint> checkpoints_of(const ring::Group& group, std::uint64_t before_seq) {
  std::vector<Checkpoint> checkpoints;
  std::uint32_t hash = 0;
  for (std::uint32_t interval = 1; interval + 1 < ring::interval_count; ++interval) {
    if (ring::last_seq_of(interval) >= before_seq) break;
    hash += group.interval_hashes[interval];
    checkpoints.push_back({ring::last_seq_of(interval), hash});
  }
  return checkpoints;
}

class Translator {
 public:
  Translator(const RingImage& image, RecordedProcess& recorded)
      : image_{image}, recorded_{recorded}, trace_{recorded.process.trace} {}

  void run() {
    trace_.source = TraceSource::shim;
    add_communicators();
    add_calls();
    add_counts();
    add_models();
    add_process_events();
    trace_.marks = marks_in(image_);
    trace_.splits = splits_in(image_, trace_);
    for (const ring::SiteWait& sum : image_.site_waits) {
      if (sum.count != 0)
        trace_.site_waits.push_back({site_of(sum.site), sum.count, seconds_of(sum.waited)});
    }
    for (const ring::Thread& thread : image_.threads) {
      recorded_.process.threads.push_back({.tid = thread.tid,
                                           .wait = wait_of(thread),
                                           .communicates = is_set(thread.communicates)});
    }
  }

 private:
  // Version 1 has padding in their place.
  [[nodiscard]] bool has_flags() const { return image_.header.version > 1; }
  [[nodiscard]] Seconds timeout_of(std::uint32_t milliseconds) const {
    return image_.header.version >= 4 ? milliseconds / 1000.0 : 0;
  }

  [[nodiscard]] std::string text_at(std::uint32_t offset) const {
    if (offset >= image_.text.size()) return {};
    const auto rest = std::string_view{image_.text}.substr(offset, max_frame_text);
    return std::string{rest.substr(0, rest.find('\0'))};
  }

  [[nodiscard]] std::string path_at(std::uint32_t offset) const {
    std::string file = text_at(offset);
    if (file.empty() || file.front() == '<' || file.front() == '/') return file;
    return (std::filesystem::path{recorded_.process.directory} / file).lexically_normal();
  }

  SiteId site_of(ring::Site site) {
    if (site == 0 || site >= image_.frames.size() || stack_bytes_ > max_stack_bytes_in_all)
      return 0;
    const auto [entry, is_new] = sites_.try_emplace(site, trace_.sites.size());
    if (!is_new) return entry->second;
    Stack& stack = trace_.sites.edit().emplace_back();
    while (site != 0 && stack.size() < max_stack_depth) {
      const ring::Frame& frame = image_.frames[site];
      const bool native = frame.function == 0;
      if (native && stack.empty()) recorded_.native_sites.push_back({entry->second, frame.line});
      stack.push_back({path_at(frame.file), native ? 0 : static_cast<int>(frame.line),
                       text_at(frame.function), native});
      site = frame.parent < site ? frame.parent : 0;
    }
    for (const Frame& frame : stack) {
      stack_bytes_ += sizeof frame + frame.file.size() + frame.function.size();
    }
    return entry->second;
  }

  std::vector<Rank> members_of(const ring::Group& group, int size) {
    std::vector<Rank> members;
    if (group.run_count == 0 || (members_made_ += size) > max_members_in_all) return members;
    for (const ring::RankRun& run : std::span{group.runs}.first(
             std::min<std::size_t>(group.run_count, std::size(group.runs)))) {
      for (std::int64_t index = 0; index < run.count && std::ssize(members) <= size; ++index) {
        members.push_back(static_cast<Rank>(run.first + index * run.stride));
      }
    }
    if (std::ssize(members) != size || (size > 0 && std::ranges::min(members) < 0)) members.clear();
    return members;
  }

  [[nodiscard]] Rare<Venue> venue_of(const ring::Group& group) const {
    const std::size_t slot = &group - image_.groups.data();
    if (slot >= image_.venues.size() || image_.venues[slot].group_serial != group.serial) return {};
    const ring::Venue& venue = image_.venues[slot];
    return Venue{text_of(venue.host), venue.port, venue.prefix};
  }

  void add_communicators() {
    trace_.lacks_groups = (image_.header.flags & (ring::groups_full | ring::unknown_group)) != 0 ||
                          image_.header.group_count > ring::group_capacity;
    trace_.lacks_nccl_calls =
        (image_.header.flags &
         (ring::graphs_full | ring::plugin_misses_graphs | ring::unknown_nccl_communicator)) != 0;
    trace_.network = image_.network;
    std::map<std::uint32_t, const ring::Group*> by_serial;
    for (const ring::Group& group : image_.groups) {
      if (group.serial != 0) by_serial.emplace(group.serial, &group);
    }
    for (const auto& [serial, group] : by_serial) {
      communicators_[serial] = static_cast<int>(trace_.communicators.size());
      const int size = group->size > 0 && group->size <= max_group_size ? group->size : 0;
      trace_.communicators.push_back(
          {.name = text_of(group->name),
           .backend = group->backend == ring::Backend::gloo ? "gloo" : "nccl",
           .ordinal = group->ordinal,
           .is_world = is_set(group->is_world),
           .size = size,
           .group_rank = group->group_rank < (size > 0 ? size : max_group_size)
                             ? std::max(group->group_rank, -1)
                             : -1,
           .members = members_of(*group, size),
           .state = state_of(group->state),
           .site = site_of(group->site),
           .created_at = seconds_of(group->created_at),
           .description = text_of(group->description),
           .venue = venue_of(*group),
           .timeout = timeout_of(group->timeout),
           .collective_count = group->collective_count});
    }
  }

  [[nodiscard]] int index_of(std::uint32_t serial) const {
    const auto found = communicators_.find(serial);
    return found == communicators_.end() ? -1 : found->second;
  }

  Communicator* communicator_of(std::uint32_t serial) {
    const int index = index_of(serial);
    return index < 0 ? nullptr : &trace_.communicators[index];
  }

  // Nothing for a word that was left by another call in the same slot.
  static ring::Launch launch_of(const ring::Call& call) {
    const auto launch = std::bit_cast<ring::Launch>(call.launch);
    const bool own = launch.lap == ring::lap_of(ring::number_of(call.stamp));
    return own && launch.lane < ring::lane_capacity ? launch : ring::Launch{};
  }

  Call call_of(const ring::Call& slot) {
    const bool transfer = ring::is_transfer(slot.op.kind);
    const unsigned flags = has_flags() ? slot.op.flags : 0;
    const bool is_shaped = (flags & ring::shaped) != 0;
    const std::int32_t tag_or_step = is_shaped ? 0 : slot.tag_or_step;
    Call call{.seq = slot.seq,
              .order = ring::number_of(slot.stamp),

              .op = {kind_of(slot.op.kind), DataType{slot.op.type}, Reduction{slot.op.reduction},
                     slot.op.count, slot.op.peer,
                     is_shaped ? static_cast<std::uint32_t>(slot.tag_or_step) : 0},
              .tag = transfer ? tag_or_step : 0,
              .site = site_of(slot.site),

              .model = slot.model,
              .step = transfer ? 0 : static_cast<std::uint32_t>(tag_or_step),
              .timed = (flags & ring::timed) != 0,
              .route = route_of(flags),
              .ragged = (flags & ring::ragged) != 0};
    if (ring::state_of(slot.stamp) == ring::State::finished) call.state = CallState::finished;
    if (ring::state_of(slot.stamp) == ring::State::failed) call.state = CallState::failed;

    const ring::Launch launch = launch_of(slot);
    if (launch.ticket == 0) return call;
    const auto ticket = static_cast<std::uint32_t>(launch.ticket - ticket_base_);
    const bool after_known = launch.after != 0 && launch.after < ticket;
    call.launch = {ticket, after_known ? static_cast<std::uint32_t>(ticket - launch.after) : 0,
                   static_cast<std::uint8_t>(launch.lane)};
    if (call.state == CallState::pending &&
        launch.ticket <= image_.header.finished_tickets[launch.lane]) {
      call.state = CallState::finished;
    }
    return call;
  }

  // Of the calls that were launched together, only the last is told when they finish.
  void share_launch_ends(const std::vector<std::uint32_t>& tickets) {
    for (std::size_t index = tickets.size(); index-- > 1;) {
      const CallStart& next = trace_.starts[index];
      CallStart& start = trace_.starts[index - 1];
      if (tickets[index] != 0 && tickets[index] == tickets[index - 1] && next.duration > 0)
        start.duration = next.time + next.duration - start.time;
    }
  }

  void add_calls() {
    std::uint64_t lowest = UINT64_MAX;
    for (const ring::Call& slot : image_.calls) {
      if (const std::uint64_t ticket = launch_of(slot).ticket) lowest = std::min(lowest, ticket);
    }
    ticket_base_ = lowest - 1;

    std::vector<std::uint32_t> tickets;  // In step with the starts.
    for (const ring::Call& slot : image_.calls) {
      if (slot.group >= image_.groups.size()) continue;
      const ring::Group& group = image_.groups[slot.group];
      Communicator* communicator = communicator_of(group.serial);
      if (communicator == nullptr || ring::number_of(slot.stamp) < group.first_call) continue;
      auto& calls =
          ring::is_transfer(slot.op.kind) ? communicator->transfers : communicator->collectives;
      calls.push_back(call_of(slot));
      const ring::Timing timing = timing_in(image_, calls.back().order);
      trace_.starts.push_back(
          {calls.back().order, seconds_of(slot.time), slot.tid, timing.duration, timing.waited});
      tickets.push_back(calls.back().launch.ticket);
    }
    share_launch_ends(tickets);
    std::ranges::sort(trace_.starts, {}, &CallStart::order);
    for (const ring::Group& group : image_.groups) {
      Communicator* communicator = communicator_of(group.serial);
      if (communicator == nullptr) continue;
      std::vector<Call>& calls = communicator->collectives.edit();
      // Two threads may take their slots in one order and their numbers in the other.
      if (!std::ranges::is_sorted(calls, {}, &Call::seq)) std::ranges::sort(calls, {}, &Call::seq);
      // A call that was begun and not yet written would look like one that was lost.
      if (!calls.empty()) communicator->collective_count = calls.back().seq;
      communicator->checkpoints = checkpoints_of(group, communicator->collective_count);
    }
  }

  void add_counts() {
    for (const ring::Count& count : image_.site_counts) {
      Communicator* communicator = communicator_of(count.group_serial);
      if (communicator == nullptr || count.count == 0) continue;
      communicator->site_counts.push_back(
          {site_of(count.site), kind_of(count.kind), count.count, count.first_seq, count.last_seq});
    }
    for (const ring::Count& count : image_.channels) {
      Communicator* communicator = communicator_of(count.group_serial);
      if (communicator == nullptr) continue;
      communicator->channels.push_back({kind_of(count.kind), count.peer, count.tag, count.count});
    }
  }

  MissedSteps missed_steps_of(const ring::MissedSteps& missed) {
    return missed.count == 0 ? MissedSteps{}
                             : MissedSteps{missed.count, missed.first_step, site_of(missed.site)};
  }

  void add_models() {
    for (const ring::Model& model : image_.models) {
      if (model.bucket_count == 0) continue;
      Model& made = trace_.models.emplace_back(
          Model{.communicator = index_of(model.group_serial),
                .ordinal = static_cast<std::uint16_t>(model.ordinal),
                .site = site_of(model.site),
                .steps = model.steps,
                .skipped_backward = missed_steps_of(model.skipped_backward),
                .unreduced = missed_steps_of(model.unreduced),
                .bucket_count = static_cast<int>(model.bucket_count)});
      if (made.unreduced.count == 0) continue;
      made.first_unreduced_bucket = static_cast<int>(model.reduced_buckets);
      made.unused_parameters = split_at(text_of(model.unused_parameters), '\n');
      std::ranges::sort(made.unused_parameters);
    }
  }

  std::optional<Incident> incident_of(const ring::Incident& incident) {
    if (incident.time == 0) return std::nullopt;
    return Incident{text_of(incident.function), incident.code, text_of(incident.message),
                    site_of(incident.site), seconds_of(incident.time)};
  }

  void add_process_events() {
    const ring::Header& header = image_.header;
    if (const ring::Store& store = header.store; store.time != 0) {
      trace_.store = Store{
          text_of(store.host), store.port,       is_set(store.is_server), is_set(store.connected),
          store.rank,          store.world_size, site_of(store.site),     seconds_of(store.time)};
    }
    for (const ring::Fork& fork : image_.forks) {
      if (fork.child_pid == 0) continue;
      Fork& made = trace_.forks.emplace_back(Fork{fork.child_pid, site_of(fork.site)});
      if ((fork.live & ring::gloo_live) != 0) made.live.emplace_back("Gloo");
      if ((fork.live & ring::nccl_live) != 0) made.live.emplace_back("NCCL");
      if ((fork.live & ring::cuda_live) != 0) made.live.emplace_back("CUDA");
    }
    trace_.silent_backward =
        missed_steps_of({header.silent_backward.count, 0, header.silent_backward.site});
    trace_.inherited_use = incident_of(header.inherited_use);
    trace_.device_error = incident_of(header.device_error);
    if (header.cuda_device >= 0) trace_.cuda_device = header.cuda_device;
    trace_.nccl_calls = header.nccl_calls;
  }

  [[nodiscard]] int maker_of(const Call& call) const {
    return std::ranges::lower_bound(trace_.starts, call.order, {}, &CallStart::order)->thread;
  }

  [[nodiscard]] bool awaits(const ring::Thread& thread, int communicator, const Call& call) const {
    const ring::Wait& wait = thread.wait;
    const bool in_group = communicator == index_of(wait.group_serial);
    switch (wait.kind) {
      case ring::WaitKind::call:
        return call.order == wait.call;
      case ring::WaitKind::gradients:
        return call.order >= wait.call && (in_group || call.model != 0);
      case ring::WaitKind::batch:
        return call.order >= wait.call && maker_of(call) == thread.tid;
      case ring::WaitKind::close:
        return in_group;
      case ring::WaitKind::device:
        return call.launch.ticket != 0 &&
               std::ranges::count(wait.tickets, call.launch.ticket + ticket_base_) > 0;
      default:
        return false;
    }
  }

  std::optional<Wait> wait_of(const ring::Thread& thread) {
    constexpr std::array kinds{WaitKind::calls,    WaitKind::calls,         WaitKind::device,
                               WaitKind::backward, WaitKind::store_connect, WaitKind::store_key,
                               WaitKind::create,   WaitKind::close,         WaitKind::calls};
    const ring::Wait& shown = thread.wait;
    const auto kind = static_cast<std::size_t>(shown.kind) - 1;
    if (kind >= kinds.size()) return std::nullopt;
    Wait wait{.kind = kinds[kind],
              .communicator = index_of(shown.group_serial),
              .timed = is_set(shown.timed),
              .site = site_of(shown.site),
              .since = seconds_of(shown.since),
              .entering = has_flags() && is_set(shown.entering),
              .timeout = timeout_of(shown.timeout)};
    const bool has_address = wait.kind == WaitKind::store_connect && image_.header.version >= 4;
    if (wait.kind == WaitKind::device || wait.kind == WaitKind::store_key || has_address) {
      wait.detail = text_of(thread.detail);
    }
    for (int index = 0; index < std::ssize(trace_.communicators); ++index) {
      const Communicator& communicator = trace_.communicators[index];
      for (const auto* calls : {&communicator.collectives, &communicator.transfers}) {
        for (const Call& call : *calls) {
          if (call.state == CallState::pending && awaits(thread, index, call)) {
            wait.calls.push_back(call.order);
          }
        }
      }
    }
    return wait;
  }

  const RingImage& image_;
  RecordedProcess& recorded_;
  Trace& trace_;
  std::unordered_map<ring::Site, SiteId> sites_;
  std::map<std::uint32_t, int> communicators_;  // By serial.
  std::uint64_t ticket_base_ = 0;
  std::size_t stack_bytes_ = 0;
  std::int64_t members_made_ = 0;
};

}  // namespace

void read_trace(const RingImage& image, RecordedProcess& recorded) {
  Translator{image, recorded}.run();
}

}  // namespace ddpdiag
