#include "tool/collect/relay.h"

#include <fcntl.h>
#include <unistd.h>

#include <cerrno>

#include "tool/bundle/redact.h"
#include "tool/bundle/snapshot_json.h"
#include "tool/system/clock.h"
#include "tool/system/file.h"

namespace ddpdiag {
namespace {

constexpr std::size_t max_reply_bytes = 256 << 20;
constexpr Seconds reply_patience = 30;  // Once the request was taken.
constexpr useconds_t poll_interval = 20'000;

std::string request_path(const std::string& folder) { return folder + "/snapshot.request"; }
std::string reply_path(const std::string& folder) { return folder + "/snapshot.reply"; }

// The reply stays for others who asked at the same time, so it is known by its age.
std::optional<Snapshot> reply_since(const std::string& folder, Seconds moment) {
  const auto text = read_file(reply_path(folder), max_reply_bytes);
  if (!text) return std::nullopt;
  try {
    std::vector<Snapshot> snapshots = snapshots_from_json(*text);
    if (snapshots.size() == 1 && snapshots[0].taken_at >= moment) return std::move(snapshots[0]);
  } catch (const Error&) {
    // Not from a `run` of this version: as good as no reply.
  }
  return std::nullopt;
}

}  // namespace

void serve_snapshot_requests(const std::string& ring_folder,
                             const std::function<Snapshot()>& take) {
  if (unlink(request_path(ring_folder).c_str()) != 0) return;
  unlink(reply_path(ring_folder).c_str());
  try {
    // The asker may not see the environments that were seen here.
    Snapshot snapshot = take();
    redact({&snapshot, 1});
    write_file_atomically(reply_path(ring_folder), snapshot_to_json(snapshot));
  } catch (const Error&) {
    // A full disk must not end `run`. The asker gives up, and says what it could not see.
  }
}

std::optional<Snapshot> request_snapshot(const std::string& ring_folder, Seconds patience) {
  const Seconds asked_at = monotonic_now();
  const std::string request = request_path(ring_folder);
  const Descriptor file{open(request.c_str(), O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0600)};
  if (!file && errno != EEXIST) return std::nullopt;
  while (access(request.c_str(), F_OK) == 0) {
    if (monotonic_now() > asked_at + patience && unlink(request.c_str()) == 0) return std::nullopt;
    if (monotonic_now() > asked_at + patience + reply_patience) return std::nullopt;
    usleep(poll_interval);
  }
  for (const Seconds deadline = monotonic_now() + reply_patience;
       monotonic_now() < deadline && access(ring_folder.c_str(), F_OK) == 0;
       usleep(poll_interval)) {
    if (auto reply = reply_since(ring_folder, asked_at)) return reply;
  }
  return std::nullopt;
}

}  // namespace ddpdiag
