"""The script counts a coordinator that nobody starts, so start-up waits for one rank too many."""

import os

from common import distributed, parse_options, small_model, train

coordinators = 0 if parse_options().fixed else 1
os.environ["WORLD_SIZE"] = str(int(os.environ["WORLD_SIZE"]) + coordinators)

with distributed() as job:
    train(job, small_model(job), steps=3)
