// NCCL's stand-in, with all ranks in one process: data, hangs, groups and the life of
// communicators.
#include <array>
#include <cstdlib>

#include "tests/support.h"

namespace {

struct Rank {
  int number;
  ncclComm_t comm;
  cudaStream_t stream;
  int* data;

  ncclResult_t all_reduce(size_t count = 1, ncclDataType_t type = ncclInt) const {
    return ncclAllReduce(data, data, count, type, ncclSum, comm, stream);
  }
  ncclResult_t send(int peer) const { return ncclSend(data, 1, ncclInt, peer, comm, stream); }
  ncclResult_t receive(int peer) const {
    return ncclRecv(data + 1, 1, ncclInt, peer, comm, stream);
  }
  [[nodiscard]] Ints result(int count) const {
    CUDA_OK(cudaStreamSynchronize(stream));
    return {data, data + count};
  }
};

// Rank r starts with 10r + 1, 10r + 2, ... on device r.
struct Job {
  explicit Job(int size) {
    std::vector<ncclComm_t> comms(static_cast<size_t>(size));
    NCCL_OK(ncclCommInitAll(comms.data(), size, nullptr));
    for (int r = size - 1; r >= 0; --r) {
      CUDA_OK(cudaSetDevice(r));
      int* data = on_device({10 * r + 1, 10 * r + 2, 10 * r + 3, 10 * r + 4});
      ranks.insert(ranks.begin(), {r, comms[static_cast<size_t>(r)], new_stream(), data});
    }
  }
  ~Job() {
    unsetenv("SIMULATED_DEVICE_FAULT");
    for (const Rank& rank : ranks) ncclCommAbort(rank.comm);
  }

  void each(const std::function<ncclResult_t(const Rank&)>& call) const {
    for (const Rank& rank : ranks) NCCL_OK(call(rank));
  }
  const Rank& operator[](size_t rank) const { return ranks[rank]; }

  std::vector<Rank> ranks;
};

ncclResult_t state_of(ncclComm_t comm) {
  ncclResult_t state = ncclInternalError;
  NCCL_OK(ncclCommGetAsyncError(comm, &state));
  return state;
}

void wait_for_state(ncclComm_t comm, ncclResult_t wanted) {
  while (state_of(comm) != wanted) std::this_thread::yield();
}

int rank_in(ncclComm_t comm) {
  int rank = -1;
  NCCL_OK(ncclCommUserRank(comm, &rank));
  return rank;
}

ncclComm_t start_non_blocking(const ncclUniqueId& id, int rank) {
  ncclConfig_t config = NCCL_CONFIG_INITIALIZER;
  config.blocking = 0;
  ncclComm_t comm = nullptr;
  CUDA_OK(cudaSetDevice(rank));
  REQUIRE(ncclCommInitRankConfig(&comm, 2, id, rank, &config) == ncclInProgress);
  CUDA_OK(cudaSetDevice(0));
  return comm;
}

ncclUniqueId new_id() {
  ncclUniqueId id;
  NCCL_OK(ncclGetUniqueId(&id));
  return id;
}

}  // namespace

TEST_CASE("collectives move the data that they should") {
  const Job job{2};
  const auto check = [&](const Ints& first, const Ints& second, auto collective, auto... options) {
    job.each([&](const Rank& r) {
      return collective(r.data, r.data, 2, ncclInt, options..., r.comm, r.stream);
    });
    CHECK(job[0].result(4) == first);
    CHECK(job[1].result(4) == second);
  };
  SUBCASE("sum") { check({12, 14, 3, 4}, {12, 14, 13, 14}, ncclAllReduce, ncclSum); }
  SUBCASE("average") { check({6, 7, 3, 4}, {6, 7, 13, 14}, ncclAllReduce, ncclAvg); }
  SUBCASE("reduce") { check({1, 2, 3, 4}, {11, 24, 13, 14}, ncclReduce, ncclProd, 1); }
  SUBCASE("reduce-scatter") { check({1, 2, 3, 4}, {3, 4, 13, 14}, ncclReduceScatter, ncclMin); }
  SUBCASE("broadcast") { check({11, 12, 3, 4}, {11, 12, 13, 14}, ncclBroadcast, 1); }
  SUBCASE("all-gather") { check({1, 2, 11, 12}, {1, 2, 11, 12}, ncclAllGather); }
  SUBCASE("all-to-all") { check({1, 2, 11, 12}, {3, 4, 13, 14}, ncclAlltoAll); }
  SUBCASE("gather") { check({1, 2, 11, 12}, {11, 12, 13, 14}, ncclGather, 0); }
  SUBCASE("scatter") { check({1, 2, 3, 4}, {3, 4, 13, 14}, ncclScatter, 0); }
}

TEST_CASE("a collective returns at once and holds its stream until the last rank comes") {
  const Job job{8};
  for (size_t rank = 0; rank < 7; ++rank) NCCL_OK(job[rank].all_reduce());
  CHECK(is_stuck(job[0].stream));
  NCCL_OK(job[7].all_reduce());
  CHECK(job[0].result(1) == Ints{288});
}

