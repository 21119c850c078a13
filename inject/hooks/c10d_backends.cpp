// The collectives, sends and receives of c10d's Gloo and NCCL backends, and their groups' lives.
//
// Each class gets every method of the table, under every name that a release has used. One that
// PyTorch does not define is never called.
#include "inject/hooks/c10d_scopes.h"
#include "inject/hooks/hook.h"
#include "inject/record/batch.h"

using ddpdiag::inject::BackendOptions;
using ddpdiag::inject::CallScope;
using ddpdiag::inject::ChildScope;
using ddpdiag::inject::Described;
using ddpdiag::inject::GroupScope;
using ddpdiag::inject::NextFunction;
using ddpdiag::inject::TensorLists;
using ddpdiag::inject::Tensors;
using ddpdiag::inject::WorkPointer;
using ddpdiag::ring::Backend;
using ddpdiag::ring::Kind;
namespace batch = ddpdiag::inject::batch;

using at::Tensor;
using ddpdiag::inject::RowCounts;

// NOLINTBEGIN(bugprone-macro-parentheses)
// clang-format off
// X(method, parameters, arguments, kind, what to read)
#define BACKEND_CALLS(X, Class) \
  X(Class, allreduce,           (Tensors& t, const AllreduceOptions& o), (t, o), all_reduce, .of_first(t).by(o.reduction).within(o.timeout)) \
  X(Class, allreduce_sparse,    (Tensors& t, const AllreduceOptions& o), (t, o), all_reduce, .of_first(t).by(o.reduction).within(o.timeout)) \
  X(Class, allreduce_coalesced, (Tensors& t, const AllreduceCoalescedOptions& o), (t, o), all_reduce, .of(t).passing(t).by(o.reduction).within(o.timeout)) \
  X(Class, broadcast,           (Tensors& t, const BroadcastOptions& o), (t, o), broadcast, .of_first(t).at(o.root).within(o.timeout)) \
  X(Class, reduce,              (Tensors& t, const ReduceOptions& o), (t, o), reduce, .of_first(t).by(o.reduction).at(o.root).within(o.timeout)) \
  X(Class, allgather,           (TensorLists& out, Tensors& in, const AllgatherOptions& o), (out, in, o), all_gather, .of(out).passing(in).gathering(in, out).within(o.timeout)) \
  X(Class, allgather_coalesced, (TensorLists& out, Tensors& in, const AllgatherOptions& o), (out, in, o), all_gather, .of(out).passing(in).within(o.timeout)) \
  X(Class, _allgather_base,     (Tensor& out, Tensor& in, const AllgatherOptions& o), (out, in, o), all_gather, .of(out).passing(in).within(o.timeout)) \
  X(Class, all_gather_single,   (Tensor& out, Tensor& in, const AllgatherOptions& o), (out, in, o), all_gather, .of(out).passing(in).within(o.timeout)) \
  X(Class, allgather_into_tensor_coalesced, (Tensors& out, Tensors& in, const AllgatherOptions& o), (out, in, o), all_gather, .of(out).passing(in).within(o.timeout)) \
  X(Class, all_gather_single_coalesced,     (Tensors& out, Tensors& in, const AllgatherOptions& o), (out, in, o), all_gather, .of(out).passing(in).within(o.timeout)) \
  X(Class, gather,              (TensorLists& out, Tensors& in, const GatherOptions& o), (out, in, o), gather, .of_first(in).at(o.root).within(o.timeout)) \
  X(Class, gather_single,       (Tensor& out, Tensor& in, const GatherOptions& o), (out, in, o), gather, .of(in).passing(in).at(o.root).within(o.timeout)) \
  X(Class, scatter,             (Tensors& out, TensorLists& in, const ScatterOptions& o), (out, in, o), scatter, .of_first(out).at(o.root).within(o.timeout)) \
  X(Class, reduce_scatter,        (Tensors& out, TensorLists& in, const ReduceScatterOptions& o), (out, in, o), reduce_scatter, .of(in).scattering(in, out).by(o.reduction).within(o.timeout)) \
  X(Class, _reduce_scatter_base,  (Tensor& out, Tensor& in, const ReduceScatterOptions& o), (out, in, o), reduce_scatter, .of(in).passing(in).by(o.reduction).within(o.timeout)) \
  X(Class, reduce_scatter_single, (Tensor& out, Tensor& in, const ReduceScatterOptions& o), (out, in, o), reduce_scatter, .of(in).passing(in).by(o.reduction).within(o.timeout)) \
  X(Class, reduce_scatter_tensor_coalesced, (Tensors& out, Tensors& in, const ReduceScatterOptions& o), (out, in, o), reduce_scatter, .of(in).passing(in).by(o.reduction).within(o.timeout)) \
  X(Class, reduce_scatter_single_coalesced, (Tensors& out, Tensors& in, const ReduceScatterOptions& o), (out, in, o), reduce_scatter, .of(in).passing(in).by(o.reduction).within(o.timeout)) \
  X(Class, alltoall,          (Tensors& out, Tensors& in, const AllToAllOptions& o), (out, in, o), all_to_all, .of(in).exchanging({in}, {out}).within(o.timeout)) \
  X(Class, alltoall_base,     (Tensor& out, Tensor& in, RowCounts& a, RowCounts& b, const AllToAllOptions& o), (out, in, a, b, o), all_to_all, .of(in).passing(in).exchanging({{&in, 1}, &b}, {{&out, 1}, &a}).within(o.timeout)) \
  X(Class, all_to_all_single, (Tensor& out, Tensor& in, RowCounts& a, RowCounts& b, const AllToAllOptions& o), (out, in, a, b, o), all_to_all, .of(in).passing(in).exchanging({{&in, 1}, &b}, {{&out, 1}, &a}).within(o.timeout)) \
  X(Class, barrier,       (const BarrierOptions& o), (o), barrier, .within(o.timeout)) \
  X(Class, send,          (Tensors& t, int peer, int tag), (t, peer, tag), send, .of_first(t).at(peer, Class::has_tags ? tag : 0).routed_if(Class::has_pairs)) \
  X(Class, recv,          (Tensors& t, int peer, int tag), (t, peer, tag), recv, .of_first(t).at(peer, Class::has_tags ? tag : 0).routed_if(Class::has_pairs)) \
  X(Class, recvAnysource, (Tensors& t, int tag), (t, tag), recv, .of_first(t).at(-1, tag))
