// Prints what the rings in a folder hold, as a bundle's JSON, with no analysis.
#include <cstdio>

#include "tool/bundle/snapshot_json.h"
#include "tool/collect/ring/ring_reader.h"

int main(int count, char** arguments) {
  if (count != 2) return 2;
  ddpdiag::Snapshot snapshot;
  for (auto& recorded :
       ddpdiag::read_rings(arguments[1], snapshot.gaps, ddpdiag::DamageCheck::always)) {
    snapshot.processes.push_back(std::move(recorded.process));
  }
  std::puts(ddpdiag::snapshot_to_json(snapshot).c_str());
}
