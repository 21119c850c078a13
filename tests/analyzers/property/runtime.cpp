#include "tests/analyzers/property/runtime.h"

#include <algorithm>
#include <numeric>

namespace ddpdiag::testing {
namespace {

constexpr std::size_t gpu_queue_length = 6;

bool is_transfer(const Operation& op) { return op.kind == OpKind::send || op.kind == OpKind::recv; }

// Groups that divide the world between them, as one dimension of a mesh does.
std::vector<int> add_partition(Program& program, Random& random) {
  std::vector<Rank> ranks = program.groups.front();
  for (int index = static_cast<int>(ranks.size()) - 1; index > 0; --index)
    std::swap(ranks[index], ranks[pick(random, 0, index)]);
  std::vector<int> made;
  const int size = pick(random, 2, std::min(8, static_cast<int>(ranks.size())));
  for (auto first = ranks.begin(); ranks.end() - first >= size; first += size) {
    made.push_back(static_cast<int>(program.groups.size()));
    std::ranges::sort(program.groups.emplace_back(first, first + size));
  }
  return made;
}

}  // namespace

Program random_program(Random& random, int world_size) {
  Program program{{std::vector<Rank>(world_size)},
                  std::vector<std::vector<Instruction>>(world_size)};
  std::iota(program.groups.front().begin(), program.groups.front().end(), 0);
  std::vector<std::vector<int>> partitions{{0}};
  for (int count = pick(random, 0, 3); count > 0; --count)
    partitions.push_back(add_partition(program, random));

  constexpr OpKind kinds[] = {OpKind::all_reduce, OpKind::all_gather, OpKind::broadcast,
                              OpKind::reduce_scatter, OpKind::send};
  std::vector<std::pair<int, OpKind>> body(pick(random, 2, 6));
  for (auto& [partition, kind] : body) {
    partition = pick(random, 0, static_cast<int>(partitions.size()) - 1);
    kind = kinds[pick(random, 0, 4)];
  }
  for (int repeat = pick(random, 2, 4); repeat > 0; --repeat) {
    for (int line = 0; line < std::ssize(body); ++line) {
      for (const int group : partitions[body[line].first]) {
        const std::vector<Rank>& members = program.groups[group];
        Instruction instruction{
            group,
            {body[line].second, DataType::float32, Reduction::unknown, 100 + line},
            20 + line};
        for (int index = 0; index < std::ssize(members); ++index) {
          if (is_transfer(instruction.op)) {
            instruction.op.kind = index % 2 == 0 ? OpKind::send : OpKind::recv;
            instruction.op.peer = index ^ 1;
          }
          if (instruction.op.peer < std::ssize(members))
            program.by_rank[members[index]].push_back(instruction);
        }
      }
    }
  }
  // As real programs do, it ends with all ranks together.
  for (auto& instructions : program.by_rank) instructions.push_back({0, {OpKind::barrier}, 90});
  return program;
}

Runtime::Runtime(Program program, bool on_gpu, Random& random)
    : program_{std::move(program)},
      on_gpu_{on_gpu},
      random_{random},
      ranks_(program_.by_rank.size()) {}

const Instruction* Runtime::head_of(Rank rank) const {
  const RankState& state = ranks_[rank];
  return state.finished < state.issued ? &program_.by_rank[rank][state.finished] : nullptr;
}

bool Runtime::is_blocked(Rank rank) const {
  const RankState& state = ranks_[rank];
  const std::size_t queued = state.issued - state.finished;
  return queued >= (on_gpu_ && state.issued < program_.by_rank[rank].size() ? gpu_queue_length : 1);
}

bool Runtime::can_issue(Rank rank) const {
  return !is_blocked(rank) &&
         ranks_[rank].issued < std::min(ranks_[rank].limit, program_.by_rank[rank].size());
}

bool Runtime::finish_head(Rank rank) {
  const Instruction* own = head_of(rank);
  if (own == nullptr) return false;
  const std::vector<Rank>& members = program_.groups[own->group];
  const std::vector<Rank> pair{rank, is_transfer(own->op) ? members[own->op.peer] : rank};
  const std::vector<Rank>& takers = is_transfer(own->op) ? pair : members;
  const bool all_there = std::ranges::all_of(takers, [&](Rank other) {
    const Instruction* theirs = head_of(other);
    if (theirs == nullptr || theirs->group != own->group) return false;
    if (!is_transfer(own->op) || other == rank) return theirs->op == own->op;
    return is_transfer(theirs->op) && theirs->op.kind != own->op.kind &&
           members[theirs->op.peer] == rank && theirs->op.count == own->op.count;
  });
  for (const Rank taker : all_there ? takers : std::vector<Rank>{}) {
    RankState& state = ranks_[taker];
    ++state.finished;
    if (!on_gpu_ || pick(random_, 0, 2) == 0) state.observed = state.finished;
  }
  return all_there;
}

bool Runtime::step() {
  bool can_move = false;
  for (Rank rank = 0; rank < std::ssize(ranks_); ++rank) {
    can_move |= finish_head(rank) || can_issue(rank);
    if (can_issue(rank) && pick(random_, 0, 3) > 0) ++ranks_[rank].issued;
  }
  return can_move;
}

bool Runtime::has_finished() const {
  for (std::size_t rank = 0; rank < ranks_.size(); ++rank) {
    if (ranks_[rank].finished < program_.by_rank[rank].size()) return false;
  }
  return true;
}

void Runtime::record(JobBuilder& job, Rank rank, bool linger) const {
  const RankState& state = ranks_[rank];
  Ranks self = job.ranks({rank});
  for (const Instruction& instruction : std::span{program_.by_rank[rank]}.first(state.issued)) {
    self.in_group(std::to_string(instruction.group))
        .call(instruction.op, call_site(instruction.line));
  }
  if (on_gpu_) self.queued(static_cast<int>(state.issued - state.observed));
  if (is_blocked(rank) && on_gpu_) self.waiting_for_stream(95);
  if (is_blocked(rank) && !on_gpu_) self.waiting();
  if (!linger && state.finished == program_.by_rank[rank].size()) self.exited(0);
}

JobBuilder Runtime::snapshot(bool linger) const {
  JobBuilder job{static_cast<int>(ranks_.size()), on_gpu_ ? "nccl" : "gloo"};
  for (std::size_t group = 1; group < program_.groups.size(); ++group) {
    job.ranks(RankSet{program_.groups[group]})
        .in_group(std::to_string(group), program_.groups[group]);
  }
  for (Rank rank = 0; rank < std::ssize(ranks_); ++rank) record(job, rank, linger);
  return job;
}

}  // namespace ddpdiag::testing
