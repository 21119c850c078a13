// A recorder of a test's own, with a real ring file that the tool's reader reads back.
#pragma once

#include <doctest/doctest.h>
#include <sys/mman.h>

#include <memory>

#include "inject/record/batch.h"
#include "inject/record/recorder.h"
#include "inject/record/ring_file.h"
#include "tests/support/child.h"
#include "tool/collect/ring/ring_reader.h"

namespace ddpdiag::testing {

class TestRing {
 public:
  TestRing() {
    inject::set_ring_folder(folder.path().c_str());
    recorder.file = inject::create_ring_file();
    REQUIRE(recorder.file != nullptr);
    recorder.header() = {.magic = ring::magic,
                         .version = ring::version,
                         .pid = getpid(),
                         .frame_count = 1,
                         .text_size = 1};
  }
  TestRing(const TestRing&) = delete;
  ~TestRing() {
    inject::forget_thread_state();
    inject::batch::forget();
    munmap(recorder.file, sizeof(ring::File));
  }

  ring::Group& open(std::string_view name, ring::Backend backend = ring::Backend::gloo) {
    ring::Group* group = inject::open_group(
        recorder, {.name = name, .backend = backend, .size = 4, .group_rank = 1});
    REQUIRE(group != nullptr);
    return *group;
  }

  inject::CallNumber all_reduce(ring::Group& group, std::int64_t count = 1) {
    return inject::begin_call(recorder, group, {{.count = count, .kind = ring::Kind::all_reduce}});
  }

  [[nodiscard]] Process process() const {
    std::vector<std::string> gaps;
    std::vector<RecordedProcess> processes = read_rings(folder.path(), gaps, DamageCheck::always);
    REQUIRE(gaps == std::vector<std::string>{});
    REQUIRE(processes.size() == 1);
    return std::move(processes.front().process);
  }

  [[nodiscard]] Communicator communicator(std::size_t index = 0) const {
    return process().trace.communicators.at(index);
  }

  WorkFolder folder;
  std::unique_ptr<inject::Recorder> tables = std::make_unique<inject::Recorder>();
  inject::Recorder& recorder = *tables;
};

}  // namespace ddpdiag::testing
