// NVIDIA's NCCL on the simulated device. A test named for a transport runs only on that one.
#include <chrono>
#include <cstdlib>
#include <fstream>
#include <sstream>
#include <string>

#include "tests/ranks.h"

using namespace std::chrono_literals;

namespace {

// Enough for several chunks on every channel, and a multiple of nothing.
constexpr size_t kLarge = 2'500'003;

int element(int rank, size_t index) { return 1000 * rank + static_cast<int>(index % 997); }
int sum_of_three(size_t index) { return 3 * element(1, index); }

int* filled(int rank, size_t count) {
  int* memory = nullptr;
  CUDA_OK(cudaMalloc(&memory, count * sizeof(int)));
  for (size_t i = 0; i < count; ++i) memory[i] = element(rank, i);
  return memory;
}

template <typename Expected>
void require_result(const RankProcess& self, const int* result, size_t count, Expected expected) {
  self.finish();
  size_t right = 0;
  while (right < count && result[right] == expected(right)) ++right;
  REQUIRE(right == count);
}

void check_collectives(const RankProcess& self, size_t count) {
  const int* in = filled(self.rank, 3 * count);
  int* out = filled(-1, 3 * count);
  NCCL_OK(ncclAllReduce(in, out, count, ncclInt, ncclSum, self.comm, self.stream));
  require_result(self, out, count, sum_of_three);
  NCCL_OK(ncclBroadcast(in, out, count, ncclInt, 1, self.comm, self.stream));
  require_result(self, out, count, [](size_t i) { return element(1, i); });
  NCCL_OK(ncclReduce(in, out, count, ncclInt, ncclSum, 2, self.comm, self.stream));
  require_result(self, out, count,
                 [&](size_t i) { return self.rank == 2 ? sum_of_three(i) : element(1, i); });
  NCCL_OK(ncclAllGather(in, out, count, ncclInt, self.comm, self.stream));
  require_result(self, out, 3 * count,
                 [&](size_t i) { return element(static_cast<int>(i / count), i % count); });
  const size_t mine = static_cast<size_t>(self.rank) * count;
  NCCL_OK(ncclReduceScatter(in, out, count, ncclInt, ncclSum, self.comm, self.stream));
  require_result(self, out, count, [&](size_t i) { return sum_of_three(mine + i); });
  NCCL_OK(ncclAlltoAll(in, out, count, ncclInt, self.comm, self.stream));
  require_result(self, out, 3 * count,
                 [&](size_t i) { return element(static_cast<int>(i / count), mine + i % count); });
}

// Reduces -6 on rank 0 with 2 on rank 1.
template <typename T>
double reduced(const RankProcess& self, ncclDataType_t type, ncclRedOp_t op) {
  auto* value = reinterpret_cast<T*>(on_device({0, 0}));
  *value = static_cast<T>(self.rank == 0 ? -6.0F : 2.0F);
  NCCL_OK(ncclAllReduce(value, value, 1, type, op, self.comm, self.stream));
  self.finish();
  return static_cast<float>(*value);
}

template <typename T>
void check_reductions(const RankProcess& self, ncclDataType_t type) {
  CAPTURE(type);
  REQUIRE(reduced<T>(self, type, ncclSum) == -4);
  REQUIRE(reduced<T>(self, type, ncclProd) == -12);
  REQUIRE(reduced<T>(self, type, ncclMin) == -6);
  REQUIRE(reduced<T>(self, type, ncclMax) == 2);
  REQUIRE(reduced<T>(self, type, ncclAvg) == -2);
}

// More works than fit into a kernel's arguments.
constexpr size_t kMany = 100;

void start_many_sums(const RankProcess& self, int* values) {
  NCCL_OK(ncclGroupStart());
  for (int* value = values; value < values + kMany; ++value) {
    NCCL_OK(ncclAllReduce(value, value, 1, ncclInt, ncclSum, self.comm, self.stream));
  }
  NCCL_OK(ncclGroupEnd());
}

// Rank `from` sends its number to rank `to`, which returns where it will be.
int* start_transfer(const RankProcess& self, int from, int to) {
  int* value = on_device({self.rank});
  if (self.rank == from) NCCL_OK(ncclSend(value, 1, ncclInt, to, self.comm, self.stream));
  if (self.rank == to) NCCL_OK(ncclRecv(value, 1, ncclInt, from, self.comm, self.stream));
  return value;
}

// The pause is many times what a small collective takes.
bool stays_busy(const RankProcess& self) {
  self.meet();
  std::this_thread::sleep_for(300ms);
  const bool busy = cudaStreamQuery(self.stream) == cudaErrorNotReady;
  self.meet();
  return busy;
}

void wait_while_state_is(const RankProcess& self, ncclResult_t state) {
  while (self.state() == state) std::this_thread::sleep_for(1ms);
}

void start_non_blocking_init(RankProcess& self) {
  ncclConfig_t config = NCCL_CONFIG_INITIALIZER;
  config.blocking = 0;
  REQUIRE(ncclCommInitRankConfig(&self.comm, self.size, self.shared.id, self.rank, &config) ==
          ncclInProgress);
}

void require_connections_via(const char* transport) {
  on_ranks(2, [&](RankProcess& self) {
    const std::string log = "/proc/self/fd/" + std::to_string(memfd_create("log", 0));
    setenv("NCCL_DEBUG", "INFO", 1);
    setenv("NCCL_DEBUG_FILE", log.c_str(), 1);
    self.join();
    REQUIRE(self.sum() == 3);
    std::ostringstream text;
    text << std::ifstream{log}.rdbuf();
    REQUIRE(text.str().find(std::string{"via "} + transport) != std::string::npos);
  });
}

ncclResult_t join_on_device_zero(RankProcess& self) {
  self.prepare(0);
  return ncclCommInitRank(&self.comm, self.size, self.shared.id, self.rank);
}

void lose_rank_one(RankProcess& self) {
  setenv("SIMULATED_DEVICE_FAULT", "lose-peer 1 after 1", 1);
  self.join();
  REQUIRE(self.sum() == 3);
  self.start_sum();
}

}  // namespace

