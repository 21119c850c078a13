#include "analyzers/progress/cycles.h"

#include <algorithm>
#include <unordered_map>

namespace ddpdiag {
namespace {

// A waiting rank, or a set of ranks that are awaited together. Sets keep the graph small when half
// of a large job waits for the other half.
struct Vertex {
  Rank rank = -1;
  std::vector<std::size_t> edges;
  int index = -1;
  int lowest = 0;
  bool on_stack = false;
};

bool is_for_ranks(const WaitEdge& edge) {
  return edge.kind == WaitKind::calls || edge.kind == WaitKind::create;
}

// The ranks come first, in order.
std::vector<Vertex> graph_of(const std::vector<WaitEdge>& edges) {
  std::vector<Vertex> vertices;
  std::unordered_map<Rank, std::size_t> of_rank;
  for (const WaitEdge& edge : edges) {
    if (is_for_ranks(edge) && of_rank.try_emplace(edge.member->rank, vertices.size()).second) {
      vertices.push_back({edge.member->rank});
    }
  }
  std::unordered_map<const void*, std::size_t> of_set;
  for (const WaitEdge& edge : edges) {
    if (!is_for_ranks(edge)) continue;
    const auto [set, is_new] = of_set.try_emplace(edge.awaited.identity(), vertices.size());
    vertices[of_rank[edge.member->rank]].edges.push_back(set->second);
    if (!is_new) continue;
    std::vector<std::size_t>& awaited = vertices.emplace_back().edges;
    for (const Rank rank : edge.awaited) {
      if (const auto found = of_rank.find(rank); found != of_rank.end())
        awaited.push_back(found->second);
    }
  }
  return vertices;
}

// Takes the component that begins at `root` off the stack, and returns its ranks.
std::vector<Rank> pop_component(std::vector<Vertex*>& stack, const Vertex& root) {
  std::vector<Rank> ranks;
  while (root.on_stack) {
    Vertex& vertex = *stack.back();
    stack.pop_back();
    vertex.on_stack = false;
    if (vertex.rank >= 0) ranks.push_back(vertex.rank);
  }
  return ranks;
}

}  // namespace

// Tarjan's algorithm, without recursion since a chain may be as long as the world. It finishes a
// component only after all that it waits for, so the first with a cycle is the one wanted.
RankSet closed_cycle(const std::vector<WaitEdge>& edges) {
  std::vector<Vertex> vertices = graph_of(edges);
  struct Visit {
    Vertex* vertex;
    std::size_t next = 0;
  };
  int count = 0;
  std::vector<Vertex*> stack;
  std::vector<Visit> path;
  const auto enter = [&](Vertex& vertex) {
    vertex.index = vertex.lowest = count++;
    vertex.on_stack = true;
    stack.push_back(&vertex);
    path.push_back({&vertex});
  };
  for (Vertex& start : vertices) {
    if (start.index < 0) enter(start);
    while (!path.empty()) {
      Vertex& vertex = *path.back().vertex;
      if (path.back().next < vertex.edges.size()) {
        Vertex& target = vertices[vertex.edges[path.back().next++]];
        if (target.on_stack) vertex.lowest = std::min(vertex.lowest, target.index);
        if (target.index < 0) enter(target);
        continue;
      }
      path.pop_back();
      if (!path.empty())
        path.back().vertex->lowest = std::min(path.back().vertex->lowest, vertex.lowest);
      if (vertex.lowest != vertex.index) continue;
      std::vector<Rank> ranks = pop_component(stack, vertex);
      if (ranks.size() > 1) return RankSet{std::move(ranks)};
    }
  }
  return {};
}

}  // namespace ddpdiag
