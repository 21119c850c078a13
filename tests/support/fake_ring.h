// A small ring file, built by hand with a record of every kind, for tests to damage.
#pragma once

#include <fcntl.h>

#include <memory>
#include <span>

#include "inject/shared/ring_format.h"
#include "tests/support/child.h"
#include "tool/collect/ring/ring_damage.h"
#include "tool/collect/ring/ring_reader.h"
#include "tool/system/file.h"

namespace ddpdiag::testing {

class FakeRing {
 public:
  FakeRing() {
    ring::File& ring = *intact_;
    ring.header = {.magic = ring::magic, .version = ring::version, .pid = 7};
    ring.header.store.time = ring.header.device_error.time = 1;
    ring.header.call_count = ring.header.frame_count = ring.header.text_size = 3;
    ring.header.group_count = 1;
    ring.text[1] = 'f';
    ring.frames[1] = {0, 1, 1, 10};
    ring.frames[2] = {1, 1, 0, 20};
    ring.groups[0] = {1,          ring::GroupState::ready, ring::Backend::nccl, false, 1, "0", "",
                      {{0, 2, 4}}};
    ring.groups[0].size = 4;
    for (std::uint64_t number = 1; number <= 3; ++number) {
      ring.calls[number] = {make_stamp(number, ring::State::pending), number, 1, number, {}, 2};
    }
    ring.threads[0] = {7, 0, true, {.kind = ring::WaitKind::device, .tickets = {2}}};
    ring.forks[0] = {8, 1, ring::cuda_live};
    ring.models[0] = {.group_serial = 1, .unreduced = {1, 1, 2}, .bucket_count = 2};
    ring.site_counts[0] = ring.channels[0] = {.key = 1, .group_serial = 1, .site = 2, .count = 3};
    ring.timings[1] = {1, 1};
    ring.pace.latest = ring.pace.first = {.time = 1, .waited = 1};
    ring.splits.count = 1;
    ring.splits.word_count = 8;
    ring.splits.entries[0] = {2, 0, 4};
    write_at(0, bytes().data(), bytes().size());
  }

  [[nodiscard]] std::string path() const { return folder_ / "7.ring"; }

  void write_at(std::size_t offset, const void* data, std::size_t size) const {
    if (pwrite(file_.get(), data, size, off_t(offset)) < 0)
      throw errno_error("cannot write a ring");
  }

  // Undoes earlier damage. Then each four bytes choose a table, a place near its start and a value.
  void corrupt(std::span<const std::uint8_t> edits) const {
    using ring::File;
    constexpr std::size_t reach = 1024;
    constexpr std::size_t tables[] = {
        offsetof(File, header),         offsetof(File, threads),     offsetof(File, forks),
        offsetof(File, models),         offsetof(File, site_counts), offsetof(File, channels),
        offsetof(File, groups),         offsetof(File, text),        offsetof(File, frames),
        offsetof(File, calls),          offsetof(File, environment), offsetof(File, header) + 512,
        offsetof(File, timings),        offsetof(File, pace),        offsetof(File, splits),
        offsetof(File, pace.site_waits)};
    for (const std::size_t table : tables) write_at(table, &bytes()[table], reach);
    for (; edits.size() >= 4; edits = edits.subspan(4)) {
      const std::size_t place = (edits[1] + 256U * edits[2]) % reach;
      write_at(tables[edits[0] % std::size(tables)] + place, &edits[3], 1);
    }
  }

  std::vector<RecordedProcess> read(std::vector<std::string>& gaps) const {
    // No shim would write this ring, so the check would keep it from the reader.
    std::ignore = find_lasting_damage(file_.get());
    return read_rings(folder_.path(), gaps, DamageCheck::never);
  }

 private:
  [[nodiscard]] std::span<const std::byte> bytes() const {
    return std::as_bytes(std::span{intact_.get(), 1});
  }

  std::unique_ptr<ring::File> intact_ = std::make_unique<ring::File>();
  WorkFolder folder_;
  Descriptor file_{open(path().c_str(), O_RDWR | O_CREAT | O_CLOEXEC, 0600)};
};

}  // namespace ddpdiag::testing