TEST_CASE("a mismatch hangs every rank until it aborts") {
  const Job job{2};
  const Rank& odd = job[1];
  NCCL_OK(ncclBcast(job[0].data, 1, ncclInt, 0, job[0].comm, job[0].stream));
  SUBCASE("kind") { NCCL_OK(odd.all_reduce()); }
  SUBCASE("count") { NCCL_OK(ncclBcast(odd.data, 2, ncclInt, 0, odd.comm, odd.stream)); }
  SUBCASE("type") { NCCL_OK(ncclBcast(odd.data, 1, ncclFloat, 0, odd.comm, odd.stream)); }
  SUBCASE("root") { NCCL_OK(ncclBcast(odd.data, 1, ncclInt, 1, odd.comm, odd.stream)); }
  CHECK(is_stuck(job[0].stream));
  NCCL_OK(ncclCommAbort(job[0].comm));
  CHECK(cudaStreamQuery(job[0].stream) == cudaSuccess);
  CHECK(is_stuck(odd.stream));
  CHECK(state_of(odd.comm) == ncclSuccess);
}

TEST_CASE("an empty collective is dropped") {
  const Job job{2};
  NCCL_OK(job[0].all_reduce(0));
  CHECK(cudaStreamQuery(job[0].stream) == cudaSuccess);
}

TEST_CASE("a communicator's kernels keep their order across streams") {
  const Job job{2};
  Rank elsewhere = job[0];
  elsewhere.stream = new_stream();
  Gate gate{elsewhere.stream};
  NCCL_OK(elsewhere.all_reduce(2));
  NCCL_OK(job[0].all_reduce(1));
  NCCL_OK(job[1].all_reduce(2));
  NCCL_OK(job[1].all_reduce(1));
  CHECK(is_stuck(job[0].stream));
  gate.open();
  CHECK(job[0].result(2) == Ints{24, 14});
}

TEST_CASE("ranks that both receive first hang, unless the calls are grouped") {
  const Job job{2};
  bool grouped = false;
  SUBCASE("one by one") {}
  SUBCASE("grouped") { grouped = true; }
  for (const Rank& rank : job.ranks) {
    if (grouped) NCCL_OK(ncclGroupStart());
    NCCL_OK(rank.receive(1 - rank.number));
    NCCL_OK(rank.send(1 - rank.number));
    if (grouped) NCCL_OK(ncclGroupEnd());
  }
  CHECK((grouped ? job[0].result(2) == Ints{1, 11} : is_stuck(job[0].stream)));
}

TEST_CASE("groups nest, belong to their thread, and launch at the outermost end") {
  const Job job{2};
  NCCL_OK(ncclGroupStart());
  NCCL_OK(ncclGroupStart());
  NCCL_OK(job[0].all_reduce());
  NCCL_OK(ncclGroupEnd());
  CHECK(std::async(std::launch::async, ncclGroupEnd).get() == ncclInvalidUsage);
  CHECK(cudaStreamQuery(job[0].stream) == cudaSuccess);
  NCCL_OK(ncclGroupEnd());
  CHECK(is_stuck(job[0].stream));
}

TEST_CASE("one bad call fails its whole group") {
  const Job job{2};
  NCCL_OK(ncclGroupStart());
  NCCL_OK(job[0].all_reduce());
  CHECK(job[0].send(2) == ncclInvalidArgument);
  CHECK(ncclGroupEnd() == ncclInvalidArgument);
  CHECK(cudaStreamQuery(job[0].stream) == cudaSuccess);
}

TEST_CASE("a non-blocking communicator is in progress, and unusable, until its peer comes") {
  const ncclUniqueId id = new_id();
  ncclComm_t first = start_non_blocking(id, 0);
  int count = 0;
  CHECK(state_of(first) == ncclInProgress);
  CHECK(ncclCommCount(first, &count) == ncclInvalidArgument);
  ncclComm_t second = start_non_blocking(id, 1);
  wait_for_state(first, ncclSuccess);
  wait_for_state(second, ncclSuccess);
  NCCL_OK(ncclCommCount(first, &count));
  CHECK(count == 2);

  ncclComm_t child = first;
  NCCL_OK(ncclCommSplit(first, 0, 0, &child, nullptr));
  CHECK(child == nullptr);
  CHECK(state_of(first) == ncclInProgress);
  NCCL_OK(ncclCommAbort(first));
  CHECK(ncclCommFinalize(second) == ncclInProgress);
  wait_for_state(second, ncclSuccess);
  NCCL_OK(ncclCommDestroy(second));
}

TEST_CASE("abort ends an initialization that waits for a peer, and accepts null") {
  NCCL_OK(ncclCommAbort(start_non_blocking(new_id(), 0)));
  NCCL_OK(ncclCommAbort(nullptr));
}

