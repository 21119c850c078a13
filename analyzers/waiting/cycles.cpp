#include "analyzers/waiting/cycles.h"

#include <algorithm>
#include <map>

namespace ddpdiag {
namespace {

struct Vertex {
  RankSet awaited;
  int index = -1;
  int lowest = 0;
  bool on_stack = false;
};

}  // namespace

// Tarjan's algorithm, without recursion since a chain may be as long as the world. It finishes a
// component only after all that it waits for, so the first with a cycle is the one wanted.
RankSet closed_cycle(const std::vector<Need>& needs) {
  std::map<Rank, Vertex> vertices;
  for (const Need& need : needs) {
    if (need.kind == WaitKind::calls || need.kind == WaitKind::create) {
      vertices[need.member->rank].awaited.insert(need.awaited);
    }
  }
  struct Visit {
    Rank rank;
    Vertex* vertex;
    long next = 0;
  };
  int count = 0;
  std::vector<Rank> stack;
  std::vector<Visit> path;
  const auto enter = [&](Rank rank, Vertex& vertex) {
    vertex.index = vertex.lowest = count++;
    vertex.on_stack = true;
    stack.push_back(rank);
    path.push_back({rank, &vertex});
  };
  for (auto& [start, first] : vertices) {
    if (first.index < 0) enter(start, first);
    while (!path.empty()) {
      Visit& visit = path.back();
      Vertex& vertex = *visit.vertex;
      if (visit.next < std::ssize(vertex.awaited)) {
        const auto target = vertices.find(*(vertex.awaited.begin() + visit.next++));
        if (target == vertices.end()) continue;
        if (target->second.on_stack) vertex.lowest = std::min(vertex.lowest, target->second.index);
        if (target->second.index < 0) enter(target->first, target->second);
        continue;
      }
      const Rank rank = visit.rank;
      path.pop_back();
      if (!path.empty())
        path.back().vertex->lowest = std::min(path.back().vertex->lowest, vertex.lowest);
      if (vertex.lowest != vertex.index) continue;
      if (stack.back() != rank) return RankSet{{std::ranges::find(stack, rank), stack.end()}};
      vertex.on_stack = false;
      stack.pop_back();
    }
  }
  return {};
}

}  // namespace ddpdiag
