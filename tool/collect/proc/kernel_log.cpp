#include "tool/collect/proc/kernel_log.h"

#include <fcntl.h>
#include <fmt/core.h>
#include <unistd.h>

#include <array>
#include <cerrno>

#include "analyzers/libraries/kernel_messages.h"
#include "tool/collect/proc/proc_file.h"

namespace ddpdiag {
namespace {

constexpr std::size_t max_messages = 100;
constexpr int max_records_per_look = 100'000;

}  // namespace

std::optional<KernelMessage> parse_kernel_record(std::string_view record) {
  // "PRIORITY,SEQUENCE,MICROSECONDS,FLAGS;TEXT\n". Priorities from 8 up come from user space.
  const std::size_t semicolon = record.find(';');
  const auto header = tokens(record.substr(0, semicolon), ",");
  if (semicolon == std::string_view::npos || header.size() < 3) return std::nullopt;
  std::string_view text = record.substr(semicolon + 1);
  text = text.substr(0, text.find('\n'));
  const bool telling = text.find("Killed process ") != std::string_view::npos ||
                       text.starts_with("oom-kill:") || read_gpu_message(text);
  if (!telling || leading_number(header[0]) >= 8) return std::nullopt;
  return KernelMessage{static_cast<Seconds>(leading_number<std::uint64_t>(header[2])) * 1e-6,
                       std::string{text}};
}

KernelLog::KernelLog() : log_{open("/dev/kmsg", O_RDONLY | O_NONBLOCK | O_CLOEXEC)} {}

std::vector<std::string> KernelLog::lines_since(Seconds moment) {
  std::array<char, 8192> record;
  for (int count = 0; log_ && count < max_records_per_look; ++count) {
    const ssize_t size = read(log_.get(), record.data(), record.size());
    if (size < 0 && errno == EPIPE) continue;  // Records were overwritten before we read them.
    if (size <= 0) break;
    auto message = parse_kernel_record({record.data(), static_cast<std::size_t>(size)});
    if (!message) continue;
    messages_.push_back(std::move(*message));
    if (messages_.size() <= max_messages) continue;
    // A broken GPU repeats itself, and its first words since the job began tell the most.
    messages_.erase(messages_.begin() + (messages_.front().time < moment ? 0 : max_messages / 2));
  }
  std::vector<std::string> lines;
  for (const auto& [time, text] : messages_) {
    if (time >= moment) lines.push_back(fmt::format("[{:.3f}] {}", time, text));
  }
  return lines;
}

}  // namespace ddpdiag
