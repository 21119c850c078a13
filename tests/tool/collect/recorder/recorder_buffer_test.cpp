#include "tool/collect/recorder/recorder_buffer.h"

#include <doctest/doctest.h>

#include "tests/support/fake_recorder.h"

namespace ddpdiag {
namespace {

using testing::FakeRecorder;
using Numbers = std::vector<std::uint64_t>;

// Also checks that each entry's fields belong together.
Numbers numbers_in(FakeRecorder& recorder) {
  const std::optional<RecorderBuffer> buffer = recorder.read_buffer();
  REQUIRE(buffer.has_value());
  Numbers numbers;
  for (const BufferEntry& found : buffer.value_or(RecorderBuffer{}).entries) {
    const auto number = static_cast<std::int64_t>(found.entry.collective_seq_id);
    CHECK(found.entry.input_counts == std::vector{2 * number});
    CHECK(found.entry.type == DataType::float32);
    CHECK(found.frames.at(0).instruction == number);
    numbers.push_back(number);
  }
  return numbers;
}

TEST_CASE("a recorder's entries and groups are read") {
  FakeRecorder recorder{8, 0};
  CHECK(numbers_in(recorder).empty());
  recorder.record();
  recorder.record();
  CHECK(numbers_in(recorder) == Numbers{1, 2});
  const RecorderGroup group = recorder.read_buffer().value_or(RecorderBuffer{}).groups.at(0);
  CHECK(group.is_world);
  CHECK(group.members == std::vector<Rank>{0, 1});
}

TEST_CASE("a full buffer is read in order, without the entry that is overwritten next") {
  FakeRecorder recorder{4, 10};
  CHECK(numbers_in(recorder) == Numbers{8, 9, 10});
}

TEST_CASE("entries that a running process overwrites meanwhile are left out") {
  FakeRecorder recorder{200, 450};
  recorder.meanwhile = [&] { recorder.record(); };
  const Numbers numbers = numbers_in(recorder);
  REQUIRE(numbers.size() > 100);
  CHECK(numbers.size() < 199);
  CHECK(numbers.back() - numbers.front() + 1 == numbers.size());
}

TEST_CASE("memory that does not fit the layout is refused as a whole") {
  FakeRecorder recorder{8, 3};
  const Address entry = recorder.entry(0);
  SUBCASE("another entry size") {
    recorder.store(recorder.address + recorder_field::entries + 8, entry + 3 * 504);
  }
  SUBCASE("ids out of step") { recorder.store(entry + entry_field::id, 7); }
  SUBCASE("no string") { recorder.store(entry + entry_field::profiling_name + 8, 3); }
  SUBCASE("no flag") { recorder.store(entry + entry_field::retired, 2); }
  SUBCASE("more dimensions than sizes") { recorder.store(entry + entry_field::input_dims + 16, 3); }
  CHECK_FALSE(recorder.read_buffer().has_value());
}

}  // namespace
}  // namespace ddpdiag
