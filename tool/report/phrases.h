// Plain words about a diagnosis that several formats share. Nothing here is escaped.
#pragma once

#include <string>
#include <vector>

#include "analyzers/model/diagnosis.h"

namespace ddpdiag {

// The job that the report is about, then the others.
std::vector<const JobDiagnosis*> all_jobs(const Diagnosis& diagnosis);

bool went_wrong(const JobDiagnosis& job);

// "4 ranks, nccl, torch 2.10.0".
std::string job_makeup(const JobDiagnosis& job);

// ", no progress for 3 s" if it hangs, and that time is known.
std::string idle_clause(const JobDiagnosis& job);

// "4 ranks, nccl, torch 2.10.0, no progress for 3 s".
std::string job_facts(const JobDiagnosis& job);

// The steps of a deadlock's proof, and last its assumptions. Empty without a proof.
std::vector<std::string> proof_lines(const JobDiagnosis& job);

// What a verdict means for a job that has no finding.
std::string_view verdict_sentence(Verdict verdict);

// "train.py:61".
std::string short_place(const Location& location);
// "rank 1", or the process that the rank waits for.
std::string owner_of(const Location& location);

// "ranks 2-3 (stage 1)".
std::string ranks_text(const Row& row);
// "in temporal.1 (SyncBatchNorm), train.py:40", or what is known of that.
std::string place_text(const Row& row);

// The finding in full, a line at a time.
std::vector<std::string> finding_lines(const Finding& finding);

// "all_reduce 2,359,808 x float32", "all_gather [4, 6] x int64".
std::string operation_text(const Operation& operation, int group_size = 0);

// The innermost of the user's frames at a call's site, as "train.py:61"; empty if there is none.
std::string call_place(const Trace& trace, const Call& call);

}  // namespace ddpdiag
