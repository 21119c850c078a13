"""A quick torchrun: it imports PyTorch once, and forks the ranks of each script in turn."""

import argparse
import multiprocessing
import os
import runpy
import shlex
import sys
import time

import torch._dynamo  # noqa: F401  DDP would import it in each rank.
from harness import free_port
from job_site.gloo_rest import let_gloo_rest

FORK = multiprocessing.get_context("fork")
MONITOR_INTERVAL = 0.1


def run_script(words, variables):
    os.environ.update(variables)
    sys.argv = words
    sys.path.insert(0, os.path.dirname(words[0]))
    print(f"rank {variables.get('RANK')} is process {os.getpid()}", flush=True)
    # They keep its DDP model alive: freeing it while Gloo is busy can hang.
    variables_of_script = runpy.run_path(words[0], run_name="__main__")
    let_gloo_rest()
    del variables_of_script


def run_job(words, environments):
    """As torchrun does, it ends the other ranks when one fails."""
    ranks = [FORK.Process(target=run_script, args=(words, one)) for one in environments]
    for rank in ranks:
        rank.start()
    while any(rank.is_alive() for rank in ranks) and not any(rank.exitcode for rank in ranks):
        time.sleep(MONITOR_INTERVAL)
    for rank in ranks:
        rank.terminate()
    for rank in ranks:
        rank.join()
    return all(rank.exitcode == 0 for rank in ranks)


def environment(rank, world_size, port):
    values = {"RANK": rank, "LOCAL_RANK": rank, "WORLD_SIZE": world_size, "MASTER_PORT": port}
    return {"MASTER_ADDR": "127.0.0.1", **{name: str(value) for name, value in values.items()}}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "--job",
        nargs=2,
        action="append",
        metavar=("WORLD_SIZE", "COMMAND"),
        help="a script and its arguments; a world size of 0 for one that starts its own ranks",
    )
    parser.add_argument("--port", type=int)
    parser.add_argument("--only", type=int, nargs="+", help="this node's ranks")
    parser.add_argument("--together", action="store_true", help="run the jobs side by side")
    options = parser.parse_args()

    def launch(size, command):
        port = options.port or free_port()
        environments = [environment(rank, size, port) for rank in options.only or range(int(size))]
        if not run_job(shlex.split(command), environments or [{}]):
            sys.exit(f"failed: {command}")

    if not options.together:
        for job in options.job:
            launch(*job)
        return
    launchers = [FORK.Process(target=launch, args=job) for job in options.job]
    for launcher in launchers:
        launcher.start()
    for launcher in launchers:
        launcher.join()
    sys.exit(any(launcher.exitcode for launcher in launchers))


if __name__ == "__main__":
    main()
