// A graph of things that can happen once all, or any one, of some other things have.
#pragma once

#include <cstdint>
#include <vector>

namespace ddpdiag {

class Dependencies {
 public:
  using Node = std::uint32_t;

  // Happens when all that it needs has, so at once if it needs nothing.
  Node all_of() { return add(false); }
  // Happens when one thing that it needs has, so never if it needs nothing.
  Node any_of() { return add(true); }

  void need(Node node, Node needed) {
    edges_.push_back({node, nodes_[needed].last_edge});
    nodes_[needed].last_edge = static_cast<std::uint32_t>(edges_.size() - 1);
    if (!nodes_[node].any) ++nodes_[node].unmet;
  }

  // Lets `node` happen, and all that follows from it. Every need must have been added.
  void grant(Node node) {
    for (std::vector<Node> queue{node}; !queue.empty();) {
      State& state = nodes_[queue.back()];
      queue.pop_back();
      if (state.happens) continue;
      state.happens = true;
      for (std::uint32_t edge = state.last_edge; edge != none; edge = edges_[edge].earlier) {
        const Node dependent = edges_[edge].dependent;
        if (nodes_[dependent].any || --nodes_[dependent].unmet == 0) queue.push_back(dependent);
      }
    }
  }

  // Grants everything that needs nothing.
  void start() {
    for (Node node = 0; node < nodes_.size(); ++node) {
      if (!nodes_[node].any && nodes_[node].unmet == 0) grant(node);
    }
  }

  [[nodiscard]] bool happens(Node node) const { return nodes_[node].happens; }

 private:
  static constexpr std::uint32_t none = UINT32_MAX;

  // A node's edges are chained through one array, since a large job has millions of nodes.
  struct Edge {
    Node dependent = 0;
    std::uint32_t earlier = none;
  };

  struct State {
    bool any = false;
    bool happens = false;
    std::uint32_t unmet = 0;
    std::uint32_t last_edge = none;
  };

  Node add(bool any) {
    nodes_.push_back({any});
    return static_cast<Node>(nodes_.size() - 1);
  }

  std::vector<State> nodes_;
  std::vector<Edge> edges_;
};

}  // namespace ddpdiag
