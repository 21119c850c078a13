// An optimised library with debug information. A test knows the line numbers of its two calls.
#include <cstdint>

extern "C" [[gnu::noinline]] std::uint64_t return_address() {
  return reinterpret_cast<std::uint64_t>(__builtin_return_address(0));
}

[[gnu::always_inline]] inline std::uint64_t reduce_loss() {
  const volatile std::uint64_t address = return_address();
  return address;
}

extern "C" std::uint64_t train() {
  const volatile std::uint64_t address = reduce_loss();
  return address;
}
