// Every rank sends every peer one message for each operation: what it thinks the operation is,
// followed by the data that this peer needs from it.
#include "nccl/operation.h"

#include <algorithm>
#include <cstring>

#include "nccl/reduction.h"

namespace device::nccl {
namespace {

// The reduction is not in here: NCCL does not hang on that, it computes something wrong.
struct Signature {
  size_t count;
  Kind kind;
  ncclDataType_t type;
  int64_t root;

  bool operator==(const Signature&) const = default;
};

Signature signature_of(const Operation& op) {
  if (op.point_to_point()) return {op.count, Kind::send, op.type, 0};
  return {op.count, op.kind, op.type, op.root};
}

size_t block_size(const Operation& op) { return op.count * size_of(op.type); }

std::span<const char> data_for(const Operation& op, int rank, int peer) {
  const auto block = [&](int index) {
    const auto* input = static_cast<const char*>(op.input);
    return std::span{input + static_cast<size_t>(index) * block_size(op), block_size(op)};
  };
  constexpr std::span<const char> kNothing;
  switch (op.kind) {
    case Kind::all_reduce:
    case Kind::all_gather:
    case Kind::send:
      return block(0);
    case Kind::reduce_scatter:
    case Kind::all_to_all:
      return block(peer);
    case Kind::broadcast:
      return rank == op.root ? block(0) : kNothing;
    case Kind::scatter:
      return rank == op.root ? block(peer) : kNothing;
    case Kind::reduce:
    case Kind::gather:
      return peer == op.root ? block(0) : kNothing;
    case Kind::receive:
      break;
  }
  return kNothing;
}

void post(Links& links, const Operation& op, int rank, int peer, Channel channel) {
  const Signature signature = signature_of(op);
  const auto data = data_for(op, rank, peer);
  Bytes message(sizeof signature + data.size());
  std::memcpy(message.data(), &signature, sizeof signature);
  std::copy(data.begin(), data.end(), message.begin() + sizeof signature);
  links.send(peer, channel, message);
}

Bytes collect(Links& links, const Operation& op, int peer, Channel channel) {
  Bytes message = links.receive(peer, channel);
  Signature theirs{};
  std::memcpy(&theirs, message.data(), sizeof theirs);
  if (theirs != signature_of(op)) links.hang();
  message.erase(message.begin(), message.begin() + sizeof theirs);
  return message;
}

void start(Links& links, const Operation& op, int rank, int size) {
  if (op.point_to_point()) {
    post(links, op, rank, op.root, op.kind == Kind::send ? Channel::sent : Channel::receiving);
    return;
  }
  for (int peer = 0; peer < size; ++peer) post(links, op, rank, peer, Channel::collective);
}

void finish(Links& links, const Operation& op, int size) {
  std::vector<Bytes> parts;
  if (op.point_to_point()) {
    const Channel channel = op.kind == Kind::send ? Channel::receiving : Channel::sent;
    parts.push_back(collect(links, op, op.root, channel));
  } else {
    for (int peer = 0; peer < size; ++peer) {
      parts.push_back(collect(links, op, peer, Channel::collective));
    }
  }
  if (op.reduces()) return reduce(parts, op.type, op.reduction, op.output);
  auto* output = static_cast<char*>(op.output);
  for (const Bytes& part : parts) output = std::copy(part.begin(), part.end(), output);
}

}  // namespace

void exchange(Links& links, int rank, int size, std::span<const Operation> operations) {
  for (const Operation& op : operations) start(links, op, rank, size);
  for (const Operation& op : operations) finish(links, op, size);
}

}  // namespace device::nccl
