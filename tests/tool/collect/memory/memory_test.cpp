#include <doctest/doctest.h>

#include <cerrno>

#include "tests/support/fake_memory.h"
#include "tool/collect/memory/access.h"
#include "tool/collect/memory/symbol_finder.h"

namespace ddpdiag {
namespace {

TEST_CASE("target memory is read across pages, and anew only after a refresh") {
  testing::FakeMemory fake;
  const Address address = fake.allocate(8192) + 4092;
  fake.store(address, 0x1122334455667788);
  const TargetMemory memory{fake};
  CHECK(memory.load(address) == 0x1122334455667788);
  fake.store(address, 1);
  CHECK(memory.load(address) == 0x1122334455667788);
  memory.refresh();
  CHECK(memory.load(address) == 1);
  CHECK_THROWS_AS((void)memory.load(address + 3 * 4096), BadMemory);
}

TEST_CASE("a walk that never ends runs out of budget") {
  testing::FakeMemory fake;
  const Address node = fake.allocate(8);
  fake.store(node, node);
  const TargetMemory memory{fake, 1000};
  const auto walk = [&] {
    for (Address next = node; next != 0;) next = memory.load(next);
  };
  CHECK_THROWS_AS(walk(), BadMemory);
}

TEST_CASE("loaded binaries are the files with executable mappings") {
  const auto binaries =
      loaded_binaries(parse_maps("1000-2000 r--p 00000000 fe:01 7    /my env/libpython3.11.so\n"
                                 "2000-5000 r-xp 00001000 fe:01 7    /my env/libpython3.11.so\n"
                                 "5000-6000 r-xp 00004000 fe:01 7    /my env/libpython3.11.so\n"
                                 "6000-7000 r--p 00000000 fe:01 8    /data/a r-x b\n"
                                 "7000-8000 r-xp 00000000 00:00 0    [vdso]\n"));
  REQUIRE(binaries.size() == 1);
  CHECK(binaries[0].path == "/my env/libpython3.11.so");
  CHECK(binaries[0].start == 0x2000);
  CHECK(binaries[0].file_offset == 0x1000);
}

TEST_CASE("a denial names its cause and a remedy that would work") {
  CHECK(explain_denial(4242, EPERM, {.yama_scope = 1}) ==
        "cannot read process 4242: ptrace is limited to child processes here "
        "(kernel.yama.ptrace_scope = 1). Use sudo, or start the job with ddpdiag run.");
  CHECK(explain_denial(4242, ESRCH, {}) == "cannot read process 4242: it has exited.");
  const auto says = [](const AccessFacts& facts, const char* words) {
    return explain_denial(4242, EACCES, facts).find(words) != std::string::npos;
  };
  CHECK(says({.yama_scope = 1, .same_user = false, .owner = "ana"}, "belongs to user ana"));
  CHECK(says({.yama_scope = 1, .is_root = true}, "--cap-add=SYS_PTRACE"));
  CHECK_FALSE(says({.yama_scope = 3}, "sudo"));
  CHECK(says({.dumpable = false}, "not dumpable"));
  CHECK(says({.may_trace_all = true}, "seccomp"));
}

}  // namespace
}  // namespace ddpdiag
