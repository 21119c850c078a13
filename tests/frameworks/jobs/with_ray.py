import os
import sys

import ray
import ray.train.torch
import torch


def train(config):
    model = ray.train.torch.prepare_model(torch.nn.Linear(4, 1))
    for epoch in range(3):
        for _ in range(3):
            model(torch.randn(2, 4)).square().mean().backward()
        if config["case"] != "report" or ray.train.get_context().get_world_rank() == 0:
            ray.train.report({"epoch": epoch})  # report


ray.init(num_cpus=4, include_dashboard=False, object_store_memory=100 << 20)
ray.train.torch.TorchTrainer(
    train,
    train_loop_config={"case": sys.argv[1]},
    scaling_config=ray.train.ScalingConfig(num_workers=2),
    run_config=ray.train.RunConfig(storage_path=os.getcwd()),
).fit()
