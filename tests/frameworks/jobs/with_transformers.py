import sys

import torch
from transformers import GPT2Config, GPT2LMHeadModel, Trainer, TrainerCallback, TrainingArguments

CASE = sys.argv[1]
samples = [{"input_ids": ids, "labels": ids} for ids in torch.randint(50, (32, 8))]


class EvaluateOnce(TrainerCallback):
    def on_step_end(self, args, state, control, **_):
        if state.global_step == 3 and (CASE != "evaluate" or state.is_world_process_zero):
            trainer.evaluate()  # evaluate


trainer = Trainer(
    GPT2LMHeadModel(GPT2Config(vocab_size=50, n_positions=8, n_embd=8, n_layer=1, n_head=1)),
    TrainingArguments(
        "trained",
        use_cpu=True,
        ddp_backend="gloo",
        per_device_train_batch_size=2,
        max_steps=10,
        logging_steps=5,
        save_steps=5,
        report_to=[],
    ),
    train_dataset=samples,
    eval_dataset=samples,
    callbacks=[EvaluateOnce()],
)
trainer.train()
trainer.save_model()
torch.distributed.destroy_process_group()
