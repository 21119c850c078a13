"""Times the replay of a simulated job with a slow rank and a heavy stage: replay.py [RANKS...]"""

import subprocess
import sys

from measuring import PROGRAMS

for ranks in sys.argv[1:] or ("512", "4096"):
    subprocess.run([PROGRAMS / "replay_job", ranks], check=True)
