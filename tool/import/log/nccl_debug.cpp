#include "tool/import/log/nccl_debug.h"

#include <fmt/core.h>

#include <array>

#include "analyzers/libraries/cuda.h"
#include "tool/import/scan.h"

namespace ddpdiag {
namespace {

constexpr std::size_t max_ends = 1 << 17;
constexpr std::size_t max_kept_calls = 2000;  // Of one communicator.
constexpr std::size_t max_calls_in_all = 1 << 18;

std::string_view word_after(std::string_view text, std::string_view marker) {
  return up_to_any(after(text, marker), " ").substr(0, max_host);
}

DataType nccl_type(std::int64_t number) {
  using enum DataType;
  constexpr std::array types{int8,    uint8,   int32,   uint32,   int64,         uint64,
                             float16, float32, float64, bfloat16, float8_e4m3fn, float8_e5m2};
  return number >= 0 && number < std::ssize(types) ? types[number] : unknown;
}

// Takes the fields of a call's line in one pass, in the order in which NCCL prints them.
class CallFields {
 public:
  explicit CallFields(std::string_view message) : rest_{message} {}

  // The word after `name`, which has no space before it.
  std::string_view next(std::string_view name) {
    rest_ = after(rest_, name);
    return rest_.substr(0, rest_.find(' '));
  }

