#include "tool/doctor/hook_checks.h"

#include <doctest/doctest.h>

#include <algorithm>

using namespace ddpdiag;

namespace {

constexpr const char* constructor = "_ZN4c10d16ProcessGroupNCCLC1Ei";
constexpr const char* other_constructor = "_ZN4c10d16ProcessGroupNCCLC1El";
constexpr const char* all_reduce = "_ZN4c10d16ProcessGroupNCCL9allreduceEv";
constexpr const char* barrier = "_ZN4c10d16ProcessGroupNCCL7barrierEv";
constexpr const char* changed_barrier = "_ZN4c10d16ProcessGroupNCCL7barrierEi";

Check nccl_check(const SymbolNames& hooks, const SymbolNames& defined) {
  const std::vector<Check> checks = check_hooks(hooks, defined);
  return *std::find_if(checks.begin(), checks.end(),
                       [](const Check& check) { return check.subject == "nccl"; });
}

}  // namespace

TEST_CASE("hooks for other releases are no fault") {
  CHECK(nccl_check({constructor, other_constructor, all_reduce, barrier}, {constructor, all_reduce})
            .outcome == Check::Outcome::ok);
}

TEST_CASE("a function whose parameters changed is named") {
  const Check check =
      nccl_check({constructor, all_reduce, barrier}, {constructor, all_reduce, changed_barrier});
  CHECK(check.outcome == Check::Outcome::note);
  CHECK(check.text.ends_with("not bound: c10d::ProcessGroupNCCL::barrier"));
}

TEST_CASE("an unknown constructor fails the check, and a build without NCCL does not") {
  CHECK(nccl_check({constructor, all_reduce}, {other_constructor, all_reduce}).outcome ==
        Check::Outcome::failed);
  CHECK(nccl_check({constructor, all_reduce}, {}).outcome == Check::Outcome::note);
}
