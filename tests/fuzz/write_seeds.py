"""Writes the inputs that the fuzzers start from: write_seeds.py FOLDER"""

import gzip
import json
import pickle
import shutil
import subprocess
import sys
from pathlib import Path

sys.path.insert(0, str(Path(__file__).resolve().parents[1] / "e2e"))
from dumping import made_up_core  # noqa: E402
from logged_faults import FAULTS, FORMS  # noqa: E402
from saved_jobs import DATA, LOGS, dump, write_mismatch  # noqa: E402

folder = Path(sys.argv[1])
for name in ("bundle", "pickle", "core"):
    (folder / name).mkdir(parents=True, exist_ok=True)
shutil.copytree(LOGS, folder / "logs", dirs_exist_ok=True)
for number, (log, _) in enumerate(FAULTS.values()):
    forms = [*FORMS.values()]
    for kind, text in (("plain", log), ("saved", forms[number % len(forms)](log))):
        (folder / f"logs/{kind}-{number}").write_bytes(
            text if isinstance(text, bytes) else text.encode()
        )
shutil.copytree(folder / "logs", folder / "log_layers", dirs_exist_ok=True)

bundle = DATA / "version-1.tar.zst"
shutil.copy(bundle, folder / "bundle")
document = subprocess.check_output(["tar", "-xOf", bundle, "snapshots/00000.json"])
(folder / "bundle/live").write_bytes(document)
small = write_mismatch(folder / "bundle/small", 3).read_bytes()
(folder / "bundle/packed").write_bytes(gzip.compress(small, mtime=0))

for protocol in (2, 4):
    (folder / f"pickle/{protocol}").write_bytes(pickle.dumps(dump(1, 4, 0), protocol=protocol))
(folder / "pickle/json").write_text(json.dumps(dump(0, 2, 1)))

(folder / "core/rank").write_bytes(made_up_core())
(folder / "bundle/core").write_bytes(gzip.compress(made_up_core(), mtime=0))
