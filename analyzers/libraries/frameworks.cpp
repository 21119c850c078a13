#include "analyzers/libraries/frameworks.h"

#include "analyzers/libraries/library_code.h"

namespace ddpdiag {
namespace {

struct Advice {
  Cause cause;
  std::string_view path_part;
  std::string_view function;  // Empty for any.
  std::string_view fix;
};

constexpr Cause skipped = Cause::skipped_collective;
constexpr Cause uneven = Cause::uneven_steps;

// The first that fits is given. Lightning is installed as lightning.pytorch or pytorch_lightning.
constexpr Advice advice[] = {
    {skipped, "/trainer/trainer.py", "save_checkpoint",
     "call `trainer.save_checkpoint()` on every rank, not under `is_global_zero`: Lightning writes "
     "the file on rank 0 only."},
    {skipped, "/logger_connector/result.py", "",
     "`self.log(..., sync_dist=True)` communicates: log the same keys on every rank. To log on one "
     "rank, drop `sync_dist` and pass `rank_zero_only=True`."},
    {skipped, "/torchmetrics/", "",
     "call the metric's `compute()` on every rank, or create it with `sync_on_compute=False`."},
    {skipped, "/callbacks/model_checkpoint.py", "",
     "ModelCheckpoint must decide alike on every rank: log the monitored metric on all of them, "
     "with "
     "`sync_dist=True`."},
    {skipped, "/trainer/trainer.py", "log_dir",
     "`trainer.log_dir` communicates: read it on every rank, before the `is_global_zero` test."},
    {uneven, "/loops/training_epoch_loop.py", "",
     "give every rank the same number of batches: keep `use_distributed_sampler=True`, or bound an "
     "IterableDataset with `limit_train_batches`. To stop early, set `trainer.should_stop` on "
     "every "
     "rank, and never return None from `training_step` on some."},

    {skipped, "/transformers/trainer.py", "",
     "call the Trainer's `train()`, `evaluate()`, `predict()` and `save_model()` in every process, "
     "not under `is_world_process_zero()`. In a callback, set `control` alike in all of them."},
    {uneven, "/transformers/trainer.py", "",
     "give every process the same number of batches: set `max_steps`, or `dataloader_drop_last`. "
     "In "
     "a callback, set `control.should_training_stop` alike in all of them."},

    {skipped, "/accelerate/accelerator.py", "wait_for_everyone",
     "call `accelerator.wait_for_everyone()` in every process, outside `if is_main_process`."},
    {skipped, "/accelerate/utils/operations.py", "",
     "call `accelerator.gather()`, `gather_for_metrics()` and `reduce()` in every process. Keep "
     "only "
     "what uses the result under `if accelerator.is_main_process`."},
    {skipped, "/accelerate/accelerator.py", "",
     "call this method of the Accelerator in every process. To run the model in one, use "
     "`accelerator.unwrap_model(model)`."},
    {Cause::collective_mismatch, "/accelerate/utils/operations.py", "",
     "give the tensor one shape in every process: use `accelerator.pad_across_processes()` first, "
     "or "
     "`gather_for_metrics(..., use_gather_object=True)`."},

    {skipped, "/deepspeed/runtime/engine.py", "save_checkpoint",
     "call `engine.save_checkpoint()` on every rank: each writes its own part of the ZeRO state."},
    {skipped, "/deepspeed/runtime/zero/", "",
     "ZeRO gathers parameters from every rank: run the forward, `generate(synced_gpus=True)` or "
     "`GatheredParameters` on all of them."},
    {uneven, "/deepspeed/", "",
     "give every rank the same number of batches, and call `engine.backward()` and `engine.step()` "
     "for each. Agree with an all_reduce before any rank skips one or stops."},

    {uneven, "/accelerate/accelerator.py", "",
     "give every process the same number of batches: pass the loader through "
     "`accelerator.prepare()`, "
     "with `even_batches=True`. To stop early, use `set_trigger()` and `check_trigger()`."},

    {skipped, "/torch/distributed/checkpoint/", "",
     "call `dcp.save()`, `dcp.load()` and `get_state_dict()` on every rank: each holds a shard. "
     "For "
     "one file, pass `StateDictOptions(full_state_dict=True, cpu_offload=True)` and save on rank "
     "0."},
    {skipped, "/torch/distributed/tensor/", "full_tensor",
     "`full_tensor()` communicates: call it on every rank of the mesh, and use the result on one. "
     "`to_local()` needs no other rank."},
    {skipped, "/torch/distributed/tensor/", "",
     "that line redistributes a DTensor, which takes every rank of its mesh."},
    {skipped, "/fsdp/", "",
     "FSDP gathers the parameters in every forward and `state_dict()`: run them on every rank, "
     "also "
     "to evaluate or save."},
    {skipped, "/torch/_dynamo/eval_frame.py", "",
     "the function under `torch.compile` makes this call: call it on every rank, and let the ranks "
     "take the same branches in it."},

    {Cause::rank_blocked, "/ray/train/", "report",
     "call `ray.train.report()` on every worker, equally often: it waits for all of them. Pass "
     "`checkpoint=None` on those that save nothing."},
};

}  // namespace

std::optional<std::string_view> frameworks_fix(Cause cause, std::span<const Stack* const> stacks) {
  for (const Advice& one : advice) {
    if (one.cause != cause) continue;
    for (const Stack* stack : stacks) {
      // Frames further out only called the user's code, as a Trainer calls a callback. A training
      // loop counts wherever it is.
      const Stack frames = cause == uneven ? *stack : below_users_line(*stack);
      if (find_frame(frames, one.path_part, one.function) != nullptr) return one.fix;
    }
  }
  return std::nullopt;
}

}  // namespace ddpdiag
