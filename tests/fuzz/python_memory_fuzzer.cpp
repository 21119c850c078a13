// Damages the memory of an interpreter, and reads it.
#include "tests/support/fake_python.h"

extern "C" int LLVMFuzzerTestOneInput(const std::uint8_t* data, std::size_t size) {
  static const ddpdiag::testing::FakePython intact;
  ddpdiag::testing::FakePython python = intact;
  python.corrupt({data, size});
  python.read_state(50'000);
  return 0;
}
