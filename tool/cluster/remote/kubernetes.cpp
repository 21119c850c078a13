#include "tool/cluster/remote/kubernetes.h"

#include <fmt/core.h>

#include <algorithm>
#include <nlohmann/json.hpp>

#include "analyzers/model/words.h"
#include "tool/cluster/remote/host_list.h"
#include "tool/system/file.h"
#include "tool/text/quoting.h"

namespace ddpdiag {
namespace {

using PodJson = nlohmann::json;

// Null if it is not there.
const PodJson& part_of(const PodJson& json, const char* pointer) {
  static const PodJson none;
  const PodJson::json_pointer place{pointer};
  return json.contains(place) ? json[place] : none;
}

std::string text_of(const PodJson& json, const char* pointer) {
  const PodJson& part = part_of(json, pointer);
  return part.is_string() ? part.get<std::string>() : "";
}

struct PodContainer {
  std::string name;
  bool has_gpus = false;
  bool is_sidecar = false;
  bool runs = false;
  bool has_succeeded = false;
  std::string trouble;  // "OOMKilled", "CrashLoopBackOff".
  std::string ended_at;
};

PodContainer container_of(const PodJson& spec, const PodJson& pod) {
  PodContainer container{.name = text_of(spec, "/name")};
  for (const auto& limit : part_of(spec, "/resources/limits").items())
    container.has_gpus |= holds_any(limit.key(), {"gpu", "/mig-"}) && limit.value() != "0";
  for (const PodJson& status : part_of(pod, "/status/containerStatuses")) {
    if (text_of(status, "/name") != container.name) continue;
    container.runs = !part_of(status, "/state/running").is_null();
    container.has_succeeded = part_of(status, "/state/terminated/exitCode") == 0;
    container.trouble =
        text_of(status, "/state/terminated/reason") + text_of(status, "/state/waiting/reason");
    container.ended_at = text_of(status, "/state/terminated/finishedAt");
  }
  return container;
}

// Where a container stands out as the trainer, the others are sidecars.
std::vector<PodContainer> containers_of(const PodJson& pod) {
  std::vector<PodContainer> containers;
  for (const PodJson& spec : part_of(pod, "/spec/containers"))
    containers.push_back(container_of(spec, pod));
  const std::string default_name =
      text_of(pod, "/metadata/annotations/kubectl.kubernetes.io~1default-container");
  const auto score = [&](const PodContainer& one) {
    const bool is_kubeflows = one.name == "pytorch" || one.name == "node";
    return one.has_gpus ? 3 : is_kubeflows ? 2 : one.name == default_name ? 1 : 0;
  };
  int best = 0;
  for (const PodContainer& one : containers) best = std::max(best, score(one));
  for (PodContainer& one : containers) one.is_sidecar = score(one) < best;
  return containers;
}

struct Pod {
  explicit Pod(const PodJson& json)
      : name{text_of(json, "/metadata/name")},
        phase{text_of(json, "/status/phase")},
        reason{text_of(json, "/status/reason")},
        created_at{text_of(json, "/metadata/creationTimestamp")},
        containers{containers_of(json)} {
    if (parse_host_list(name) != Hosts{name}) throw Error{"kubectl listed a pod without a name."};
    for (const PodJson& condition : part_of(json, "/status/conditions")) {
      if (text_of(condition, "/type") == "PodScheduled") reason += text_of(condition, "/reason");
    }
  }

  // A sidecar keeps the pod running after its work is done.
  [[nodiscard]] bool has_succeeded() const {
    const auto is_done = [](const PodContainer& one) {
      return one.is_sidecar || one.has_succeeded;
    };
    return phase == "Succeeded" || (phase == "Running" && std::ranges::all_of(containers, is_done));
  }

  // Null if all that matter are running, or have ended well.
  [[nodiscard]] const PodContainer* troubled() const {
    const auto found = std::ranges::find_if(containers, [](const PodContainer& one) {
      return !one.is_sidecar && !one.runs && !one.has_succeeded;
    });
    return found == containers.end() ? nullptr : &*found;
  }

  // " (OOMKilled)", or nothing.
  [[nodiscard]] std::string why() const {
    const std::string words = reason.empty() && troubled() ? troubled()->trouble : reason;
    return words.empty() ? "" : " (" + words + ")";
  }

  std::string name;
  std::string phase;
  std::string reason;  // "Evicted", "Unschedulable".
  std::string created_at;
  std::vector<PodContainer> containers;
};

RemoteHost host_of(const Pod& pod, const std::string& kubectl_exec) {
  RemoteHost host{pod.name};
  for (const PodContainer& one : pod.containers) {
    if (!one.runs) continue;
    host.routes.push_back(
        {.via = fmt::format("{} --container={} {{host}} --", kubectl_exec, shell_word(one.name)),
         .container = pod.containers.size() > 1 ? one.name : "",
         .is_sidecar = one.is_sidecar});
  }
  if (const PodContainer* troubled = pod.troubled()) {
    host.obstacle = pod.phase == "Pending"
                        ? "the pod is pending"
                        : fmt::format("its container {} is not running", troubled->name);
    host.obstacle += pod.why();
  }
  return host;
}

// Pods that failed before all of the present ones were made are left over from earlier attempts.
std::vector<std::string> notes_on_failed(const std::vector<Pod>& pods, const std::string& since) {
  std::vector<std::string> failed;
  for (const Pod& pod : pods) {
    if (pod.phase != "Failed") continue;
    const std::string ended_at = pod.troubled() ? pod.troubled()->ended_at : "";
    if (ended_at.empty() || ended_at >= since) failed.push_back(pod.name + pod.why());
  }
  if (failed.empty()) return {};
  return {fmt::format("Pods that have failed were not asked: {}.", listed(failed))};
}

std::vector<Pod> parse_pods(const std::string& answer) {
  const PodJson list = PodJson::parse(answer, nullptr, false);
  if (!part_of(list, "/items").is_array()) throw Error{"kubectl did not print a list of pods."};
  std::vector<Pod> pods;
  for (const PodJson& item : list["items"]) pods.emplace_back(item);
  return pods;
}

}  // namespace

RemoteHosts find_pods(const std::string& selector, const std::string& k8s_namespace,
                      Seconds patience) {
  Words list{"kubectl", "get", "pods", "--selector=" + selector, "--output=json"};
  std::string kubectl_exec = "kubectl exec";
  if (!k8s_namespace.empty()) {
    list.push_back("--namespace=" + k8s_namespace);
    kubectl_exec += " --namespace=" + shell_word(k8s_namespace);
  }
  const std::vector<Pod> pods = parse_pods(ask_scheduler(list, patience, "the pods"));
  if (pods.empty()) throw Error{fmt::format("no pod matches {}.", selector)};

  RemoteHosts found{.are_pods = true};
  std::string oldest;
  for (const Pod& pod : pods) {
    if (pod.phase == "Failed" || pod.has_succeeded()) continue;
    oldest = found.hosts.empty() ? pod.created_at : std::min(oldest, pod.created_at);
    found.hosts.push_back(host_of(pod, kubectl_exec));
  }
  if (found.hosts.empty()) {
    throw Error{fmt::format(
        "every pod that matches {} has finished. Try: kubectl logs {} | ddpdiag report -", selector,
        pods.back().name)};
  }
  found.notes = notes_on_failed(pods, oldest);
  return found;
}

}  // namespace ddpdiag
