// What must not matter to the blame: the causes' order, names, ranks' numbers and the job's size.
#include <fmt/core.h>

#include <algorithm>
#include <numeric>

#include "analyzers/blame/ranking.h"
#include "analyzers/causes/causes.h"
#include "tests/analyzers/property/runtime.h"

using namespace ddpdiag;
using namespace ddpdiag::testing;

namespace {

struct Setting {
  int size = 4;
  Rank odd = 1;
  std::string counter = "epoch";
  std::string function = "train";
  std::string condition = "rank == 1";
};

struct Cast {
  JobBuilder& job;
  Ranks all;
  Ranks odd;
  Ranks others;
  std::vector<Rank> everyone;
  std::string counter;

  void set_counter(Ranks& ranks, int value) const {
    ranks.with([&](Process& process) {
      process.threads.front().python.edit().back().locals[counter] = std::to_string(value);
    });
  }
};

struct Fault {
  Cause cause;
  void (*play)(Cast&);
};

const Fault faults[] = {
    {Cause::collective_mismatch,
     [](Cast& cast) {
       cast.odd.all_reduce(9, 64).waiting();
       cast.others.all_reduce(8, 64).waiting();
     }},
    {Cause::uneven_steps,
     [](Cast& cast) {
       cast.odd.train_steps(3).barrier(68).waiting();
       cast.others.train_steps(4).waiting();
     }},
    {Cause::uneven_steps,
     [](Cast& cast) {
       cast.odd.train_steps(4).waiting();
       cast.others.train_steps(3).barrier(68).waiting();
     }},
    {Cause::skipped_collective,
     [](Cast& cast) {
       cast.odd.train_steps(3).all_reduce(1, 63).waiting();
       cast.others.train_steps(4).waiting();
     }},
    // Only the outer loop's variable tells these two apart.
    {Cause::uneven_steps,
     [](Cast& cast) {
       cast.set_counter(cast.odd.train_steps(3).all_reduce(1, 66).waiting(), 0);
       cast.set_counter(cast.others.train_steps(4).waiting(), 0);
     }},
    {Cause::skipped_collective,
     [](Cast& cast) {
       cast.set_counter(cast.odd.train_steps(3).all_reduce(1, 66).waiting(), 0);
       cast.set_counter(cast.others.train_steps(4).waiting(), 1);
     }},
    // The others have gone on to a second group, and a third.
    {Cause::skipped_collective,
     [](Cast& cast) {
       cast.all.in_group("1", cast.everyone).train_steps(2);
       cast.odd.in_group("0").all_reduce(1, 63).waiting();
       cast.others.in_group("1").train_steps(1).waiting();
     }},
    {Cause::rank_blocked,
     [](Cast& cast) {
       cast.odd.sleeping(60);
       cast.others.train_steps(1).waiting();
     }},
    {Cause::rank_exited,
     [](Cast& cast) {
       cast.odd.raised("ValueError: bad", 60);
       cast.others.train_steps(1).lost_connection();
     }},
    {Cause::rank_killed,
     [](Cast& cast) {
       cast.odd.killed(9);
       cast.others.train_steps(1).waiting();
     }},
};

JobBuilder job_with(const Fault& fault, const Setting& setting) {
  JobBuilder job{setting.size};
  job.source(57, {fmt::format("def {}():", setting.function),
                  fmt::format("  for {} in range(10):", setting.counter),
                  "    for x in loader:", "      loss = model(x)",
                  "      loss.backward()",  // 61
                  fmt::format("      if {}:", setting.condition),
                  "        dist.all_reduce(loss)",  // 63
                  "      dist.all_reduce(count)",   // 64
                  fmt::format("    if {}:", setting.condition),
                  "      dist.all_reduce(total)",  // 66
                  "  save()", "  dist.barrier()"});
  std::vector<Rank> everyone(setting.size);
  std::iota(everyone.begin(), everyone.end(), 0);
  RankSet others;
  for (const Rank rank : everyone) {
    if (rank != setting.odd) others.insert(rank);
  }
  Cast cast{job, job.all(), job.ranks({setting.odd}), job.ranks(others), everyone, setting.counter};
  fault.play(cast);
  const auto rename = [&](Stack& stack) {
    for (Frame& frame : stack.edit()) {
      if (frame.file == script) frame.function = setting.function;
    }
  };
  job.all().with([&](Process& process) {
    std::ranges::for_each(process.trace.sites.edit(), rename);
    rename(process.threads.front().python);
  });
  return job;
}

void check_every_fault(const Setting& setting) {
  for (const Fault& fault : faults) {
    CAPTURE(&fault - faults);
    const Finding finding = job_with(fault, setting).root_cause();
    REQUIRE(finding.cause == fault.cause);
    REQUIRE(finding.culprits == RankSet{setting.odd});
  }
}

std::string random_name(Random& random) {
  std::string name = "v";
  for (int left = pick(random, 0, 8); left > 0; --left)
    name += static_cast<char>(pick(random, 'a', 'z'));
  return name;
}

void shuffle(auto& items, Random& random) {
  for (int last = static_cast<int>(items.size()) - 1; last > 0; --last)
    std::swap(items[last], items[pick(random, 0, last)]);
}

// One rank makes a call more, or one fewer.
JobBuilder random_hang(const Program& correct, const std::vector<Rank>& new_number, Rank faulty,
                       std::size_t position, bool is_extra) {
  Program program = correct;
  auto& instructions = program.by_rank[faulty];
  const auto place = instructions.begin() + static_cast<long>(position);
  if (is_extra) {
    instructions.insert(place, {place->group, all_reduce_of(7), 15});
  } else {
    instructions.erase(place);
  }
  Program renumbered = program;
  for (auto& group : std::span{renumbered.groups}.subspan(1)) {
    for (Rank& member : group) member = new_number[member];
  }
  for (std::size_t rank = 0; rank < new_number.size(); ++rank) {
    for (Instruction& one : renumbered.by_rank[new_number[rank]] = program.by_rank[rank]) {
      if (one.group == 0 && is_transfer(one.op.kind)) one.op.peer = new_number[one.op.peer];
    }
  }
  Random schedule{0};
  Runtime runtime{renumbered, false, schedule};
  while (runtime.step()) {
  }
  return runtime.snapshot(false);
}

}  // namespace

