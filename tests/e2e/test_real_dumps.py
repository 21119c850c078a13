"""Dumps of real hung jobs: `report` finds what torchfrtrace finds, and adds the cause and line."""

import re
import sys
from pathlib import Path

import pytest
from harness import ON_DEVICE, Command
from saved_jobs import diagnosis, line_marked, lines_of, root_cause

JOB = Path(__file__).parent / "report_jobs/dump_when_hung.py"
CAUSES = {
    "absent": "rank-absent",
    "chain": "rank-absent",
    "operation": "skipped-collective",
    "size": "collective-mismatch",
}
# Gloo aborts on a mismatch of sizes, and does not hang.
FAULTS = {"gloo": ["absent", "chain", "operation"], "nccl2": list(CAUSES)}
# torchfrtrace, once for each folder but with one import of PyTorch.
PEER = """
import sys
from torch.distributed.flight_recorder.fr_trace import main
for folder in sys.argv[1:]:
    print("folder", folder, file=sys.stderr)
    main([folder])
"""


@pytest.fixture(scope="module", params=FAULTS)
def hung(request, tmp_path_factory):
    """For each fault, its folder and what torchfrtrace says of it."""
    backend = request.param
    root = tmp_path_factory.mktemp(backend)
    faults = FAULTS[backend]
    device = [] if backend == "gloo" else [ON_DEVICE]
    with Command([*device, sys.executable, JOB, backend, root, *faults], root) as job:
        assert job.wait() == 0
    with Command([sys.executable, "-c", PEER, *(f"{f}/pickle" for f in faults)], root) as peer:
        assert peer.wait() == 0
    return dict(zip((root / f for f in faults), re.split(r"(?m)^folder .*", peer.output())[1:]))


def test_the_cause_the_rank_and_the_line(hung):
    for folder in hung:
        found = diagnosis(folder / "pickle")

        assert root_cause(found) == (CAUSES[folder.name], [2]), folder
        assert line_marked(JOB, folder.name) in lines_of(found)
        assert root_cause(diagnosis(folder / "json"))[1] == [2]


def test_all_that_torchfrtrace_finds_is_found(hung):
    for folder, peer_output in hung.items():
        found = diagnosis(folder / "pickle")
        finding = found["findings"][0]
        problems = re.findall(r"(?s)sequence number: (\d+).*?group info: (\w+)", peer_output)
        lists = re.findall(r"missing ranks: {(.*)}|Culprit rank (\d+)", peer_output)
        named = {int(rank) for rank in re.findall(r"\d+", str(lists))}

        assert problems and named, peer_output
        # NCCL sometimes finishes a call whose sizes differ, and then nobody waits in it.
        told = [wait["in"] for wait in found["waits"]]
        if "divergence" in finding:
            told.append("#{collective} in group {group}".format(**finding["divergence"]))
        for seq, group in problems:
            assert any(call.endswith(f"#{seq} in group {group}") for call in told), folder
        if "divergence" in finding:
            # torchfrtrace blames the side whose file it did not happen to read first.
            culprits = {*finding["culprit_ranks"]}
            assert named in (culprits, {0, 1, 2} - culprits)
        else:
            assert named <= {rank for wait in found["waits"] for rank in wait["awaited_ranks"]}