// clang-format on

#define WITH_THIS(...) (this, __VA_ARGS__)
#define NEXT(Class, method)            \
  static constinit NextFunction found; \
  const auto next = found.get(&Class::method, DDPDIAG_CALLER)

#define DECLARE_CALL(Class, method, parameters, ...) WorkPointer method parameters;

#define DEFINE_CALL(Class, method, parameters, arguments, kind, reading)                         \
  WorkPointer Class::method parameters {                                                         \
    NEXT(Class, method);                                                                         \
    CallScope scope{this, #kind, DDPDIAG_CALLER, [&] { return Described{Kind::kind} reading; }}; \
    WorkPointer result = next WITH_THIS arguments;                                               \
    scope.succeed(result.work);                                                                  \
    return result;                                                                               \
  }

#define DEFINE_GROUP_METHOD(Class, method, role, parameters, arguments) \
  void Class::method parameters {                                       \
    NEXT(Class, method);                                                \
    GroupScope scope{this, GroupScope::Method::role};                   \
    next arguments;                                                     \
    scope.succeed();                                                    \
  }

#define GLOO_BACKEND(Class)                                                  \
  class DDPDIAG_EXPORT Class {                                               \
    static constexpr bool has_pairs = false;                                 \
    static constexpr bool has_tags = true;                                   \
    BACKEND_CALLS(DECLARE_CALL, Class)                                       \
    void monitoredBarrier(const BarrierOptions& options, bool wait_for_all); \
  };                                                                         \
  BACKEND_CALLS(DEFINE_CALL, Class)

#define NCCL_BACKEND(Class, pairs)                                                    \
  class DDPDIAG_EXPORT Class {                                                        \
    static constexpr bool has_pairs = pairs;                                          \
    static constexpr bool has_tags = false;                                           \
    BACKEND_CALLS(DECLARE_CALL, Class)                                                \
    void init(c10::Device device);                                                    \
    void eagerConnectSingleDevice(c10::Device device);                                \
    void shutdown();                                                                  \
    void abort();                                                                     \
    void startCoalescing();                                                           \
    WorkPointer endCoalescing();                                                      \
  };                                                                                  \
  BACKEND_CALLS(DEFINE_CALL, Class)                                                   \
  DEFINE_GROUP_METHOD(Class, init, connect, (c10::Device device), (this, device))     \
  DEFINE_GROUP_METHOD(Class, eagerConnectSingleDevice, connect, (c10::Device device), \
                      (this, device))                                                 \
  DEFINE_GROUP_METHOD(Class, shutdown, close, (), (this))                             \
  DEFINE_GROUP_METHOD(Class, abort, close, (), (this))                                \
  void Class::startCoalescing() {                                                     \
    NEXT(Class, startCoalescing);                                                     \
    next(this);                                                                       \
    batch::open(batch::Holder::c10d);                                                 \
  }                                                                                   \
  WorkPointer Class::endCoalescing() {                                                \
    NEXT(Class, endCoalescing);                                                       \
    const CoalescingEnd end;                                                          \
    const GroupScope scope{this, GroupScope::Method::flush};                          \
    return next(this);                                                                \
  }
// NOLINTEND(bugprone-macro-parentheses)

namespace {

struct CoalescingEnd {
  ~CoalescingEnd() { batch::close(batch::Holder::c10d); }
};

}  // namespace

namespace c10d {

GLOO_BACKEND(ProcessGroupGloo)
NCCL_BACKEND(ProcessGroupNCCL, true)

namespace nccl2 {
NCCL_BACKEND(ProcessGroupNCCL, false)
}

void ProcessGroupGloo::monitoredBarrier(const BarrierOptions& options, bool wait_for_all) {
  NEXT(ProcessGroupGloo, monitoredBarrier);
  CallScope scope{this, "monitored_barrier", DDPDIAG_CALLER,
                  [&] { return Described{Kind::monitored_barrier}.within(options.timeout); }};
  ddpdiag::inject::this_thread().c10d.reached_peers = true;
  next(this, options, wait_for_all);
  scope.succeed(nullptr);
}

}  // namespace c10d

// Constructors and destructors have no address, so they go by their mangled names. Every
// constructor takes (store, rank, size, options), and class arguments are passed by address.
#define CONSTRUCTOR_HOOK(name, backend, keeps_options, symbol)                                     \
  DDPDIAG_CXX_HOOK(void, name, symbol,                                                             \
                   (void* self, void** store, int rank, int size, const BackendOptions** options), \
                   GroupScope scope(self, GroupScope::Constructor{backend, *store, rank, size,     \
                                                                  *options, keeps_options});       \
                   next(self, store, rank, size, options); scope.succeed())

#define DESTRUCTOR_HOOK(name, symbol)                                            \
  DDPDIAG_CXX_HOOK(void, name, symbol, (void* self),                             \
                   const GroupScope scope(self, GroupScope::Method::destructor); \
                   next(self))

#define STORE_POINTER \
  "N3c1013intrusive_ptrINS_5StoreENS1_6detail34intrusive_target_default_null_typeIS3_EEEE"
#define NCCL2_CONSTRUCTOR                                                                     \
  "_ZN4c10d5nccl216ProcessGroupNCCLC1EN3c1013intrusive_ptrINS_5StoreENS2_6detail34intrusive_" \
  "target_default_null_typeIS4_EEEEii"

CONSTRUCTOR_HOOK(construct_gloo, Backend::gloo, true,
                 "_ZN4c10d16ProcessGroupGlooC1ERK" STORE_POINTER "iiNS2_INS0_7OptionsENS5_ISA_EEEE")
CONSTRUCTOR_HOOK(construct_nccl_by_reference, Backend::nccl, true,
                 "_ZN4c10d16ProcessGroupNCCLC1ERK" STORE_POINTER "iiNS2_INS0_7OptionsENS5_ISA_EEEE")
CONSTRUCTOR_HOOK(construct_nccl, Backend::nccl, true,
                 "_ZN4c10d16ProcessGroupNCCLC1E" STORE_POINTER "iiNS2_INS0_7OptionsENS5_IS8_EEEE")
CONSTRUCTOR_HOOK(construct_nccl2_with_classic_options, Backend::nccl, false,
                 NCCL2_CONSTRUCTOR "NS3_INS_16ProcessGroupNCCL7OptionsENS6_ISA_EEEE")
CONSTRUCTOR_HOOK(construct_nccl2, Backend::nccl, false,
                 NCCL2_CONSTRUCTOR "NS3_INS_11NCCLOptionsENS6_IS9_EEEE")

DESTRUCTOR_HOOK(destroy_gloo, "_ZN4c10d16ProcessGroupGlooD1Ev")
DESTRUCTOR_HOOK(destroy_nccl, "_ZN4c10d16ProcessGroupNCCLD1Ev")
DESTRUCTOR_HOOK(destroy_nccl2, "_ZN4c10d5nccl216ProcessGroupNCCLD1Ev")

// These return an intrusive_ptr<Backend>, which is passed on as one to a Work is.
#define SPLIT_HOOK(name, symbol)                                                           \
  DDPDIAG_CXX_HOOK(                                                                        \
      WorkPointer, name, symbol,                                                           \
      (void* self, const void* store, const std::vector<int>& ranks, const void* options), \
      const ChildScope scope(self, ranks);                                                 \
      return next(self, store, ranks, options))

#define SHRINK_HOOK(name, symbol)                                                              \
  DDPDIAG_CXX_HOOK(                                                                            \
      WorkPointer, name, symbol,                                                               \
      (void* self, const std::vector<std::int64_t>& excluded, int flags, const void* options), \
      const ChildScope scope(self, excluded);                                                  \
      return next(self, excluded, flags, options))

#define SPLIT "5splitERK" STORE_POINTER "RKSt6vectorIiSaIiEERKNS2_INS_7Backend7OptionsENS5_ISG_EEEE"
#define SHRINK "6shrinkERKSt6vectorIlSaIlEEiRKN3c1013intrusive_ptrINS_7Backend7OptionsE"

SPLIT_HOOK(split_gloo, "_ZN4c10d16ProcessGroupGloo" SPLIT)
SPLIT_HOOK(split_nccl, "_ZN4c10d16ProcessGroupNCCL" SPLIT)
SPLIT_HOOK(split_nccl2,
           "_ZN4c10d5nccl216ProcessGroupNCCL5splitERKN3c1013intrusive_ptrINS_5StoreENS2_"
           "6detail34intrusive_target_default_null_typeIS4_EEEERKSt6vectorIiSaIiEERKNS3_INS_"
           "7Backend7OptionsENS6_ISH_EEEE")
SHRINK_HOOK(shrink_nccl, "_ZN4c10d16ProcessGroupNCCL" SHRINK
                         "NS6_6detail34intrusive_target_default_null_typeIS9_EEEE")
SHRINK_HOOK(shrink_nccl2, "_ZN4c10d5nccl216ProcessGroupNCCL" SHRINK
                          "NS7_6detail34intrusive_target_default_null_typeISA_EEEE")
