// What every hook needs: export, and the real function to forward to.
#pragma once

#include <atomic>
#include <bit>
#include <cstdint>

#define DDPDIAG_EXPORT __attribute__((visibility("default")))
#define DDPDIAG_CALLER __builtin_return_address(0)

// Defines the C++ function whose mangled name is `symbol`. The body finds the real one in `next`.
// It stands for a method, and a pointer to a method at an odd address is taken for a virtual one.
#define DDPDIAG_CXX_HOOK(Result, name, symbol, parameters, ...)               \
  [[gnu::aligned(16)]] DDPDIAG_EXPORT Result name parameters __asm__(symbol); \
  Result name parameters {                                                    \
    static constinit ::ddpdiag::inject::NextFunction found;                   \
    const auto next = found.get<decltype(&(name))>(symbol, DDPDIAG_CALLER);   \
    __VA_ARGS__;                                                              \
  }

namespace ddpdiag::inject {

// The real function behind one hook, looked up at the first call.
class NextFunction {
 public:
  template <typename Pointer>
  Pointer get(const char* name, const void* caller) noexcept {
    void* function = function_.load(std::memory_order_acquire);
    return reinterpret_cast<Pointer>(function != nullptr ? function : resolve(name, caller));
  }

  // For a method that the compiler mangled: its name is read from the shim's own symbol table.
  template <typename Class, typename Result, typename... Parameters>
  auto get(Result (Class::*hook)(Parameters...), const void* caller) noexcept {
    struct MemberPointer {
      void* address;
      std::ptrdiff_t adjustment;
    };
    void* function = function_.load(std::memory_order_acquire);
    if (function == nullptr) function = resolve(std::bit_cast<MemberPointer>(hook).address, caller);
    return reinterpret_cast<Result (*)(Class*, Parameters...)>(function);
  }

 private:
  void* resolve(const char* name, const void* caller) noexcept;
  void* resolve(const void* hook, const void* caller) noexcept;

  std::atomic<void*> function_{};
};

// The same for each calling library, since two of them may be bound to different CUDA runtimes or
// copies of NCCL. Null when no library defines the function.
class NextPerCaller {
 public:
  template <typename Pointer>
  Pointer get(const char* name, const void* caller) noexcept {
    const auto address = reinterpret_cast<std::uintptr_t>(caller);
    for (const Binding* binding = &first_; binding != nullptr; binding = binding->next) {
      const std::uintptr_t size = binding->size;
      if (address - binding->start < size) [[likely]] {
        return reinterpret_cast<Pointer>(binding->function);
      }
    }
    return reinterpret_cast<Pointer>(resolve(name, caller));
  }

 private:
  struct Binding {
    std::atomic<std::uintptr_t> size{};  // Written last. 0 matches no caller.
    std::atomic<std::uintptr_t> start{};
    void* function = nullptr;
    std::atomic<const Binding*> next{};
  };

  void* resolve(const char* name, const void* caller) noexcept;

  Binding first_;
};

// What a hook of a C API knows about the call that it is in.
struct Entry {
  const char* function;
  const void* caller;
  bool per_thread_stream = false;
};

}  // namespace ddpdiag::inject
