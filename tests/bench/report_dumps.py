"""Times `ddpdiag report` beside torchfrtrace on the same generated Flight Recorder dumps.

report_dumps.py [RANKS]    (256 by default, with 2,000 calls each)
"""

import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

sys.path.insert(0, str(Path(__file__).resolve().parents[1] / "e2e"))

from harness import DDPDIAG  # noqa: E402
from saved_jobs import diagnosis, root_cause, write_dumps  # noqa: E402


def measure(*command: object) -> tuple[float, float]:
    """Seconds, and the peak of resident memory in MiB."""
    start = time.monotonic()
    process = subprocess.Popen(
        [str(part) for part in command], stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL
    )
    _, status, usage = os.wait4(process.pid, 0)
    expected = 1 if command[0] == DDPDIAG else 0
    if os.waitstatus_to_exitcode(status) != expected:
        sys.exit(f"{command[0]} failed")
    return time.monotonic() - start, usage.ru_maxrss / 1024


def main() -> None:
    ranks = int(sys.argv[1]) if len(sys.argv) > 1 else 256
    with tempfile.TemporaryDirectory() as name:
        folder = write_dumps(Path(name), world=ranks, late=5, steps=1000, tensor_parallel=8)
        if root_cause(diagnosis(folder))[1] != [5]:
            sys.exit("ddpdiag did not name the late rank")
        ours = measure(DDPDIAG, "report", folder)
        peer = measure(Path(sys.executable).with_name("torchfrtrace"), folder)
    for tool, (seconds, memory) in (("ddpdiag", ours), ("torchfrtrace", peer)):
        print(f"{tool:14}{seconds:7.2f} s{memory:8.0f} MiB")
    print(f"{'ratio':14}{peer[0] / ours[0]:7.0f} x{peer[1] / ours[1]:8.0f} x")


if __name__ == "__main__":
    main()