 private:
  std::string_view rest_;
};

struct LoggedCall {
  std::string_view number;
  std::string_view address;  // Of the communicator.
  std::int64_t count = -1;
  DataType type = DataType::unknown;
  Rank root = -1;
};

LoggedCall logged_call(std::string_view message) {
  CallFields fields{message};
  LoggedCall call{.number = fields.next(": opCount ")};
  call.count = logged_number(fields.next("count ")).value_or(-1);
  call.type = nccl_type(logged_number(fields.next("datatype ")).value_or(-1));
  call.root = leading_rank(fields.next("root ")).value_or(-1);
  call.address = fields.next("comm ");
  return call;
}

Operation logged_operation(OpKind kind, const LoggedCall& call, int size) {
  Operation op{.kind = kind, .type = call.type, .count = call.count};
  const bool per_rank = op.kind == OpKind::all_gather || op.kind == OpKind::reduce_scatter ||
                        op.kind == OpKind::all_to_all;
  if (per_rank && op.count > 0) op.count *= size;
  if (op.kind == OpKind::broadcast || op.kind == OpKind::reduce) op.peer = call.root;
  return op;
}

}  // namespace

std::optional<NcclLine> nccl_line(std::string_view text) {
  std::size_t at = text.find("NCCL ");
  while (at != npos && !text.substr(at + 5).starts_with("INFO ") &&
         !text.substr(at + 5).starts_with("WARN "))
    at = text.find("NCCL ", at + 1);
  const std::size_t device = at == npos ? npos : text.rfind(" [", at);
  if (device == npos) return std::nullopt;
  std::string_view id = text.substr(0, device);
  const std::size_t thread = id.find_last_not_of("0123456789");
  if (thread == npos || id[thread] != ':' || thread + 1 == id.size()) return std::nullopt;
  id = id.substr(0, thread);
  const std::size_t colon = id.rfind(':');
  if (colon == npos) return std::nullopt;
  std::size_t start = colon;
  while (start > 0 && colon - start < max_host && is_host_character(id[start - 1])) --start;
  NcclLine line{id.substr(start, colon - start), leading_int(id.substr(colon + 1)),
                text[at + 5] == 'W'};
  if (line.pid <= 0 || line.host.empty() || id.find_first_not_of("0123456789", colon + 1) != npos)
    return std::nullopt;
  line.message = line.is_warning ? trimmed(after(text.substr(device), "]"))
                                 : text.substr(at + std::string_view{"NCCL INFO"}.size());
  return line;
}

NcclDebugReader::Writer& NcclDebugReader::writer_of_line(const NcclLine& line) {
  std::string& key = key_.assign(line.host);
  key.append(reinterpret_cast<const char*>(&line.pid), sizeof line.pid);
  const auto [place, is_new] = by_process_.try_emplace(key, writers_.size());
  if (is_new) writers_.push_back({std::string{line.host}, line.pid});
  return writers_[place->second];
}

bool NcclDebugReader::read(const NcclLine& line) {
  const std::string_view message = line.message;
  if (line.is_warning || writers_.size() == max_ends || end_count_ == max_ends) return false;
  if (after(message, ":").starts_with(" opCount ")) {
    read_call(writer_of_line(line), message);
    return true;
  }
  if (holds(message, "- Init START") || holds(message, "- Init COMPLETE")) {
    read_init(writer_of_line(line), message);
  } else if (holds(message, "- Destroy COMPLETE")) {
    if (End* end = writer_of_line(line).find(word_after(message, " comm ")))
      end->communicator.state = CommunicatorState::closed;
  }
  return false;
}

NcclDebugReader::End* NcclDebugReader::Writer::find(std::string_view address) {
  const auto found = by_address.find(address);
  return found == by_address.end() ? nullptr : &ends[found->second];
}

void NcclDebugReader::read_init(Writer& writer, std::string_view message) {
  const std::string_view address = word_after(message, " comm ");
  const bool complete = holds(message, "COMPLETE");
  if (End* end = writer.find(address);
      end && end->communicator.state == CommunicatorState::creating) {
    if (complete) end->communicator.state = CommunicatorState::ready;
    return;
  }
  Communicator end{.name = std::string{word_after(message, " commId ")},
                   .backend = "nccl",
                   .size = leading_rank(after(message, " nranks ")).value_or(0),
                   .group_rank = leading_rank(after(message, " rank ")).value_or(-1),
                   .state = complete ? CommunicatorState::ready : CommunicatorState::creating};
  if (end.group_rank < 0 || end.group_rank >= end.size) return;
  if (const End* parent = writer.find(word_after(message, " parent "))) {
    // A hash, since the lineage itself would grow with every split.
    end.name =
        fmt::format("{:#x}", std::hash<std::string>{}(fmt::format(
                                 "{}/{}/{}", parent->communicator.name,
                                 word_after(message, "Count "), word_after(message, " color "))));
  }
  writer.by_address[std::string{address}] = writer.ends.size();
  writer.ends.push_back({std::move(end), leading_int(after(message, " cudaDev "))});
  if (const auto bus = number_at<std::uint64_t>(after(message, " busId "), 16))
    writer.ends.back().gpu = pci_address_of_nccl(*bus);
  ++end_count_;
}

void NcclDebugReader::read_call(Writer& writer, std::string_view message) {
  const LoggedCall call = logged_call(message);
  End* end = writer.find(call.address);
  if (end == nullptr) return;
  Communicator& communicator = end->communicator;
  if (communicator.state == CommunicatorState::creating)
    communicator.state = CommunicatorState::ready;
  const std::string_view name = word_before(message, ":");
  if (name != last_name_) last_kind_ = nccl_kind(last_name_ = name);
  const Operation op = logged_operation(last_kind_, call, communicator.size);
  if (is_transfer(op.kind) || op.count == 0) return;
  end->last_number = number_at<std::uint64_t>(call.number, 16).value_or(end->last_number);
  const std::size_t most =
      std::clamp<std::size_t>(max_calls_in_all / end_count_, 4, max_kept_calls);
  std::vector<Call>& kept = communicator.collectives.edit();
  if (kept.size() >= 2 * most) kept = {kept.end() - static_cast<std::ptrdiff_t>(most), kept.end()};
  kept.push_back({.seq = ++communicator.collective_count,
                  .order = ++writer.calls,
                  .op = op,
                  .state = CallState::finished});
}

std::vector<NcclProcess> NcclDebugReader::finish() && {
  std::vector<NcclProcess> processes;
  for (Writer& writer : writers_) {
    std::map<int, NcclProcess> by_device;
    for (End& end : writer.ends) {
      NcclProcess& process =
          by_device.try_emplace(end.device, NcclProcess{writer.host, writer.pid}).first->second;
      process.gpu = end.gpu;
      if (end.last_number > 0) process.last_numbers[end.communicator.name] = end.last_number;
      process.communicators.push_back(std::move(end.communicator));
    }
    for (auto& [device, process] : by_device) processes.push_back(std::move(process));
  }
  return processes;
}

}  // namespace ddpdiag
