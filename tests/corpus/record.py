"""Runs the jobs of the corpus, and stores what they leave. Use the tests' Python, after a build."""

import argparse
import dataclasses
import json
import os
import subprocess
import sys

from cases import HERE, RECORDINGS, chosen, reported

# isort: split
from harness import BUILD
from neutral import ENVIRONMENT, JOB, NAMESPACES, PYTHON, move_to_neutral_paths

WAYS = ["run", "attach", "log"]


def enter(jobs):
    """In the namespaces. From here on, not even the recorder's command line names this machine."""
    places = {BUILD.resolve(): "/opt/ddpdiag", RECORDINGS: "/srv/recordings"}
    scripts = [*reported.SCRIPT.parent.glob("*.py"), *(HERE / "inside").glob("*.py")]
    move_to_neutral_paths(places, scripts)
    (JOB / "jobs.json").write_text(json.dumps(jobs))
    os.chdir(JOB)
    device = ["/bin/sh", "on-device.sh"] if jobs[0]["on_device"] else []
    command = [*device, PYTHON, "recorder.py"]
    os.execve(command[0], command, ENVIRONMENT)


def main():
    if os.getpid() == 1:
        enter(json.load(sys.stdin))
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", help="the cases to record (default: all)")
    parser.add_argument(
        "--way",
        choices=WAYS,
        action="append",
        help="record only this; `log` also makes the dumps, and neither depends on ddpdiag",
    )
    options = parser.parse_args()
    cases = chosen(parser, options.names)
    RECORDINGS.mkdir(exist_ok=True)
    failed = False
    for way in options.way or WAYS:
        for on_device in (False, True):
            jobs = [
                {**dataclasses.asdict(case), "way": way}
                for case in cases
                if way in case.ways and case.on_device == on_device
            ]
            if jobs:
                again = [*NAMESPACES, sys.executable, __file__]
                failed |= subprocess.run(again, input=json.dumps(jobs).encode()).returncode != 0
    return failed


if __name__ == "__main__":
    sys.exit(main())
