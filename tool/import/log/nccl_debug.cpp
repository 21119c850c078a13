#include "tool/import/log/nccl_debug.h"

#include <fmt/core.h>

#include <array>

#include "tool/import/scan.h"

namespace ddpdiag {
namespace {

constexpr std::size_t kept_calls = 2000;

std::string_view word_after(std::string_view text, std::string_view marker) {
  return up_to_any(after(text, marker), " ");
}

DataType nccl_type(std::int64_t number) {
  using enum DataType;
  constexpr std::array types{int8,    uint8,   int32,   uint32,   int64,         uint64,
                             float16, float32, float64, bfloat16, float8_e4m3fn, float8_e5m2};
  return number >= 0 && number < std::ssize(types) ? types[number] : unknown;
}

Operation logged_operation(std::string_view message, int size) {
  Operation op{.kind = nccl_kind(word_before(message, ": opCount ")),
               .type = nccl_type(leading_number(after(message, " datatype ")).value_or(-1)),
               .count = leading_number(after(message, " count ")).value_or(-1)};
  const bool per_rank = op.kind == OpKind::all_gather || op.kind == OpKind::reduce_scatter ||
                        op.kind == OpKind::all_to_all;
  if (per_rank && op.count > 0) op.count *= size;
  if (op.kind == OpKind::broadcast || op.kind == OpKind::reduce) {
    op.peer = leading_rank(after(message, " root ")).value_or(-1);
  }
  return op;
}

}  // namespace

// "node1:4242:4250 [0] NCCL INFO ...": host, pid, thread and device.
NcclDebugReader::Writer* NcclDebugReader::writer_of_line(std::string_view head) {
  const std::size_t device = head.rfind(" [");
  if (device == npos) return nullptr;
  std::string_view id = head.substr(0, device);
  id = id.substr(0, id.rfind(':'));
  const std::size_t colon = id.rfind(':');
  if (colon == npos) return nullptr;
  const int pid = leading_int(id.substr(colon + 1));
  id = id.substr(0, colon);
  const std::string host{id.substr(id.find_last_of(" \t:]>|)") + 1)};
  if (pid <= 0 || host.empty()) return nullptr;
  const auto [place, is_new] = by_process_.try_emplace({host, pid}, writers_.size());
  if (is_new) writers_.push_back({.process = {.host = host, .pid = pid}});
  return &writers_[place->second];
}

bool NcclDebugReader::read(std::string_view text) {
  const std::size_t at = std::min(text.find(" NCCL INFO "), text.find(" NCCL WARN "));
  Writer* writer = at == npos ? nullptr : writer_of_line(text.substr(0, at));
  if (writer == nullptr) return false;
  const std::string_view message = text.substr(at + std::string_view{" NCCL INFO"}.size());
  if (text.substr(at).starts_with(" NCCL WARN")) {
    if (writer->process.warning.empty()) writer->process.warning = trimmed(message.substr(0, 300));
  } else if (holds(message, "- Init START") || holds(message, "- Init COMPLETE")) {
    writer->read_init(message);
  } else if (holds(message, ": opCount ")) {
    writer->read_call(message);
  } else if (holds(message, "- Destroy COMPLETE")) {
    if (Communicator* end = writer->find(word_after(message, " comm "))) {
      end->state = CommunicatorState::closed;
    }
  }
  return true;
}

Communicator* NcclDebugReader::Writer::find(std::string_view address) {
  const auto found = by_address.find(address);
  return found == by_address.end() ? nullptr : &process.communicators[found->second];
}

void NcclDebugReader::Writer::read_init(std::string_view message) {
  const std::string_view address = word_after(message, " comm ");
  const bool complete = holds(message, "COMPLETE");
  if (Communicator* end = find(address); end && end->state == CommunicatorState::creating) {
    if (complete) end->state = CommunicatorState::ready;
    return;
  }
  Communicator end{.name = std::string{word_after(message, " commId ")},
                   .backend = "nccl",
                   .size = leading_rank(after(message, " nranks ")).value_or(0),
                   .group_rank = leading_rank(after(message, " rank ")).value_or(-1),
                   .state = complete ? CommunicatorState::ready : CommunicatorState::creating};
  if (end.group_rank < 0 || end.group_rank >= end.size) return;
  if (const Communicator* parent = find(word_after(message, " parent "))) {
    // A hash, since the lineage itself would grow with every split.
    end.name = fmt::format("{:#x}", std::hash<std::string>{}(fmt::format(
                                        "{}/{}/{}", parent->name, word_after(message, "Count "),
                                        word_after(message, " color "))));
  }
  by_address[std::string{address}] = process.communicators.size();
  process.communicators.push_back(std::move(end));
}

void NcclDebugReader::Writer::read_call(std::string_view message) {
  Communicator* end = find(word_after(message, " comm "));
  if (end == nullptr) return;
  const Operation op = logged_operation(message, end->size);
  if (is_transfer(op.kind) || op.count == 0) return;
  std::vector<Call>& kept = end->collectives.edit();
  if (kept.size() == 2 * kept_calls) kept.erase(kept.begin(), kept.begin() + kept_calls);
  kept.push_back(
      {.seq = ++end->collective_count, .order = ++calls, .op = op, .state = CallState::finished});
}

std::vector<ImportedJob> NcclDebugReader::finish() && {
  std::vector<NcclProcess> processes;
  processes.reserve(writers_.size());
  std::uint64_t calls = 0;
  for (Writer& writer : writers_) {
    calls += writer.calls;
    processes.push_back(std::move(writer.process));
  }
  std::vector<ImportedJob> jobs = jobs_of_nccl_processes(std::move(processes));
  for (ImportedJob& job : jobs) {
    job.gaps.insert(calls == 0
                        ? "NCCL's log shows no collective. NCCL_DEBUG_SUBSYS=INIT,COLL "
                          "makes it list them."
                        : "NCCL's log shows which calls were made, not which finished. If it "
                          "was saved while the job ran, or lacks lines, a rank may only "
                          "seem to be behind.");
  }
  return jobs;
}

}  // namespace ddpdiag
