// What a saved log adds to a job's facts and to its notes.
#pragma once

#include <span>

#include "analyzers/blame/fact.h"
#include "analyzers/blame/job_facts.h"

namespace ddpdiag {

struct LoggedJob {
  std::span<const Statement> statements;
  const JobFacts& facts;
  const Job& job = facts.job;  // It has no members if no rank is known.
  bool has_failed = false;     // A rank or its launcher is known to have ended badly.
};

// Nothing unless the job comes from a log. `unplaced` are the statements of a job without ranks.
std::optional<LoggedJob> log_of(const JobFacts& facts, std::span<const Statement> unplaced);

// Adds the facts that the log states, and gives the others the strength that a log can bear.
void add_logged_facts(std::vector<Fact>& found, const LoggedJob& log);

// Timeouts and stacks mostly follow from the root. They may also be all that a second fault left.
void add_lesser_facts(Fact& root, const LoggedJob& log);

// Adds the log's notes. Where there is no `root`, it also gives the verdict that the run's end
// calls for, and then returns true: nothing is left to add.
bool settle_by_log(JobDiagnosis& diagnosis, const LoggedJob& log, const Fact* root);

}  // namespace ddpdiag