TEST_CASE("sockets: NCCL says that it uses them") { require_connections_via("NET/Socket"); }
TEST_CASE("p2p: NCCL says that it uses it") { require_connections_via("P2P"); }

TEST_CASE("collectives of any size move the data that they should") {
  on_ranks(3, [](RankProcess& self) {
    self.join();
    for (const size_t count : {size_t{1}, size_t{20'001}, kLarge}) check_collectives(self, count);
    int* values = filled(self.rank, kMany);
    start_many_sums(self, values);
    require_result(self, values, kMany, sum_of_three);
    NCCL_OK(ncclCommDestroy(self.comm));
  });
}

TEST_CASE("every operator works on every type") {
  on_ranks(2, [](RankProcess& self) {
    self.join();
    check_reductions<int8_t>(self, ncclInt8);
    check_reductions<int32_t>(self, ncclInt32);
    check_reductions<int64_t>(self, ncclInt64);
    check_reductions<__half>(self, ncclFloat16);
    check_reductions<__nv_bfloat16>(self, ncclBfloat16);
    check_reductions<float>(self, ncclFloat32);
    check_reductions<double>(self, ncclFloat64);
    REQUIRE(reduced<int32_t>(self, ncclUint32, ncclMax) == -6);
    ncclRedOp_t tripled{};
    NCCL_OK(
        ncclRedOpCreatePreMulSum(&tripled, on_device({3}), ncclInt, ncclScalarDevice, self.comm));
    REQUIRE(reduced<int32_t>(self, ncclInt, tripled) == -12);
  });
}

TEST_CASE("the first collective blocks the host until its peer comes, and later ones do not") {
  on_ranks(2, [](RankProcess& self) {
    self.join();
    if (self.rank == 0) {
      auto first = std::async(std::launch::async, [&] { return self.start_sum(); });
      REQUIRE(first.wait_for(300ms) == std::future_status::timeout);
      self.meet();
      first.get();
      self.start_sum();
    } else {
      self.meet();
      REQUIRE(self.sum() == 3);
    }
    REQUIRE(stays_busy(self) == (self.rank == 0));
  });
}

TEST_CASE("a thread that waits for a stream spins") {
  on_ranks(1, [](RankProcess& self) {
    self.prepare(0);
    Gate gate{self.stream};
    std::jthread waiter{[&] { self.finish(); }};
    clockid_t clock{};
    REQUIRE(pthread_getcpuclockid(waiter.native_handle(), &clock) == 0);
    for (timespec used{}; used.tv_sec == 0 && used.tv_nsec < 5'000'000;
         clock_gettime(clock, &used)) {
      std::this_thread::sleep_for(1ms);
    }
    gate.open();
  });
}

TEST_CASE("a split makes communicators of its colours") {
  on_ranks(3, [](RankProcess& self) {
    self.join();
    NCCL_OK(ncclCommSplit(self.comm, self.rank % 2, 0, &self.comm, nullptr));
    REQUIRE(self.sum() == (self.rank == 1 ? 2 : 4));
  });
}

TEST_CASE("a non-blocking init is in progress until its peer comes") {
  on_ranks(2, [](RankProcess& self) {
    self.prepare(self.rank);
    if (self.rank == 0) {
      start_non_blocking_init(self);
      std::this_thread::sleep_for(300ms);
      REQUIRE(self.state() == ncclInProgress);
    }
    self.meet();
    if (self.rank == 1) start_non_blocking_init(self);
    wait_while_state_is(self, ncclInProgress);
    int* value = on_device({self.rank + 1});
    REQUIRE(ncclAllReduce(value, value, 1, ncclInt, ncclSum, self.comm, self.stream) ==
            ncclInProgress);
    wait_while_state_is(self, ncclInProgress);
    require_result(self, value, 1, [](size_t) { return 3; });
  });
}

TEST_CASE("abort ends a kernel that waits for a peer") {
  on_ranks(2, [](RankProcess& self) {
    self.join();
    REQUIRE(self.sum() == 3);
    if (self.rank == 0) self.start_sum();
    REQUIRE(stays_busy(self) == (self.rank == 0));
    NCCL_OK(ncclCommAbort(self.comm));
    self.finish();
  });
}

TEST_CASE("captured collectives run at each launch of their graph, between other calls") {
  on_ranks(2, [](RankProcess& self) {
    self.join();
    int* values = filled(0, kMany);
    cudaGraph_t graph = nullptr;
    cudaGraphExec_t exec = nullptr;
    CUDA_OK(cudaStreamBeginCapture(self.stream, cudaStreamCaptureModeGlobal));
    start_many_sums(self, values);
    CUDA_OK(cudaStreamEndCapture(self.stream, &graph));
    CUDA_OK(cudaGraphInstantiate(&exec, graph));
    for (int launch = 0; launch < 3; ++launch) {
      CUDA_OK(cudaGraphLaunch(exec, self.stream));
      REQUIRE(self.sum() == 3);
    }
    require_result(self, values, kMany, [](size_t i) { return 8 * element(0, i); });
    CUDA_OK(cudaGraphExecDestroy(exec));
    CUDA_OK(cudaGraphDestroy(graph));
    NCCL_OK(ncclCommDestroy(self.comm));
  });
}

TEST_CASE("a stalled link hangs what crosses it, silently, and nothing else") {
  on_ranks(3, [](RankProcess& self) {
    self.join();
    REQUIRE(self.sum() == 6);
    setenv("SIMULATED_DEVICE_FAULT", "stall-link 0 1", 1);
    require_result(self, start_transfer(self, 0, 2), 1, [&](size_t) { return self.rank % 2; });
    start_transfer(self, 0, 1);
    if (self.rank != 1) self.finish();  // a small send does not wait for its receive
    REQUIRE(stays_busy(self) == (self.rank == 1));
    self.start_sum();
    REQUIRE(stays_busy(self));
    REQUIRE(self.state() == ncclSuccess);
    NCCL_OK(ncclCommAbort(self.comm));
  });
}

TEST_CASE("sockets: a lost peer is an error on the rank that receives from it") {
  on_ranks(2, [](RankProcess& self) {
    lose_rank_one(self);
    if (self.rank == 0) wait_while_state_is(self, ncclSuccess);
    REQUIRE(stays_busy(self));
    REQUIRE(self.state() == (self.rank == 0 ? ncclRemoteError : ncclSuccess));
  });
}

TEST_CASE("p2p: a lost peer falls silent") {
  on_ranks(2, [](RankProcess& self) {
    lose_rank_one(self);
    REQUIRE(stays_busy(self));
    REQUIRE(self.state() == ncclSuccess);
  });
}

TEST_CASE("sockets: ranks can share a device") {
  on_ranks(2, [](RankProcess& self) {
    NCCL_OK(join_on_device_zero(self));
    REQUIRE(self.sum() == 3);
  });
}

TEST_CASE("p2p: ranks cannot share a device") {
  on_ranks(2, [](RankProcess& self) { REQUIRE(join_on_device_zero(self) == ncclInvalidUsage); });
}
