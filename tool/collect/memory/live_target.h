// A living process, through /proc and process_vm_readv. It is never stopped.
#pragma once

#include <optional>

#include "tool/collect/memory/target.h"

namespace ddpdiag {

// Its mappings are read when they are first needed, and not again: make one for each look.
class LiveTarget final : public Target {
 public:
  explicit LiveTarget(int pid, int parent_pid = 0) : pid_{pid}, memory_{pid}, parent_{parent_pid} {}

  [[nodiscard]] int pid() const override { return pid_; }
  [[nodiscard]] bool is_live() const override { return true; }
  int denial() override;
  bool read(Address address, std::span<char> bytes) override;
  std::size_t read_some(Address address, std::span<char> bytes) override;
  const std::vector<Mapping>& mappings() override;
  std::string executable() override;
  FoundFile file_of(const Mapping& mapping) override;
  std::optional<std::string> absolute_path(std::string_view relative) override;
  std::optional<RestingThread> at_rest(int tid) override;
  int inner_id(int tid) override;
  Address robust_list(int tid) override;
  [[nodiscard]] Seconds now() const override;
  [[nodiscard]] Seconds from_unix_time(Seconds time) const override;
  MemorySource* parent() override { return &parent_; }

 private:
  int pid_;
  ProcessMemory memory_;
  ProcessMemory parent_;
  std::optional<std::vector<Mapping>> mappings_;
  int denial_of_mappings_ = 0;
  std::optional<bool> has_our_ids_;
};

// The errno with which read_some() is refused for all of the process, or 0.
int refusal_of_copies(int pid);

}  // namespace ddpdiag