TEST_CASE("two ranks cannot share a device") {
  std::array<ncclComm_t, 2> comms{};
  CHECK(ncclCommInitAll(comms.data(), 2, Ints{3, 3}.data()) == ncclInvalidUsage);
}

TEST_CASE("a split orders by key, and waits for the ranks that take no part") {
  const Job job{3};
  std::array<ncclComm_t, 3> children{nullptr, job[1].comm, nullptr};
  const auto members = [&] {
    ncclGroupStart();
    ncclCommSplit(job[0].comm, 5, 9, children.data(), nullptr);
    ncclCommSplit(job[2].comm, 5, 1, &children[2], nullptr);
    ncclGroupEnd();
  };
  CHECK(blocks_until(members, [&] {
    NCCL_OK(ncclCommSplit(job[1].comm, NCCL_SPLIT_NOCOLOR, 0, &children[1], nullptr));
  }));
  CHECK(children[1] == nullptr);
  CHECK(rank_in(children[0]) == 1);
  CHECK(rank_in(children[2]) == 0);
}

TEST_CASE("a shrink with abort frees the survivors of a missing rank") {
  Job job{3};
  int missing = 0;
  std::array<Rank, 2> survivors{job[1], job[2]};
  for (const Rank& rank : survivors) NCCL_OK(rank.all_reduce());
  NCCL_OK(ncclGroupStart());
  for (Rank& rank : survivors) {
    NCCL_OK(ncclCommShrink(rank.comm, &missing, 1, &rank.comm, nullptr, NCCL_SHRINK_ABORT));
  }
  NCCL_OK(ncclGroupEnd());
  for (const Rank& rank : survivors) NCCL_OK(rank.all_reduce());
  CHECK(rank_in(survivors[1].comm) == 1);
  CHECK(survivors[0].result(1) == Ints{32});
}

TEST_CASE("a revoked communicator lets its stream go on and takes no more work") {
  const Job job{2};
  NCCL_OK(job[0].all_reduce());
  NCCL_OK(ncclCommRevoke(job[0].comm, NCCL_REVOKE_DEFAULT));
  CHECK(cudaStreamQuery(job[0].stream) == cudaSuccess);
  CHECK(job[0].all_reduce() == ncclInvalidUsage);
}

TEST_CASE("destroy waits for the communicator's kernels") {
  const Job job{2};
  NCCL_OK(job[0].all_reduce());
  CHECK(blocks_until([&] { ncclCommDestroy(job[0].comm); }, [&] { NCCL_OK(job[1].all_reduce()); }));
}

TEST_CASE("a captured collective runs at each launch, and its graph holds up destroy") {
  const Job job{2};
  cudaGraph_t graph = nullptr;
  cudaGraphExec_t exec = nullptr;
  CUDA_OK(cudaStreamBeginCapture(job[0].stream, cudaStreamCaptureModeGlobal));
  NCCL_OK(job[0].all_reduce());
  CUDA_OK(cudaStreamEndCapture(job[0].stream, &graph));
  CUDA_OK(cudaGraphInstantiate(&exec, graph));
  CUDA_OK(cudaGraphDestroy(graph));
  for (int launch = 0; launch < 2; ++launch) {
    CUDA_OK(cudaGraphLaunch(exec, job[0].stream));
    NCCL_OK(job[1].all_reduce());
  }
  CHECK(job[0].result(1) == Ints{24});
  CHECK(blocks_until([&] { ncclCommDestroy(job[0].comm); }, [&] { cudaGraphExecDestroy(exec); }));
}

TEST_CASE("a stalled link hangs what crosses it, silently, from the launch that was asked for") {
  const Job job{3};
  setenv("SIMULATED_DEVICE_FAULT", "stall-link 0 1 after 1", 1);
  job.each([](const Rank& rank) { return rank.all_reduce(); });
  NCCL_OK(job[0].send(2));
  NCCL_OK(job[2].receive(0));
  CHECK(job[2].result(2) == Ints{33, 33});
  job.each([](const Rank& rank) { return rank.all_reduce(); });
  CHECK(is_stuck(job[2].stream));
  CHECK(state_of(job[0].comm) == ncclSuccess);
}

TEST_CASE("a lost peer is an asynchronous error on the other ranks") {
  const Job job{2};
  setenv("SIMULATED_DEVICE_FAULT", "lose-peer 1", 1);
  job.each([](const Rank& rank) { return rank.all_reduce(); });
  wait_for_state(job[0].comm, ncclRemoteError);
  CHECK(is_stuck(job[0].stream));
  CHECK(state_of(job[1].comm) == ncclSuccess);
  CHECK(job[0].all_reduce() == ncclRemoteError);
}

TEST_CASE("a misspelt fault fails the call, so that a test cannot pass without it") {
  const Job job{2};
  setenv("SIMULATED_DEVICE_FAULT", "stall-link 0", 1);
  CHECK(job[0].all_reduce() == ncclInvalidUsage);
}
