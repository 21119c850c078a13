// The memory of a Flight Recorder, built by hand.
#pragma once

#include "tests/support/fake_memory.h"
#include "tool/collect/recorder/recorder_buffer.h"
#include "tool/collect/recorder/recorder_layout.h"

namespace ddpdiag::testing {

class FakeRecorder : public FakeMemory {
 public:
  const Address address = allocate(320);

  // It knows the default group, of two ranks, and has made `calls` calls.
  FakeRecorder(std::size_t capacity, int calls)
      : capacity_{capacity}, entries_{allocate(capacity * entry_size)} {
    store<bool>(address + recorder_field::enabled, true);
    store(address + recorder_field::max_entries, capacity);
    const Address node = allocate(128);
    store_string(node + 32, "default_pg");
    store_string(node + 64, "0");
    const Address ranks = allocate(16);
    store(ranks + 8, 1);
    store_vector(node + 96, ranks, 16);
    store(address + recorder_field::group_ranks + 16, node);
    store(address + recorder_field::group_ranks + 40, 1);
    while (calls-- > 0) record();
  }

  // Call number N, from 1, reduces 2 x N floats, from instruction N of one frame.
  void record() {
    const Address at = entry(count_ % capacity_);
    store(at + entry_field::id, count_++);
    store_string(at + entry_field::group_name, "0");
    store_string(at + entry_field::group_description, "default_pg");
    store_string(at + entry_field::profiling_name, "gloo:sparse_all_reduce");
    store(at + entry_field::collective_seq_id, count_);
    store(at + entry_field::time_created, count_ * 1'000'000'000);
    store_small_vector(at + entry_field::input_dims, {2});
    store_small_vector(at + entry_field::sizes, {2, count_});
    store_vector(at + entry_field::input_dtypes, copy_of("\6"), 1);
    const Address traceback = allocate(48);
    store_vector(traceback + 8, traceback + 32, 16);
    store(traceback + 40, count_);
    store(at + entry_field::traceback, traceback);
    store_vector(address + recorder_field::entries, entries_,
                 std::min(count_, capacity_) * entry_size);
    store(address + recorder_field::next, count_ % capacity_);
    store(address + recorder_field::id, count_);
  }

  [[nodiscard]] Address entry(std::size_t index) const { return entries_ + index * entry_size; }

  std::optional<RecorderBuffer> read_buffer() {
    return read_recorder_buffer(TargetMemory{*this, 1'000'000}, address);
  }

 private:
  void store_vector(Address at, Address first, std::size_t size) {
    store(at, first);
    store(at + 8, first + size);
    store(at + 16, first + size);
  }

  void store_small_vector(Address at, std::initializer_list<std::size_t> values) {
    store(at, at + 16);
    store(at + 8, Address{4} << 32 | values.size());
    for (const std::size_t value : values) store((at += 8) + 8, value);
  }

  void store_string(Address at, std::string_view text) {
    store(at, copy_of(text));
    store(at + 8, text.size());
    store(at + 16, text.size());
  }

  std::size_t capacity_;
  Address entries_;
  std::size_t count_ = 0;
};

}  // namespace ddpdiag::testing
