// Who made a statement, in words and in a finding's fields.
#pragma once

#include <span>
#include <string>
#include <vector>

#include "analyzers/model/diagnosis.h"

namespace ddpdiag {

using Statements = std::vector<const Statement*>;

Statements statements_of(std::span<const Statement> all, StatementKind kind);

// Its text, cut after a word if it is longer.
std::string quoted(const Statement& statement, std::size_t limit = 500);

RankSet ranks_of(const Statements& statements);

// "ranks 2-3", "process 4242 on node1", or "a process".
std::string who_made(const Statements& statements);

// Each once, in their order.
std::vector<std::string> hosts_of(const Statements& statements);

// Nothing without a rank, which a location needs.
std::optional<Location> location_of(const Statement& statement);
void add_locations(Finding& finding, const Statement& statement);

// " at train.py:61", or nothing.
std::string at_place(const Statement& statement);

}  // namespace ddpdiag
