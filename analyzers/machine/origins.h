// Is it the program or the machine, and which machine?
//
// A finding first says which parts of a machine could have brought it on: none, if the ranks' calls
// differ. Only an abnormal reading of such a part, tied to a rank that matters, accuses the
// machine.
#pragma once

#include "analyzers/blame/fact.h"
#include "analyzers/blame/job_facts.h"

namespace ddpdiag {

// The stretch of `snapshots` that holds those of saved files such as a dmesg, and may hold others.
// A log can have thousands of jobs, so it is found once for all of them.
std::span<const Snapshot> machine_files_in(std::span<const Snapshot> snapshots);

// Gives each finding its origin and bad hosts, with the readings that bear on it. `statements` are
// those of the job's log, and `snapshots` hold the machine files.
void add_origins(std::span<Fact> told, const JobFacts& facts, std::span<const Statement> statements,
                 std::span<const Snapshot> snapshots);

// Adds to each slowdown the readings that may explain it.
void explain_slowdowns(JobDiagnosis& job, std::span<const Snapshot> snapshots);

// What files such as a saved dmesg show where the job itself gave no finding, or there is no job.
void add_machine_files(JobDiagnosis& job, std::span<const Snapshot> snapshots);

// The decision, in one line.
std::string origin_sentence(const Finding& finding);

}  // namespace ddpdiag
