#include "inject/record/sites.h"

#include <dlfcn.h>
#include <link.h>
#include <unistd.h>

#include <array>

#include "inject/python/frames.h"
#include "inject/record/recorder.h"
#include "inject/record/threads.h"
#include "inject/shared/ring_checks.h"

namespace ddpdiag::inject {
namespace {

// Threads that meet a new key at once each make a record. Either serves.
template <typename Map, typename Make>
std::uint32_t intern(Map& map, std::uint64_t key, Make make) {
  const std::uint32_t* known = map.find(key);
  if (known != nullptr && load(*known) != 0) return load(*known);
  const std::uint32_t made = make();
  if (std::uint32_t* entry = made != 0 ? map.claim(key) : nullptr) store(*entry, made);
  return made;
}

// The offset of `amount` new items, or 0 when the table is full.
std::uint32_t take(Recorder& recorder, std::uint32_t& used, std::uint32_t amount,
                   std::uint32_t capacity) {
  for (std::uint32_t start = load(used); start + amount <= capacity; start = load(used)) {
    if (replace(used, start, start + amount)) return start;
  }
  recorder.flag(ring::sites_full);
  return 0;
}

std::uint32_t intern_text(Recorder& recorder, std::string_view text) {
  return intern(recorder.sites.texts, hash_text(text), [&] {
    const auto size = static_cast<std::uint32_t>(text.size() + 1);
    const auto offset = take(recorder, recorder.header().text_size, size, ring::text_capacity);
    if (offset != 0) copy_text({recorder.file->text + offset, size}, text);
    return offset;
  });
}

ring::Site add_frame(Recorder& recorder, const ring::Frame& frame) {
  const ring::Site site = take(recorder, recorder.header().frame_count, 1, ring::frame_capacity);
  if (site == 0) return 0;
  recorder.file->frames[site] = frame;
  store(recorder.file->checks.frames[site], check_of_frame(*recorder.file, site));
  return site;
}

[[gnu::cold, gnu::noinline]] ring::Site add_python_stack(Recorder& recorder, ring::Site site) {
  if ((load(recorder.header().flags) & ring::sites_full) != 0) return 0;
  std::array<python::RawFrame, python::max_depth> frames;
  for (std::size_t depth = python::read_stack(frames); depth-- > 0;) {
    site = intern(recorder.sites.frames, mix(frames[depth].hash, site), [&]() -> ring::Site {
      python::FrameText text;
      python::describe(frames[depth], text);
      const auto file = intern_text(recorder, text.file);
      const auto function = intern_text(recorder, text.function);
      if (file == 0 || function == 0) return 0;
      return add_frame(recorder, {site, file, function, static_cast<std::uint32_t>(text.line)});
    });
    if (site == 0) break;
  }
  return site;
}

[[gnu::cold, gnu::noinline]] ring::Site add_native_frame(Recorder& recorder, const void* address) {
  if ((load(recorder.header().flags) & ring::sites_full) != 0) return 0;
  const KeptErrno kept;
  Dl_info info{};
  link_map* library = nullptr;
  if (dladdr1(address, &info, reinterpret_cast<void**>(&library), RTLD_DL_LINKMAP) == 0) return 0;
  char program[1024] = {};
  const bool in_program = library->l_name[0] == '\0';
  if (in_program && readlink("/proc/self/exe", program, sizeof program - 1) < 0) return 0;
  const auto file = intern_text(recorder, in_program ? program : library->l_name);
  const auto offset = static_cast<std::uint32_t>(key_of(address) - library->l_addr);
  return file == 0 ? 0 : add_frame(recorder, {0, file, 0, offset});
}

}  // namespace

ring::Site current_site(Recorder& recorder, const void* return_address) noexcept {
  const ring::Site outer = this_thread().is_autograd() ? load(recorder.sites.backward) : 0;
  if (const std::uint64_t hash = python::stack_hash(); hash != 0) {
    return intern(recorder.sites.stacks, mix(hash, outer),
                  [&] { return add_python_stack(recorder, outer); });
  }
  if (outer != 0 || return_address == nullptr) return outer;
  return intern(recorder.sites.stacks, key_of(return_address),
                [&] { return add_native_frame(recorder, return_address); });
}

}  // namespace ddpdiag::inject
