// As much of PyTorch's C++ ABI as the hooks need, so that the shim builds without PyTorch and
// loads beside any release. The names make the compiler mangle hooks as PyTorch's own functions.
// Option structs show only leading fields, which have not moved from 2.4 on; each is range-checked.
#pragma once

#include <cstdint>
#include <string_view>
#include <vector>

#pragma GCC visibility push(default)

namespace at {
struct Tensor {
  void* implementation;
};
}  // namespace at

namespace c10 {
struct Device {
  std::int8_t type;
  std::int8_t index;
};
}  // namespace c10

namespace c10d {

struct ReduceOp {
  const void* vtable;
  std::uint64_t reference_counts;
  std::uint8_t operation;
  const void* supplement;
};

// Timeouts are in milliseconds, and negative unless the caller gave one.
struct AllreduceOptions {
  ReduceOp reduction;
  std::int64_t timeout;
};
struct AllreduceCoalescedOptions : AllreduceOptions {};
struct ReduceScatterOptions {
  ReduceOp reduction;
  std::int64_t timeout;
};
struct ReduceOptions {
  ReduceOp reduction;
  std::int64_t root;
  std::int64_t root_tensor;
  std::int64_t timeout;
};
struct BroadcastOptions {
  std::int64_t root;
  std::int64_t root_tensor;
  std::int64_t timeout;
};
struct GatherOptions {
  std::int64_t root;
  std::int64_t timeout;
};
struct ScatterOptions {
  std::int64_t root;
  std::int64_t timeout;
};
struct AllgatherOptions {
  std::int64_t timeout;
};
struct AllToAllOptions {
  std::int64_t timeout;
};
struct BarrierOptions {
  const void* device_ids[3];
  std::int64_t timeout;
};

}  // namespace c10d

#pragma GCC visibility pop

namespace ddpdiag::inject {

// A class object that a hook passes on without owning it. The user-provided members make it return
// through a hidden pointer, as the real one does.
template <typename Contents>
struct Returned : Contents {
  Returned(const Returned& other) noexcept : Contents{other} {}
  ~Returned() {}  // NOLINT(modernize-use-equals-default)
};

struct WorkHandle {
  void* work;
};
using WorkPointer = Returned<WorkHandle>;  // intrusive_ptr<Work>

template <typename Item>
struct VectorFields {
  const Item* first;
  const Item* last;
  const Item* capacity;
};
template <typename Item>
using ReturnedVector = Returned<VectorFields<Item>>;

// c10d::Backend::Options, from which each backend's options derive.
struct BackendOptions {
  const void* vtable;
  std::uint64_t reference_counts;
  std::int64_t timeout;
};

struct TcpStoreOptions {
  std::uint16_t port;
  std::uint8_t is_server;
};

// libstdc++ has two std::strings, and PyTorch's wheels up to 2.6 use the old one.
struct NewString {
  const char* data;
  std::size_t size;
  char local[16];

  [[nodiscard]] std::string_view view() const { return {data, size}; }
};

struct OldString {
  const char* data;

  [[nodiscard]] std::string_view view() const { return data; }
};

#define DDPDIAG_NEW_STRING "NSt7__cxx1112basic_stringIcSt11char_traitsIcESaIcEEE"

}  // namespace ddpdiag::inject
