#include "inject/record/recorder.h"

#include <pthread.h>
#include <sched.h>
#include <sys/mman.h>
#include <unistd.h>

#include <cstdlib>

#include "inject/python/frames.h"
#include "inject/record/batch.h"
#include "inject/record/identity.h"
#include "inject/record/lifecycle.h"
#include "inject/record/ring_file.h"
#include "inject/record/threads.h"
#include "inject/shared/environment.h"
#include "inject/shared/ring_checks.h"
#include "inject/system/clock.h"

namespace ddpdiag::inject {

std::atomic<Recorder*> detail::recorder;

namespace {

enum class Start : std::uint8_t { not_tried, under_way, done };

std::atomic<Start> start;
Recorder* inherited;
pid_t first_parent;
bool is_fork;

void* map_private(void* address, std::size_t size) {
  const int flags = MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE | (address ? MAP_FIXED : 0);
  void* memory = mmap(address, size, PROT_READ | PROT_WRITE, flags, -1, 0);
  if (memory == MAP_FAILED) return nullptr;
  // Huge pages would make the sparse tables resident.
  madvise(memory, size, MADV_NOHUGEPAGE);
  return memory;
}

// The forking thread may be inside a hook and hold pointers into the parent's ring. Putting blank
// memory in its place makes those harmless.
void abandon_parents_ring() {
  const KeptErrno kept;
  if (Recorder* parents = detail::recorder.exchange(nullptr)) {
    map_private(parents->file, sizeof(ring::File));
    inherited = parents;
  }
  forget_thread_state();
  batch::forget();
  note_forked();
  start = Start::not_tried;
  first_parent = getppid();
  is_fork = true;
}

[[gnu::cold, gnu::noinline]] Recorder* make_recorder() {
  const KeptErrno kept;
  ring::File* file = create_ring_file();
  if (file == nullptr) return nullptr;
  auto* made = static_cast<Recorder*>(map_private(nullptr, sizeof(Recorder)));
  if (made == nullptr) return nullptr;
  made->file = file;
  write_identity(*file);
  ring::Header& header = file->header;
  header.version = ring::version;
  header.parent_pid = first_parent;
  header.cuda_device = process_device();
  header.frame_count = 1;
  header.text_size = 1;
  if (is_fork) made->flag(ring::forked);
  if (has_alarm_handler()) made->flag(ring::handles_alarm);
  if (python::support() == python::Support::unknown_layout) made->flag(ring::unknown_python);
  made->note_progress();
  file->checks.identity = check_of_identity(*file);
  store(header.magic, ring::magic);
  on_exit([](int status, void*) { note_exit(status); }, nullptr);
  return made;
}

}  // namespace

void Recorder::flag(ring::Flag flag) const noexcept {
  std::atomic_ref{header().flags}.fetch_or(flag);
}

void Recorder::note_progress() const noexcept { store(header().progress_at, rough_now()); }

Recorder* start_recorder() noexcept {
  if (Recorder* running = recorder()) return running;
  Start expected = Start::not_tried;
  if (start.compare_exchange_strong(expected, Start::under_way)) {
    detail::recorder = make_recorder();
    start = Start::done;
  }
  // Only two first calls at once get here. The wait is bounded: past it, one goes unrecorded.
  const std::uint64_t deadline = rough_now() + 1'000'000'000;
  while (start == Start::under_way && rough_now() < deadline) sched_yield();
  return recorder();
}

Recorder* parent_recorder() noexcept { return inherited; }

void prepare_recording() noexcept {
  set_ring_folder(std::getenv(ring_folder_variable));
  first_parent = getppid();
  pthread_atfork(nullptr, nullptr, abandon_parents_ring);
}

}  // namespace ddpdiag::inject
