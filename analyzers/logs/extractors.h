// The facts that a saved log states, one function for each kind of statement.
#pragma once

#include "analyzers/libraries/messages.h"
#include "analyzers/logs/logged_job.h"

namespace ddpdiag {

// Of the errors that explain most, the first.
std::optional<Fact> fact_of_errors(const LoggedJob& log);
// TORCH_DISTRIBUTED_DEBUG=DETAIL prints two ranks' calls in each of its errors.
std::optional<Fact> fact_of_fingerprints(const LoggedJob& log);
// A rank that never makes a call prints no timeout for it.
std::optional<Fact> fact_of_timeouts(const LoggedJob& log);
// A communicator that some ranks began to make, and none completed.
std::optional<Fact> fact_of_unfinished_init(const LoggedJob& log);
// The processes whose stack differs from most.
std::optional<Fact> fact_of_stacks(const LoggedJob& log);

// Something outside ended the job, and the log shows no trouble before that.
std::optional<Fact> fact_of_outside_end(const LoggedJob& log);

// Most processes are inside a call, and a few are elsewhere.
bool stacks_show_wait(const LoggedJob& log);
// "ranks 0-1 timed out in all_reduce #31"
std::optional<std::string> timeouts_in_words(const LoggedJob& log);
// A sentence to end a fix with, or nothing if no rank's log seems to be missing.
std::string ask_for_logs(const LoggedJob& log);

// An exception that no table knows is the program's own fault.
MessageKind kind_of(const Statement& statement);

// For stacks that give no fact: where the processes are.
std::optional<std::string> note_on_stacks(const LoggedJob& log);

// A fact of ranks that wait, or are waited for at `point`.
Fact logged_wait(Finding finding, Strength strength, Point point);

}  // namespace ddpdiag
