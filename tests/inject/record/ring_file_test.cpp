#include <linux/capability.h>
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <sys/syscall.h>

#include "inject/shared/environment.h"
#include "tests/inject/test_ring.h"

using namespace ddpdiag;
using testing::Child;
using testing::WorkFolder;

namespace {

// Whether a process that `hinder` prepared gets a ring. It must live on, with its errno.
bool gets_ring(
    const std::string& folder, void (*hinder)() = [] {}) {
  Child child{[&] {
    setenv(ring_folder_variable, folder.c_str(), 1);
    hinder();
    inject::prepare_recording();
    errno = EDOM;
    const bool started = inject::start_recorder() != nullptr;
    _exit(errno != EDOM ? 2 : int{started});
  }};
  const int status = child.reap();
  REQUIRE(WIFEXITED(status));
  REQUIRE(WEXITSTATUS(status) < 2);
  return WEXITSTATUS(status) == 1;
}

std::string only_gap(const WorkFolder& folder) {
  std::vector<std::string> gaps;
  CHECK(read_rings(folder.path(), gaps).empty());
  REQUIRE(gaps.size() == 1);
  return gaps.front();
}

void forbid_files() {
  const rlimit none{};
  setrlimit(RLIMIT_FSIZE, &none);
}

// Mounting a small file system would take privileges.
void fill_disk() {
  sock_filter rules[] = {BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(seccomp_data, nr)),
                         BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, SYS_fallocate, 0, 1),
                         BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ERRNO | ENOSPC),
                         BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW)};
  const sock_fprog program{std::size(rules), rules};
  prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0);
  prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &program);
}

// So that a folder's mode binds root too.
void drop_capabilities() {
  __user_cap_header_struct header{_LINUX_CAPABILITY_VERSION_3, 0};
  __user_cap_data_struct none[2] = {};
  syscall(SYS_capset, &header, none);
}

}  // namespace

TEST_CASE_FIXTURE(WorkFolder, "a process whose ring cannot be made runs on") {
  SUBCASE("nothing is wrong") { CHECK(gets_ring(path(), drop_capabilities)); }
  SUBCASE("the folder is missing") { CHECK(!gets_ring(*this / "missing")); }
  SUBCASE("the folder is read-only") {
    chmod(path().c_str(), 0500);
    CHECK(!gets_ring(path(), drop_capabilities));
  }
  SUBCASE("others may write to the folder") {
    chmod(path().c_str(), 0777);
    CHECK(!gets_ring(path()));
  }
  SUBCASE("the disk is full") {
    CHECK(!gets_ring(path(), fill_disk));
    CHECK(only_gap(*this).ends_with("No space left on device."));
  }
  SUBCASE("files are limited in size") {
    CHECK(!gets_ring(path(), forbid_files));
    CHECK(only_gap(*this).ends_with("File too large."));
  }
}

TEST_CASE_FIXTURE(testing::TestRing, "a signal is noted in its target's ring, if limits allow") {
  const auto signal_parent = [](void (*hinder)()) {
    return Child{[&] {
             hinder();
             inject::note_in_ring_of(getppid(), &ring::Header::signalled, SIGTERM);
           }}
        .reap();
  };
  CHECK(signal_parent(forbid_files) == 0);
  CHECK(!process().sent_signal);
  CHECK(signal_parent([] {}) == 0);
  CHECK(process().sent_signal.value_or(SentSignal{}).signal == SIGTERM);
}
