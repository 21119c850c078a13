#include "tool/collect/core_signal.h"

#include <fmt/core.h>

#include <algorithm>
#include <array>
#include <csignal>

#include "analyzers/model/words.h"
#include "tool/collect/native/unwinder.h"

namespace ddpdiag {
namespace {

// `mov $SYS_rt_sigreturn, %rax; syscall`, to which every handler returns on x86-64.
constexpr std::string_view return_from_handler{"\x48\xc7\xc0\x0f\x00\x00\x00\x0f\x05", 9};

bool is_from_outside(const Process& process, const CoreSignal& taken) {
  return taken.signal == 0 || (taken.sender_pid != 0 && taken.sender_pid != process.pid);
}

bool was_taken_in(const Process& process, const CoreSignal& taken, auto is_function) {
  const auto thread = std::ranges::find(process.threads, taken.thread, &Thread::tid);
  return thread != process.threads.end() &&
         std::ranges::any_of(thread->native, [&](const Frame& frame) {
           return frame.native && is_function(frame.function);
         });
}

bool is_from_watchdog(const Process& process, const CoreSignal& taken) {
  return taken.signal == SIGABRT && !is_from_outside(process, taken) &&
         was_taken_in(process, taken,
                      [](const std::string& name) { return holds(name, "ProcessGroupNCCL"); });
}

}  // namespace

CoreSignal undo_handler(CoreTarget& core) {
  CoreSignal taken = core.notes().signal;
  if (taken.sender_pid != core.pid()) return taken;
  const std::optional<ThreadImage> image = image_of_sleeper(core, taken.thread, [] {});
  if (!image) return taken;
  AddressSpace memory{core};
  for (const UnwoundFrame& frame : Unwinder{memory}.unwind(*image).frames) {
    std::array<char, return_from_handler.size()> code{};
    if (!core.read(frame.address + 1, code) || !std::ranges::equal(code, return_from_handler))
      continue;
    // Nothing but a signal from elsewhere ends a sleep.
    if (core.leave_handler(frame.stack_pointer) &&
        core.at_rest(taken.thread).value_or(RestingThread{}).point.system_call >= 0)
      taken.sender_pid = -1;
    break;
  }
  return taken;
}

bool has_crashed(const Process& process, bool was_moving) {
  const CoreSignal taken = process.core.value_or(CoreSignal{});
  // SIGQUIT comes from the kernel when the user types Ctrl-\ at a terminal.
  if (is_from_outside(process, taken) || taken.signal == SIGQUIT) return false;
  if (taken.signal != SIGABRT || was_moving) return true;
  return !is_from_watchdog(process, taken) &&
         was_taken_in(process, taken, [](const std::string& name) {
           return name == "abort" || name.ends_with("_abort");
         });
}

std::string signal_note(const Process& process) {
  const CoreSignal taken = process.core.value_or(CoreSignal{});
  if (taken.signal == 0) return "The core was taken by a debugger, and no signal ended it.";
  const char* source = is_from_watchdog(process, taken)  ? ", from PyTorch's NCCL watchdog"
                       : is_from_outside(process, taken) ? ", from outside the process"
                                                         : "";
  return fmt::format("The core was written on {}{}.", signal_name(taken.signal), source);
}

}  // namespace ddpdiag
