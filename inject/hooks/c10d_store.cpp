// c10d's stores: where a rank looks for the others, and the keys that it waits for.
#include <charconv>

#include "inject/hooks/hook.h"
#include "inject/hooks/torch_abi.h"
#include "inject/python/frames.h"
#include "inject/record/identity.h"
#include "inject/record/recorder.h"
#include "inject/shared/ring_checks.h"
#include "inject/shared/store_prefix.h"
#include "inject/system/clock.h"

namespace ddpdiag::inject {
namespace {

int caller_number(std::string_view name, int otherwise) {
  for (const std::string_view function : {"_create_c10d_store", "_file_rendezvous_handler"}) {
    if (const auto value = python::read_integer({function, name})) return static_cast<int>(*value);
  }
  return otherwise;
}

// Trainers have functions of this name too, which open a second group beside the default one:
//
//   store, rank, size = next(rendezvous(init_method, rank, size))
//   group, _ = _new_process_group_helper(size, rank, [], backend, store, "updates")
bool is_in_init_process_group(const ring::File& file, ring::Site site) {
  for (; site != 0; site = file.frames[site].parent) {
    const ring::Frame& frame = file.frames[site];
    if (std::string_view{file.text + frame.function} == "init_process_group" &&
        std::string_view{file.text + frame.file}.ends_with("/distributed_c10d.py"))
      return true;
  }
  return false;
}

// Until a world shows which store it uses, the job's is the one that init_process_group made, or
// else the last before the first world.
ring::Store* note_store(Recorder& recorder, std::string_view host, TcpStoreOptions options,
                        ring::Site site) {
  const int rank = caller_number("rank", -1);
  ring::Store& shown = recorder.header().store;
  const bool may_be_first =
      !load(recorder.groups.has_world) && (rank >= 0 || shown.time == 0 || shown.rank < 0);
  if (!may_be_first && (rank < 0 || !is_in_init_process_group(*recorder.file, site)))
    return nullptr;
  store(recorder.file->checks.store, 0);
  shown = {.port = options.port,
           .rank = rank,
           .world_size = caller_number("world_size", 0),
           .site = site,
           .is_server = options.is_server == 1};
  copy_text(shown.host, host);
  store(shown.time, now());
  store(recorder.file->checks.store, check_of(shown));
  write_environment(*recorder.file);
  recorder.note_progress();
  return &shown;
}

// No store's end is seen, so any entry may have to make room. A group is made right after its own.
void note_venue(Recorder& recorder, const void* store, const ring::Venue& venue) {
  ring::Venue* entry =
      recorder.groups.by_store.claim(key_of(store), [](const ring::Venue&) { return true; });
  if (entry != nullptr) *entry = venue;
}

// "host:port", or a FileStore's path.
class StoreAddress {
 public:
  explicit StoreAddress(const ring::Venue& venue) {
    copy_text(std::span{text_}.first(sizeof text_ - 8), venue.host);
    if (venue.port == 0) return;
    char* end = text_ + std::strlen(text_);
    *end++ = ':';
    std::to_chars(end, text_ + sizeof text_ - 1, venue.port);
  }

  [[nodiscard]] std::string_view view() const { return text_; }

