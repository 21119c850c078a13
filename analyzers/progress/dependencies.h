// A graph of things that can happen once all, or any one, of some other things have.
#pragma once

#include <cstddef>
#include <vector>

namespace ddpdiag {

class Dependencies {
 public:
  using Node = std::size_t;

  // Happens when all that it needs has, so at once if it needs nothing.
  Node all_of() { return add(false); }
  // Happens when one thing that it needs has, so never if it needs nothing.
  Node any_of() { return add(true); }

  void need(Node node, Node needed) {
    nodes_[needed].dependents.push_back(node);
    if (!nodes_[node].any) ++nodes_[node].unmet;
  }

  // Lets `node` happen, and all that follows from it. Every need must have been added.
  void grant(Node node) {
    for (std::vector<Node> queue{node}; !queue.empty();) {
      State& state = nodes_[queue.back()];
      queue.pop_back();
      if (state.happens) continue;
      state.happens = true;
      for (const Node dependent : state.dependents) {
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
  struct State {
    bool any = false;
    bool happens = false;
    std::size_t unmet = 0;
    std::vector<Node> dependents;
  };

  Node add(bool any) {
    nodes_.push_back({any});
    return nodes_.size() - 1;
  }

  std::vector<State> nodes_;
};

}  // namespace ddpdiag
