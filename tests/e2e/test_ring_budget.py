"""What ddpdiag holds of finished processes is bounded, and leaves the job its room."""

import sys
from pathlib import Path

from harness import SHIM, Command
from running import finish, in_own_folder, saved  # noqa: F401


def test_old_rings_go_and_those_of_failed_jobs_stay():
    script = Path(__file__).with_name("kill_jobs") / "many_short.py"
    status, output = finish([sys.executable, script], "--out", "out")
    assert status == 0, output
    report = saved()
    verdicts = [job["verdict"] for job in (report, *report["other_jobs"])]
    assert verdicts.count("failed") == 2
    assert "earlier jobs were dropped, 0 with a fault" in " ".join(report["unknowns"])


def test_rings_leave_a_quarter_of_their_disk_even_without_run():
    code = """
import os, shutil, torch.distributed as dist
for _ in range(20):
    if os.fork() == 0:
        dist.init_process_group("gloo", store=dist.HashStore(), rank=0, world_size=1)
        os._exit(0)
    os.wait()
space = shutil.disk_usage("rings")
assert space.total / 4 <= space.free < space.total / 2
"""
    mount = f'mount -t tmpfs -o size=64m,mode=700 none rings && LD_PRELOAD={SHIM} exec "$@"'
    words = ["unshare", "--map-root-user", "--mount", "sh", "-c", mount, "-", sys.executable]
    with Command([*words, "-c", code], ".", {"DDPDIAG_RINGS": "rings"}) as job:
        assert job.wait() == 0