 private:
  decltype(ring::Thread::detail) text_ = {};
};

template <typename Construct>
void construct_store(const void* self, std::string_view host, TcpStoreOptions options,
                     Construct construct) {
  Recorder* started = start_recorder();
  if (started == nullptr) return construct();
  ring::Venue venue{.port = options.port, .is_server = options.is_server == 1};
  copy_text(venue.host, host.substr(host.size() - std::min(host.size(), sizeof venue.host - 1)));
  note_venue(*started, self, venue);
  ThreadState& thread = this_thread();
  // A backend connects to its store a second time, and its thread already waits for the group.
  const bool is_clone = thread.c10d.group != nullptr;
  const ring::Site site = current_site(*started);
  ring::Store* shown = is_clone ? nullptr : note_store(*started, host, options, site);
  // The constructor's own waits for keys are part of connecting.
  struct Connecting {
    bool& flag;
    ~Connecting() { flag = false; }
  } connecting{thread.connecting_store = true};
  const WaitScope scope{is_clone ? nullptr : started,
                        {.kind = ring::WaitKind::store_connect, .site = site},
                        WaitAccounting::fine,
                        StoreAddress{venue}.view()};
  construct();
  if (shown == nullptr) return;
  store(started->file->checks.store, 0);
  shown->connected = true;
  store(started->file->checks.store, check_of(*shown));
  started->note_progress();
}

// Inside a c10d method the thread already waits for that call or group, which says more.
WaitScope wait_for_key(std::string_view key) {
  Recorder* running = recorder();
  ThreadState& thread = this_thread();
  thread.c10d.reached_peers = true;
  // A transfer waits for a key only to get the id of a new communicator.
  if (running != nullptr) note_route(*running, thread.c10d.route | ring::makes_communicator);
  if (running == nullptr || thread.c10d.group != nullptr || thread.connecting_store) {
    return {nullptr, {}};
  }
  return {running,
          {.kind = ring::WaitKind::store_key, .site = current_site(*running)},
          WaitAccounting::fine,
          key};
}

template <typename String>
std::string_view first_of(const String* keys, std::size_t count) {
  return count > 0 ? keys->view() : std::string_view{};
}

// A group's store is prefixed with its name, and then each backend's with its device.
void note_prefix(const void* self, std::string_view prefix, const void* inner) {
  if (Recorder* running = recorder()) {
    if (const ring::Venue* known = running->groups.by_store.find(key_of(inner))) {
      ring::Venue venue = *known;
      venue.prefix = with_prefix(venue.prefix, prefix);
      note_venue(*running, self, venue);
    } else {
      running->groups.by_store.erase(key_of(self));
    }
  }
  if (is_device_prefix(prefix)) return;
  if (prefix.ends_with('/')) prefix.remove_suffix(1);
  copy_text(this_thread().store_prefix, prefix);
}

}  // namespace

#define MILLISECONDS "NSt6chrono8durationIlSt5ratioILl1ELl1000EEEE"

// `string` is the mangled std::string, `strings` a vector of them, `store` an intrusive_ptr<Store>.
// NOLINTBEGIN(bugprone-macro-parentheses)
#define STORE_HOOKS(String, string, strings, store)                                            \
  DDPDIAG_CXX_HOOK(                                                                            \
      void, tcp_store_##String, "_ZN4c10d8TCPStoreC1E" string "RKNS_15TCPStoreOptionsE",       \
      (void* self, String& host, const TcpStoreOptions& options),                              \
      construct_store(self, host.view(), options, [&] { next(self, host, options); }))         \
  DDPDIAG_CXX_HOOK(void, file_store_##String, "_ZN4c10d9FileStoreC1E" string "i",              \
                   (void* self, String& path, int workers),                                    \
                   construct_store(self, path.view(), {}, [&] { next(self, path, workers); })) \
  DDPDIAG_CXX_HOOK(void, prefix_store_##String, "_ZN4c10d11PrefixStoreC1E" string store,       \
                   (void* self, String& prefix, void** inner),                                 \
                   note_prefix(self, prefix.view(), *inner);                                   \
                   next(self, prefix, inner))                                                  \
  DDPDIAG_CXX_HOOK(void, tcp_wait_##String,                                                    \
                   "_ZN4c10d8TCPStore6doWaitEN3c108ArrayRefI" string "EE" MILLISECONDS,        \
                   (void* self, const String* keys, std::size_t count, std::int64_t timeout),  \
                   const WaitScope scope = wait_for_key(first_of(keys, count));                \
                   next(self, keys, count, timeout))                                           \
  DDPDIAG_CXX_HOOK(void, file_wait_##String,                                                   \
                   "_ZN4c10d9FileStore4waitERK" strings "RK" MILLISECONDS,                     \
                   (void* self, const std::vector<String>& keys, const void* timeout),         \
                   const WaitScope scope = wait_for_key(first_of(keys.data(), keys.size()));   \
                   next(self, keys, timeout))                                                  \
  DDPDIAG_CXX_HOOK(ReturnedVector<std::uint8_t>, file_get_##String,                            \
                   "_ZN4c10d9FileStore3getERK" string, (void* self, const String& key),        \
                   const WaitScope scope = wait_for_key(key.view());                           \
                   return next(self, key))
// NOLINTEND(bugprone-macro-parentheses)

STORE_HOOKS(
    NewString, DDPDIAG_NEW_STRING, "St6vectorI" DDPDIAG_NEW_STRING "SaIS7_EE",
    "N3c1013intrusive_ptrINS_5StoreENS7_6detail34intrusive_target_default_null_typeIS9_EEEE")
STORE_HOOKS(
    OldString, "Ss", "St6vectorISsSaISsEE",
    "N3c1013intrusive_ptrINS_5StoreENS1_6detail34intrusive_target_default_null_typeIS3_EEEE")

}  // namespace ddpdiag::inject