TEST_CASE("property: the order of the causes changes no finding") {
  Random random{1};
  for (const Fault& fault : faults) {
    const JobBuilder built = job_with(fault, {});
    const std::vector<Job> jobs = find_jobs(built.build());
    const JobFacts facts{jobs.front(), build_wait_graph(jobs.front())};
    std::vector<Fact> found = facts_of_causes(facts);
    const std::vector<Fact> expected = rank_facts(found, facts);
    const auto summary = [](const Fact& fact) { return fact.finding.summary; };
    for (int round = 0; round < 30; ++round) {
      shuffle(found, random);
      REQUIRE(std::ranges::equal(rank_facts(found, facts), expected, {}, summary, summary));
    }
  }
}

TEST_CASE("property: names change no cause and no culprit") {
  check_every_fault({});
  for (int seed = 0; seed < 20; ++seed) {
    CAPTURE(seed);
    Random random(seed);
    check_every_fault({.counter = random_name(random),
                       .function = random_name(random),
                       .condition = random_name(random)});
  }
}

TEST_CASE("property: the job's size changes no cause and no culprit") {
  Random random{1};
  for (const int size : {4, 5, 64, 65, 1025, 4096}) {
    CAPTURE(size);
    check_every_fault({.size = size, .odd = pick(random, size / 2, size - 1)});
  }
}

TEST_CASE("property: the culprits follow a permutation of the ranks") {
  for (Rank odd = 0; odd < 4; ++odd) check_every_fault({.odd = odd});
  for (int seed = 0; seed < 300; ++seed) {
    CAPTURE(seed);
    Random random(seed);
    std::vector<Rank> numbers(pick(random, 3, 12));
    std::iota(numbers.begin(), numbers.end(), 0);
    const Program program = random_program(random, static_cast<int>(numbers.size()));
    const Rank faulty = pick(random, 0, static_cast<int>(numbers.size()) - 1);
    const int position = pick(random, 0, static_cast<int>(program.by_rank[faulty].size()) - 1);
    const auto blame = [&] {
      return random_hang(program, numbers, faulty, position, seed % 2 == 0).root_cause();
    };
    const Finding before = blame();
    shuffle(numbers, random);
    const Finding after = blame();

    RankSet expected;
    for (const Rank rank : before.culprits) expected.insert(numbers[rank]);
    CAPTURE(before.summary);
    CAPTURE(after.summary);
    CHECK(after.cause == before.cause);
    CHECK(after.culprits == expected);
  }
}
