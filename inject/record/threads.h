// What the calling thread is in the middle of, and the blocking wait that the ring shows for it.
#pragma once

#include <optional>
#include <string_view>
#include <utility>

#include "inject/shared/ring_format.h"

namespace ddpdiag::inject {

struct Recorder;

// Marks calls as made by a DDP instance.
struct ModelTag {
  std::uint16_t ordinal = 0;
  std::uint32_t step = 0;
  bool one_call_only = false;
};

// The c10d method that a thread is inside. Hooks that it reaches add to it and record nothing new.
struct C10dContext {
  bool reached_peers = false;  // It did something that other ranks may have seen.
  std::uint8_t route = 0;  // The ring::CallFlag of a communicator that is made for this transfer.
  ring::Group* group = nullptr;  // Null outside c10d.
  std::uint64_t call = 0;
};

// Constant-initialised and small: it takes static TLS in every thread of every process.
struct ThreadState {
  std::int32_t tid = 0;
  ring::Thread* slot = nullptr;
  bool autograd = false;
  bool has_device = false;
  int device = 0;
  C10dContext c10d;
  ModelTag model;
  ring::Group* last_group = nullptr;
  std::uint64_t last_call_at = 0;
  const ring::Count* last_count = nullptr;
  std::pair<const void*, std::uint64_t> last_work;  // And the call that it was bound to.
  ring::Group* model_group = nullptr;               // Of the DDP constructor that is running.
  struct {
    std::uint64_t stream = 0;
    std::uint64_t change = 0;
    ring::Wait wait;
  } stream_wait;  // The latest answer of wait_for_stream.

  bool in_backward = false;
  bool inside_nccl = false;
  bool connecting_store = false;
  char store_prefix[64] = {};

  bool is_autograd() noexcept {
    if (tid == 0) identify();
    return autograd;
  }
  void identify() noexcept;
};

namespace detail {
extern constinit thread_local ThreadState thread_state;
}

inline ThreadState& this_thread() noexcept { return detail::thread_state; }

// The thread's place in the ring. Null if more threads than fit have one.
ring::Thread* thread_slot(Recorder& recorder) noexcept;

// In a forked child.
void forget_thread_state() noexcept;

// How a wait adds to the time that the program has stood still.
enum class WaitAccounting : std::uint8_t {
  none,   // The thread may be at work in it.
  rough,  // It is one of very many, nearly all of which return at once.
  fine,
};

// Shows a wait for as long as it lives, then the wait that it interrupted. A null recorder or a
// wait of kind `none` shows nothing. One without a time begins now.
class WaitScope {
 public:
  WaitScope(Recorder* recorder, const ring::Wait& wait,
            WaitAccounting accounting = WaitAccounting::fine,
            std::string_view detail = {}) noexcept;
  WaitScope(const WaitScope&) = delete;
  ~WaitScope();

 private:
  Recorder* recorder_;
  ring::Thread* slot_ = nullptr;
  WaitAccounting accounting_ = WaitAccounting::none;
  std::optional<ring::Wait> outer_;
};

}  // namespace ddpdiag::inject
