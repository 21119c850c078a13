// Edits in which one side made a call that the other lacks.
#pragma once

#include "analyzers/edit/account.h"
#include "analyzers/edit/omission.h"

namespace ddpdiag {

// Nothing if the lacker has no part in the call, or the evidence is too weak for where they are.
std::optional<Account> read_omission(const Omission& omission);

// The two ends of a transfer are different lines, so the lacker is compared with its own past.
std::optional<Account> read_lost_transfer(const Move& maker, const Move& lacker);

// The counts outlive the calls. They show the line that one side has used more often.
std::optional<Account> read_surplus(Routines& routines, const Departure& departure);

}  // namespace ddpdiag
