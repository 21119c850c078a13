#include "tool/collect/memory/target_memory.h"

#include <fcntl.h>
#include <sys/uio.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>

#include "tool/collect/proc/proc_file.h"

namespace ddpdiag {
namespace {

constexpr std::size_t max_cached_pages = 8192;
constexpr std::uint64_t system_call_cost = 200;  // In reads from the cache.

}  // namespace

bool ProcessMemory::read(Address address, std::span<char> bytes) {
  if (denial_ != 0) return false;
  if (!file_) {
    const iovec local{bytes.data(), bytes.size()};
    const iovec remote{reinterpret_cast<void*>(address), bytes.size()};
    const ssize_t got = process_vm_readv(pid_, &local, 1, &remote, 1, 0);
    if (got < 0 && errno == ESRCH) denial_ = ESRCH;
    if (got >= 0 || (errno != EPERM && errno != ENOSYS)) return got == std::ssize(bytes);
    // Some containers filter that call, and yet allow the same access through /proc.
    file_ = Descriptor{open(proc_path(pid_, "mem").c_str(), O_RDONLY | O_CLOEXEC)};
    if (!file_) denial_ = errno;
  }
  return file_ && pread(file_.get(), bytes.data(), bytes.size(), static_cast<off_t>(address)) ==
                      std::ssize(bytes);
}

std::string TargetMemory::bytes(Address address, std::size_t size) const {
  spend(size / 8);
  std::string result(size, '\0');
  copy(address, result);
  return result;
}

std::string TargetMemory::terminated_text(Address address, std::size_t limit) const {
  std::string text;
  while (text.size() < limit) {
    const char next = load<char>(address + text.size());
    if (next == '\0') break;
    text += next;
  }
  return text;
}

void TargetMemory::refresh() const {
  pages_.clear();
  latest_ = nullptr;
}

void TargetMemory::copy(Address address, std::span<char> out) const {
  spend(1);
  while (!out.empty()) {
    const std::size_t offset = address % page_size;
    const std::size_t size = std::min(out.size(), page_size - offset);
    std::copy_n(page_at(address - offset).data() + offset, size, out.data());
    out = out.subspan(size);
    address += size;
  }
}

const TargetMemory::Page& TargetMemory::page_at(Address start) const {
  if (latest_ != nullptr && latest_->first == start) return latest_->second;
  auto found = pages_.find(start);
  if (found == pages_.end()) {
    spend(system_call_cost);
    Page page;
    require(start != 0 && source_.read(start, page));
    if (pages_.size() >= max_cached_pages) refresh();
    found = pages_.emplace(start, page).first;
  }
  latest_ = &*found;
  return found->second;
}

void TargetMemory::spend(std::uint64_t cost) const {
  require(cost <= budget_);
  budget_ -= cost;
}

}  // namespace ddpdiag
