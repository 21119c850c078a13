#include "tool/collect/native/stack_walker.h"

#include <algorithm>
#include <cstring>

namespace ddpdiag {
namespace {

constexpr Address word_size = sizeof(Address);
constexpr int max_guesses = 64;
constexpr Address saved_registers = 5;  // Besides the frame pointer.
constexpr std::size_t max_chains = 256;
// Every stack ends in these, which tell nothing.
constexpr std::size_t frames_of_start = 3;

std::vector<Address> addresses_of(const std::vector<UnwoundFrame>& frames) {
  std::vector<Address> addresses(frames.size());
  std::ranges::transform(frames, addresses.begin(), &UnwoundFrame::address);
  return addresses;
}

// Where the call that the frame is making has put its return address.
Address slot_of(const UnwoundFrame& frame) { return frame.stack_pointer - word_size; }

}  // namespace

bool StackWalker::are_in_one_function(Address one, Address other) {
  return unwinder_.function_around(one).holds(other);
}

// A function with a frame pointer keeps its caller's just below its own return address. A call
// through a pointer fits any function, so for a frame that may be a leftover it must be close by.
Unwound StackWalker::past_lost_frame_pointer(const ThreadImage& image, Unwound unwound,
                                             bool is_in_use) {
  if (!unwound.lacked_registers || unwound.frames.empty()) return unwound;
  const UnwoundFrame last = unwound.frames.back();
  int guesses = 0;
  const Address first = last.stack_pointer + code_.least_frame_size(last.address) + word_size;
  for (Address slot = first; slot < image.stack_end() && guesses < max_guesses; slot += word_size) {
    const Address word = image.word_at(slot).value_or(0);
    const bool is_close = is_in_use || slot - first <= saved_registers * word_size;
    if (!(is_close ? code_.may_call(word, last.address) : code_.calls(word, last.address)))
      continue;
    ++guesses;
    const Unwound rest = unwinder_.unwind_from(image, last, slot - word_size);
    if (!rest.is_whole) continue;
    unwound.frames.insert(unwound.frames.end(), rest.frames.begin() + 1, rest.frames.end());
    return {.frames = std::move(unwound.frames), .is_whole = true};
  }
  return unwound;
}

std::vector<Address> StackWalker::walk(const ThreadImage& image) {
  return addresses_of(past_lost_frame_pointer(image, unwinder_.unwind(image), true).frames);
}

// Empty unless it is whole and sound.
StackWalker::Chain StackWalker::chain_from(const ThreadImage& image, Address slot) {
  const UnwoundFrame first{image.word_at(slot).value_or(0) - 1, slot + word_size};
  Unwound unwound = past_lost_frame_pointer(image, unwinder_.unwind_from(image, first), false);
  const auto is_broken = [&](const UnwoundFrame& callee, const UnwoundFrame& caller) {
    return !code_.may_call(caller.address + 1, callee.address);
  };
  const Chain& frames = unwound.frames;
  const bool is_sound = unwound.is_whole && frames.size() > 1 &&
                        std::ranges::adjacent_find(frames, is_broken) == frames.end();
  return is_sound ? std::move(unwound.frames) : Chain{};
}

// The function that makes the changing calls lasts too, though its line does not.
StackWalker::Chain StackWalker::lasting_part(Chain chain, const StackSamples& samples) {
  const auto in_all = [&](const UnwoundFrame& frame, auto condition) {
    return std::ranges::all_of(samples.images, [&](const ThreadImage& image) {
      return condition(image.word_at(slot_of(frame)).value_or(0) - 1);
    });
  };
  auto changing = std::find_if_not(chain.rbegin(), chain.rend(), [&](const UnwoundFrame& frame) {
    return in_all(frame, [&](Address address) { return address == frame.address; });
  });
  if (changing != chain.rend() && in_all(*changing, [&](Address address) {
        return are_in_one_function(changing->address, address);
      }))
    ++changing;
  chain.erase(chain.begin(), changing.base());
  return chain;
}

std::vector<Address> StackWalker::fresh_slots(const ThreadImage& before, const ThreadImage& after) {
  std::vector<Address> slots;
  const std::size_t size = std::min(before.stack.size(), after.stack.size());
  for (std::size_t offset = 0; offset + word_size <= size; offset += word_size) {
    const Address slot = after.stack_address + offset;
    if (std::memcmp(&before.stack[offset], &after.stack[offset], word_size) != 0 &&
        code_.is_return_address(after.word_at(slot).value_or(0)))
      slots.push_back(slot);
  }
  return slots;
}

// A call that was made between two samples shows that the calls above it were in use.
StackWalker::Chain StackWalker::chain_above_fresh_slots(const StackSamples& samples) {
  Chain longest;
  for (std::size_t index = 1; index < samples.images.size(); ++index) {
    const ThreadImage& image = samples.images[index];
    const std::vector<Address> slots = fresh_slots(samples.images[index - 1], image);
    // The outermost are the least likely to have been overwritten.
    for (const Address slot : std::span{slots}.last(std::min(slots.size(), max_chains))) {
      Chain chain = lasting_part(chain_from(image, slot), samples);
      if (chain.size() > longest.size()) longest = std::move(chain);
    }
  }
  return longest;
}

// The chain goes through that slot into the C library and out again, as at a thread's start.
bool StackWalker::calls_back(const Chain& chain, Address slot) {
  const auto caller = std::ranges::find(chain, slot, slot_of);
  return caller != chain.end() && std::any_of(chain.begin(), caller, [&](const UnwoundFrame& one) {
           return memory_.module_at(one.address) != memory_.module_at(std::prev(caller)->address);
         });
}

// A thread that is in a system call, or makes one again and again, is in one of the chains that end
// in one. What they all share is in use.
StackWalker::Chain StackWalker::chain_into_kernel(const StackSamples& samples) {
  const ThreadImage& image = samples.images.back();
  Chain shared;
  std::size_t tried = 0;
  for (Address slot = image.stack_address; slot < image.stack_end(); slot += word_size) {
    const Address word = image.word_at(slot).value_or(0);
    if (!code_.is_return_address(word) || !code_.calls_kernel(word)) continue;
    if (++tried > max_chains) return {};
    const Chain chain = calls_back(shared, slot) ? Chain{} : chain_from(image, slot);
    if (chain.empty()) continue;
    if (shared.empty()) shared = chain;
    const auto parting =
        std::mismatch(shared.rbegin(), shared.rend(), chain.rbegin(), chain.rend());
    shared.erase(shared.begin(), parting.first.base());
    if (shared.empty()) break;
  }
  return lasting_part(std::move(shared), samples);
}

std::vector<Address> StackWalker::walk(const StackSamples& samples) {
  Chain chain = chain_above_fresh_slots(samples);
  if (chain.empty() && samples.is_in_kernel) chain = chain_into_kernel(samples);
  return chain.size() > frames_of_start ? addresses_of(chain) : std::vector<Address>{};
}

}  // namespace ddpdiag
