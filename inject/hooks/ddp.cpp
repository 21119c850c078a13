// DDP's Reducer and the autograd engine. The Reducer's constructor changes with most releases, so
// a model is first seen when its buckets are laid out.
#include <optional>

#include "inject/hooks/hook.h"
#include "inject/hooks/torch_abi.h"
#include "inject/record/recorder.h"
#include "inject/system/symbols.h"

namespace ddpdiag::inject {
namespace {

template <typename... Arguments>
void tell(void (*note)(Recorder&, Arguments...) noexcept,
          std::type_identity_t<Arguments>... arguments) {
  if (Recorder* running = recorder()) note(*running, arguments...);
}

// Runs at most once for a model, so the vector is left allocated: it is PyTorch's heap's to free.
template <typename String>
bool list_unused_with(const char* symbol, void* reducer, std::span<char> names) {
  const auto list = reinterpret_cast<ReturnedVector<String> (*)(void*)>(find_next(symbol, nullptr));
  if (list == nullptr) return false;
  const ReturnedVector<String> unused = list(reducer);
  for (const String& name : std::span{unused.first, unused.last}) {
    if (name.view().size() + 2 > names.size()) break;
    *std::ranges::copy(name.view(), names.begin()).out = '\n';
    names = names.subspan(name.view().size() + 1);
  }
  names[0] = '\0';
  return true;
}

#define REDUCER "_ZN4c10d7Reducer"

void list_unused(void* reducer, std::span<char> names) {
  if (!list_unused_with<NewString>(REDUCER "29getUnmarkedParamsForIterationB5cxx11Ev", reducer,
                                   names)) {
    list_unused_with<OldString>(REDUCER "29getUnmarkedParamsForIterationEv", reducer, names);
  }
}

// The outermost backward() of a user's thread. Checkpointing nests others inside it.
class BackwardScope {
 public:
  BackwardScope() {
    ThreadState& thread = this_thread();
    if (thread.in_backward || thread.is_autograd() || (recorder_ = recorder()) == nullptr) return;
    thread.in_backward = true;
    thread.model = {};
    site_ = current_site(*recorder_);
    calls_before_ = load(recorder_->header().call_count);
    add(recorder_->models.running_backwards, 1);
    store(recorder_->sites.backward, site_);
    wait_.emplace(recorder_, ring::Wait{.kind = ring::WaitKind::backward, .site = site_},
                  WaitAccounting::none);
    note_backward_begins(*recorder_);
  }
  BackwardScope(const BackwardScope&) = delete;

  ~BackwardScope() {
    if (recorder_ == nullptr) return;
    this_thread().in_backward = false;
    note_backward_ends(*recorder_);
    if (ring::Header& header = recorder_->header();
        returned_ && load(header.call_count) == calls_before_) {
      store(header.silent_backward.site, site_);
      add(header.silent_backward.count, 1);
    }
    // While another thread's backward runs, a half-reduced model may be that one's.
    if (add(recorder_->models.running_backwards, -1) == 0 && returned_) {
      note_backward_returned(*recorder_, site_, list_unused);
    }
  }

  template <typename Execute>
  ReturnedVector<at::Tensor> run(Execute execute) {
    ReturnedVector<at::Tensor> gradients = execute();
    returned_ = true;
    return gradients;
  }

 private:
  Recorder* recorder_ = nullptr;
  ring::Site site_ = 0;
  std::uint64_t calls_before_ = 0;
  bool returned_ = false;
  std::optional<WaitScope> wait_;
};

struct BucketScope {
  const void* reducer;

  explicit BucketScope(const void* of) : reducer{of} { tell(note_bucket_begins, reducer); }
  BucketScope(const BucketScope&) = delete;
  ~BucketScope() { tell(note_bucket_ends, reducer); }
};

WaitScope wait_for_buckets(const void* reducer) {
  Recorder* running = recorder();
  return {running, running != nullptr ? note_buckets_complete(*running, reducer) : ring::Wait{}};
}

}  // namespace

// DDP's constructor checks shapes across its group just before it makes the Reducer.
DDPDIAG_CXX_HOOK(
    void, verify_parameters,
    "_ZN4c10d30verify_params_across_processesERKN3c1013intrusive_ptrINS_12ProcessGroupE"
    "NS0_6detail34intrusive_target_default_null_typeIS2_EEEERKSt6vectorIN2at6TensorESaI"
    "SB_EERKSt8optionalISt8weak_ptrINS_6LoggerEEE",
    (const void* group, const void* parameters, const void* logger),
    this_thread().last_group = nullptr;
    next(group, parameters, logger); this_thread().model_group = this_thread().last_group)

DDPDIAG_CXX_HOOK(void, initialize_buckets,
                 REDUCER "18initialize_bucketsESt6vectorIS1_ImSaImEESaIS3_EE",
                 (void* reducer, std::vector<std::vector<std::size_t>>& buckets),
                 tell(note_buckets, reducer, buckets.size());
                 next(reducer, buckets))

DDPDIAG_CXX_HOOK(void, destroy_reducer, REDUCER "D1Ev", (void* reducer),
                 tell(note_model_destroyed, reducer);
                 next(reducer))

DDPDIAG_CXX_HOOK(void, prepare_for_forward, REDUCER "19prepare_for_forwardEv", (void* reducer),
                 tell(note_forward_begins, reducer);
                 next(reducer))

// Despite its name, this runs at the end of DDP's forward.
DDPDIAG_CXX_HOOK(void, prepare_for_backward,
                 REDUCER "20prepare_for_backwardERKSt6vectorIN2at6TensorESaIS3_EE",
                 (void* reducer, const void* outputs), tell(note_forward_ends, reducer);
                 next(reducer, outputs))

DDPDIAG_CXX_HOOK(void, mark_variable_ready, REDUCER "19mark_variable_readyEm",
                 (void* reducer, std::size_t index), tell(note_gradient_ready, reducer);
                 next(reducer, index))

DDPDIAG_CXX_HOOK(void, all_reduce_bucket, REDUCER "17all_reduce_bucketERNS0_6BucketE",
                 (void* reducer, void* bucket), const BucketScope scope{reducer};
                 next(reducer, bucket))

DDPDIAG_CXX_HOOK(void, finalize_backward, REDUCER "17finalize_backwardEv", (void* reducer),
                 const WaitScope scope = wait_for_buckets(reducer);
                 next(reducer))

#define EXECUTE                                                                              \
  "_ZN5torch8autograd6Engine7executeERKSt6vectorINS0_4EdgeESaIS3_EERKS2_IN2at6TensorESaIS9_" \
  "EEbbbS7_"

DDPDIAG_CXX_HOOK(ReturnedVector<at::Tensor>, execute, EXECUTE,
                 (void* engine, const void* roots, const void* inputs, bool keep, bool create,
                  bool accumulate, const void* outputs),
                 return BackwardScope{}.run([&] {
                   return next(engine, roots, inputs, keep, create, accumulate, outputs);
                 }))

// Newer releases add a flag.
DDPDIAG_CXX_HOOK(ReturnedVector<at::Tensor>, execute_with_flag, EXECUTE "b",
                 (void* engine, const void* roots, const void* inputs, bool keep, bool create,
                  bool accumulate, const void* outputs, bool flag),
                 return BackwardScope{}.run([&] {
                   return next(engine, roots, inputs, keep, create, accumulate, outputs, flag);
                 }))

}  // namespace ddpdiag::inject
