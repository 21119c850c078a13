#include "tool/doctor/hook_checks.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>

#include "analyzers/model/words.h"
#include "tool/collect/memory/elf_symbols.h"

namespace ddpdiag {
namespace {

struct Capability {
  const char* subject;
  const char* records;
  std::vector<std::string> prefixes;    // Of its hooks' names.
  std::vector<std::string> essentials;  // Those without which it records nothing useful.
  bool optional = true;                 // A build of PyTorch may lack it altogether.
};

std::vector<Capability> capabilities() {
  const std::string gloo = "c10d::ProcessGroupGloo::";
  const std::string nccl = "c10d::ProcessGroupNCCL::";
  const std::string nccl2 = "c10d::nccl2::ProcessGroupNCCL::";
  const std::string reducer = "c10d::Reducer::";
  return {
      {"store",
       "the rendezvous, group names and blocking waits",
       {"c10d::TCPStore::", "c10d::FileStore::", "c10d::PrefixStore::", "c10d::Work::"},
       {"c10d::TCPStore::TCPStore", "c10d::PrefixStore::PrefixStore", "c10d::Work::wait"},
       false},
      {"DDP",
       "models, steps and buckets",
       {reducer, "c10d::verify_params", "torch::autograd::"},
       {reducer + "prepare_for_backward", reducer + "finalize_backward",
        "torch::autograd::Engine::execute"},
       false},
      {"gloo",
       "the calls of Gloo groups",
       {gloo},
       {gloo + "ProcessGroupGloo", gloo + "allreduce", gloo + "AsyncWork::finishWorkGloo"}},
      {"nccl",
       "the calls of ProcessGroupNCCL",
       {nccl},
       {nccl + "ProcessGroupNCCL", nccl + "allreduce"}},
      {"nccl2",
       "the calls of the newer ProcessGroupNCCL",
       {nccl2},
       {nccl2 + "ProcessGroupNCCL", nccl2 + "allreduce"}},
      {"NCCL API",
       "communicators and what is launched on them",
       {"nccl"},
       {"ncclCommInitRank", "ncclAllReduce", "ncclGroupEnd"}},
      {"CUDA API",
       "the GPU's progress and errors",
       {"cuda", "__cuda"},
       {"cudaEventRecord", "cudaEventQuery", "cudaStreamSynchronize"}},
  };
}

// Without parameters, so that overloads and alternatives share a name.
SymbolNames readable(const SymbolNames& symbols) {
  SymbolNames names;
  for (const std::string& symbol : symbols) names.insert(readable_name(symbol.c_str()));
  return names;
}

Check judge(const Capability& capability, const SymbolNames& hooked, const SymbolNames& defined,
            const SymbolNames& bound) {
  const auto belongs = [&](const std::string& name) {
    return std::any_of(capability.prefixes.begin(), capability.prefixes.end(),
                       [&](const std::string& prefix) { return name.starts_with(prefix); });
  };
  SymbolNames missed;  // Defined, but with parameters that the shim does not know.
  for (const std::string& name : hooked) {
    if (belongs(name) && defined.contains(name) && !bound.contains(name)) missed.insert(name);
  }
  const auto count = std::count_if(bound.begin(), bound.end(), belongs);
  if (count == 0 && missed.empty() && capability.optional) {
    return {Check::Outcome::note, capability.subject,
            "this PyTorch does not have it, or links it statically"};
  }
  bool works = true;
  for (const std::string& name : capability.essentials) {
    if (bound.contains(name)) continue;
    works = false;
    missed.insert(name);
  }
  std::string text = fmt::format("{} {} ({} bound)", works ? "records" : "cannot record",
                                 capability.records, counted(count, "hook"));
  if (missed.empty()) return {Check::Outcome::ok, capability.subject, text};
  return {works ? Check::Outcome::note : Check::Outcome::failed, capability.subject,
          fmt::format("{}; not bound: {}", text, fmt::join(missed, ", "))};
}

}  // namespace

SymbolNames exported_functions(const std::string& path) {
  SymbolNames names;
  if (const ElfHandle elf = open_elf(path)) {
    for (const ElfFunction& function : functions_of(elf.get(), SymbolTable::exported)) {
      names.emplace(function.name);
    }
  }
  return names;
}

std::vector<Check> check_hooks(const SymbolNames& hooks, const SymbolNames& defined) {
  SymbolNames common;
  std::set_intersection(hooks.begin(), hooks.end(), defined.begin(), defined.end(),
                        std::inserter(common, common.end()));
  const SymbolNames hooked_names = readable(hooks);
  const SymbolNames defined_names = readable(defined);
  const SymbolNames bound_names = readable(common);
  std::vector<Check> checks;
  for (const Capability& capability : capabilities()) {
    checks.push_back(judge(capability, hooked_names, defined_names, bound_names));
  }
  return checks;
}

}  // namespace ddpdiag
