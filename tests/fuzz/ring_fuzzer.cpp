// Damages a ring file, and reads it.
#include "tests/support/fake_ring.h"

extern "C" int LLVMFuzzerTestOneInput(const std::uint8_t* data, std::size_t size) {
  static const ddpdiag::testing::FakeRing ring;
  ring.corrupt({data, size});
  std::vector<std::string> gaps;
  ring.read(gaps);
  return 0;
}
