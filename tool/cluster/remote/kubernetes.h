// The pods that a selector matches, each reached by `kubectl exec` in every container that runs.
#pragma once

#include <string>

#include "tool/cluster/remote/remote_hosts.h"

namespace ddpdiag {

// Pods that have finished are left out. An empty namespace is kubectl's own. Throws Error.
RemoteHosts find_pods(const std::string& selector, const std::string& k8s_namespace,
                      Seconds patience);

}  // namespace ddpdiag
