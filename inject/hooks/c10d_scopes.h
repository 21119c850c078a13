// What is recorded around a method of a c10d backend. A scope that is left without `succeed` was
// left by an exception. Inside another scope it records nothing: backends call their own methods.
#pragma once

#include <optional>

#include "inject/hooks/c10d_operations.h"
#include "inject/record/recorder.h"

namespace ddpdiag::inject {

// A collective, a send or a receive.
class CallScope {
 public:
  template <typename Describe>
  CallScope(const void* backend, const char* method, const void* caller, Describe describe) {
    if (const BackendRef* known = backend_to_record(backend, method, caller))
      begin(*known, describe());
  }
  CallScope(const CallScope&) = delete;
  ~CallScope();

  // With a null `work`, a Gloo call has finished.
  void succeed(const void* work) noexcept;

 private:
  const BackendRef* backend_to_record(const void* backend, const char* method,
                                      const void* caller) noexcept;
  void begin(const BackendRef& backend, const Described& described) noexcept;

  Recorder* recorder_ = nullptr;
  bool succeeded_ = false;
  std::optional<WaitScope> wait_;
};

// A method that sets a group up or takes it down.
class GroupScope {
 public:
  struct Constructor {
    ring::Backend backend;
    const void* store;
    int group_rank;
    int size;
    const BackendOptions* options;
    bool keeps_options;  // For life, and set_timeout() writes to them.
  };
  enum class Method : std::uint8_t { connect, flush, close, destructor };

  GroupScope(const void* backend, const Constructor& constructor) noexcept;
  GroupScope(const void* backend, Method method) noexcept;
  GroupScope(const GroupScope&) = delete;
  ~GroupScope();

  void succeed() noexcept { succeeded_ = true; }

 private:
  void enter(ring::Group& group, ring::Wait wait) noexcept;

  Recorder* recorder_ = nullptr;
  bool succeeded_ = false;
  bool creating_ = false;
  C10dContext outer_;
  std::optional<WaitScope> wait_;
};

// A backend's split or shrink. The backend that is constructed inside it gets its members from it.
class ChildScope {
 public:
  ChildScope(const void* parent, const std::vector<int>& kept) noexcept;
  ChildScope(const void* parent, const std::vector<std::int64_t>& excluded) noexcept;
  ChildScope(const ChildScope&) = delete;
  ~ChildScope();

  void describe(NewGroup& child) const noexcept;

 private:
  const ring::Group* parent_;
  Members members_;
  char name_[64] = {};  // Empty for a split, which Python names.
};

}  // namespace ddpdiag::inject
