"""Stores what a release writes for each sample: record.py RELEASE PREFIX [SAMPLE...]

PREFIX is where that release is installed. Run it with the tests' Python, after a build. The jobs
run in namespaces of their own, so that nothing stored names a path or the host of this machine.
"""

import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

HERE = Path(__file__).resolve().parent
sys.path[:0] = [str(HERE.parents[1] / folder) for folder in ("e2e", "corpus")]

from harness import SAMPLES  # noqa: E402
from neutral import ENVIRONMENT, JOB, NAMESPACES, PYTHON, move_to_neutral_paths  # noqa: E402

WORLD_SIZES = {"slow_drift": 2, "two_masters": 0, "stale_process": 0}


def command_for(name):
    script = f"{name}.py"
    if name == "spawn_cycle":
        return [PYTHON, script]
    if name == "killed_and_restarted":
        options = "--standalone --local-addr 127.0.0.1 --nproc-per-node 2 --max-restarts 1"
        return [PYTHON, "-m", "torch.distributed.run", *options.split(), script]
    words = [PYTHON, "fork_ranks.py", "--job", str(WORLD_SIZES.get(name, 3)), script]
    return [*words, "--port", "29500", "--only", "0", "1"] if name == "rank_absent" else words


def record(name, folder):
    """Returns the release's answer."""
    command = command_for(name)
    options = {"cwd": JOB, "env": ENVIRONMENT, "stdin": subprocess.DEVNULL}
    unseen = name == "rank_absent" and subprocess.Popen([*command[:-2], "2"], **options)
    device = ["sh", "on-device.sh"] if name == "device_error" else []
    # A start-up must not pass for the stall.
    stall = {"rank_absent": "15", "killed_and_restarted": "20"}.get(name, "5")
    run = ["/opt/ddpdiag/bin/ddpdiag", "run", "--kill", "--stall", stall, "--out", name]
    keeps_all = name == "uneven_steps" and folder.name != "59fc1a2"  # It had no --on-hang.
    if keeps_all:
        run += ["--on-hang", f"cd /dev/shm/ddpdiag-*/ && tar -caf {JOB}/rings.tzst *.ring"]
    subprocess.run([*device, *run, "--", *command], **options)
    if unseen:
        unseen.kill()  # Its rank ends with the namespace.
    shutil.copy(JOB / name / "bundle.tar.zst", folder / f"{name}.tar.zst")
    if keeps_all:
        shutil.copy(JOB / name / "report.json", folder)
        shutil.copy(JOB / "rings.tzst", folder)
    report = json.loads((JOB / name / "report.json").read_text())
    return [report["verdict"], [[one["cause"], one["culprit_ranks"]] for one in report["findings"]]]


def main():
    release, prefix, *names = sys.argv[1:]
    if os.getpid() != 1:
        every = sorted({path.stem for path in SAMPLES.glob("*.py")} - {"common"} | {"spawn_cycle"})
        for name in names or every:
            again = [sys.executable, __file__, release, Path(prefix).resolve(), name]
            subprocess.run([*NAMESPACES, *again], check=True)
        return
    folder = HERE / release
    folder.mkdir(exist_ok=True)
    move_to_neutral_paths({prefix: "/opt/ddpdiag"}, [HERE / "spawn_cycle.py"])
    path = folder / "answers.json"
    answers = json.loads(path.read_text()) if path.exists() else {}
    answers[names[0]] = record(names[0], folder)
    lines = [f'  "{name}": {json.dumps(answers[name])}' for name in sorted(answers)]
    path.write_text("{\n" + ",\n".join(lines) + "\n}\n")


if __name__ == "__main__":
    main()
