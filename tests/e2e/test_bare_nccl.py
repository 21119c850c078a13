"""`attach` on jobs that use NVIDIA's NCCL with neither PyTorch nor the shim, or not even that."""

import contextlib
import json
import re
import subprocess
import sys
from pathlib import Path

import pytest
from attaching import TARGETS, collect, ddpdiag
from harness import BUILD, DDPDIAG, LOOPBACK_ONLY, ON_DEVICE, ROOT, Command, wait_until
from rings import line_of

PROGRAM = BUILD / "tests/programs/bare_nccl/bare_nccl"
SOURCE = ROOT / "tests/programs/bare_nccl/bare_nccl.cpp"
RANKS = range(4)
# Each rank in a network namespace of its own, on an interface `nicRANK`, joined by a bridge.
APART = """
ip link add switch type bridge && ip link set switch up
for rank in 0 1 2 3; do
  unshare --net sh -ec '
    ip link set lo up
    ip link add nic$2 type veth peer name port$2 netns $PPID
    ip address add 10.78.0.1$2/24 dev nic$2 && ip link set nic$2 up
    nsenter --target $PPID --net ip link set port$2 master switch up
    NCCL_SOCKET_IFNAME=nic$2 exec "$3" "$0" "$1" "$2"' "$0" "$1" $rank "$2" &
done
wait
"""
UNDER_MPI = 'for r in 0 1 2 3; do PMI_RANK=$r PMI_SIZE=4 "$0" "$1" $r & done; wait'


@contextlib.contextmanager
def job(folder, words, links="sockets", **env):
    """The ranks' pids, once each is about to do what the scenario is about."""
    with Command(words, folder, {"SIMULATED_DEVICE_LINKS": links, **env}) as command:
        for rank in RANKS:
            command.wait_for_output(f"rank {rank} is there")
        found = sorted(re.findall(r"rank (\d) is process (\d+)", command.output()))
        yield [int(pid) for _, pid in found]


def forked(folder, scenario, links="sockets", **env):
    return job(folder, [ON_DEVICE, PROGRAM, scenario], links, **env)


def attach(pid, watch=1):
    result = ddpdiag("attach", "--watch", watch, "--format", "json", pid)
    assert result.stdout, result.stderr
    return json.loads(result.stdout)


def finding_with(pid, words):
    """On a busy machine the ranks may need several looks to get to their hang."""

    def look():
        report = attach(pid)
        print(report["verdict"], json.dumps(report["findings"], indent=1), report["unknowns"])
        found = report["findings"][:1] if report["verdict"] == "stalled" else []
        return found and words in json.dumps(found) and found[0]

    return wait_until(look, words)


def lines(finding):
    return {place["line"] for place in finding["locations"] if Path(place["file"]) == SOURCE}


def marked(*markers):
    return {line_of(SOURCE, marker) for marker in markers}


@pytest.mark.parametrize(
    ("scenario", "links", "waiters", "line"),
    [
        ("misses-init", "p2p", "ranks 0-1, 3: the creation of group", "init"),
        ("misses-first", "sockets", "ranks 0-1, 3: all_reduce #1 in group", "call"),
        ("misses-later", "sockets", "ranks 0-1, 3: all_reduce #4 in group", "wait"),
        ("misses-later", "p2p", "ranks 0-1, 3: all_reduce #4 in group", "wait"),
    ],
)
def test_a_missing_rank_is_named_and_no_link(tmp_path, scenario, links, waiters, line):
    with forked(tmp_path, scenario, links) as pids:
        finding = finding_with(pids[0], waiters)
    assert (finding["cause"], finding["culprit_ranks"]) == ("rank-blocked", [2])
    assert f"process {pids[2]}" in json.dumps(finding)
    assert marked("away", line) <= lines(finding)


def test_a_split_communicator_gets_the_jobs_ranks(tmp_path):
    with forked(tmp_path, "misses-in-half", "p2p") as pids:
        finding = finding_with(pids[1], "rank 0: all_reduce #4")
    assert (finding["culprit_ranks"], finding["victim_ranks"]) == ([2], [0])


def test_ranks_with_ids_of_their_own(tmp_path):
    with forked(tmp_path, "own-ids") as pids:
        finding = finding_with(pids[3], "different NCCL ids")
    assert finding["cause"] == "rendezvous"


def test_a_job_that_moves_is_healthy(tmp_path):
    with forked(tmp_path, "trains", "p2p") as pids:
        result = ddpdiag("attach", "--format", "json", pids[0])
    report = json.loads(result.stdout)
    assert (result.returncode, report["findings"]) == (0, [])
    assert [rank["pid"] for rank in report["ranks"]] == pids


@pytest.mark.parametrize("sender", RANKS)
def test_each_link_of_the_ring_in_turn(tmp_path, sender):
    receiver = (sender + 1) % 4
    fault = f"stall-link {sender} {receiver} after 3"
    with forked(tmp_path, "trains", SIMULATED_DEVICE_FAULT=fault) as pids:
        finding = finding_with(pids[0], "ranks 0-3: all_reduce #4")
    assert finding["cause"] == "transport-stall"
    assert finding["culprit_ranks"] == sorted([sender, receiver])
    assert re.search(
        rf"from rank {sender} \(lo on .+\) to rank {receiver} \(lo", finding["summary"]
    )


def test_a_gpu_that_never_starts_the_kernel_is_no_bad_link(tmp_path):
    with forked(tmp_path, "stuck-gpu") as pids:
        finding = finding_with(pids[0], "ranks 0-3: all_reduce #4")
    assert (finding["cause"], finding["culprit_ranks"]) == ("transport-stall", [2])
    assert "the GPU of rank 2 has not started" in finding["summary"]


def test_over_nvlink_no_link_is_named(tmp_path):
    with forked(tmp_path, "trains", "p2p", SIMULATED_DEVICE_FAULT="stall-link 1 2 after 3") as pids:
        finding = finding_with(pids[0], "the same 4 collectives")
    assert (finding["cause"], finding["culprit_ranks"]) == ("transport-stall", [])
    assert "cannot be known" in json.dumps(finding)


def cut_cable(pids, one, other):
    """Their frames go to a hardware address that nobody has, so neither gets an error."""
    for near, far in ((one, other), (other, one)):
        inside = [
            "nsenter",
            "--target",
            str(pids[near]),
            "--user",
            "--net",
            "--preserve-credentials",
        ]
        wrong = f"neighbour replace 10.78.0.1{far} lladdr 02:00:00:00:00:99 dev nic{near}"
        subprocess.run([*inside, "ip", *wrong.split(), "nud", "permanent"], check=True)


# In the pipeline the sender is done, since its message fits TCP's buffer.
@pytest.mark.parametrize("scenario", ["trains", "pipeline"])
def test_a_tcp_link_that_is_cut(tmp_path, scenario):
    with job(tmp_path, [*LOOPBACK_ONLY, "sh", "-c", APART, PROGRAM, scenario, ON_DEVICE]) as pids:
        cut_cable(pids, 1, 2)
        (tmp_path / "go").touch()
        finding = finding_with(pids[0], "data is stuck")
    assert finding["culprit_ranks"] == [1, 2]
    assert re.search(r"from rank 1 \(nic1 on .+\) to rank 2 \(nic2 on", finding["summary"])
    assert "that 10.78.0.12:" in json.dumps(finding)


def test_the_hash_is_the_one_in_nccls_log(tmp_path):
    log = tmp_path / "nccl.log"
    with forked(
        tmp_path, "misses-later", "p2p", NCCL_DEBUG="INFO", NCCL_DEBUG_FILE=f"{log}.%p"
    ) as pids:
        (end,) = collect(pids[2])["processes"][pids[2]]["nccl"]["ends"]
    logged = re.search(r"commId (0x\w+)", Path(f"{log}.{pids[2]}").read_text())
    assert int(end["name"], 16) == int(logged[1], 16)
    assert (end["group_rank"], end["size"], end["counts"]) == (2, 4, [0, 0, 0, 0, 3])


@pytest.fixture(scope="module")
def stripped(tmp_path_factory):
    """`on-device` with a copy of NCCL that has neither symbols nor debug information."""
    folder = tmp_path_factory.mktemp("stripped")
    script = ON_DEVICE.read_text()
    library = re.search(r"/[^:}]*/libnccl\.so\.2", script)[0]
    subprocess.run(["strip", "-o", folder / "libnccl.so.2", library], check=True)
    wrapper = folder / "on-device"
    wrapper.write_text(script.replace(library, str(folder / "libnccl.so.2")))
    wrapper.chmod(0o755)
    yield wrapper
    (folder / "libnccl.so.2").unlink()


@pytest.mark.parametrize(
    ("scenario", "waiters"),
    [("misses-init", "ranks 0-1, 3: the creation"), ("misses-first", "ranks 0-1, 3: all_reduce")],
)
def test_with_a_stripped_library_stacks_show_the_hang(tmp_path, stripped, scenario, waiters):
    with job(tmp_path, [stripped, "sh", "-c", UNDER_MPI, PROGRAM, scenario]) as pids:
        finding = finding_with(pids[0], waiters)
        assert "is stripped" in " ".join(attach(pids[0])["unknowns"])
    assert (finding["cause"], finding["culprit_ranks"]) == ("rank-blocked", [2])


def test_with_a_stripped_library_and_no_ranks_the_odd_process_is_marked(tmp_path, stripped):
    with job(tmp_path, [stripped, PROGRAM, "misses-later"], "p2p") as pids:
        report = attach(pids[0])
    assert (report["verdict"], report["findings"]) == ("unknown", [])
    assert "is stripped" in report["unknowns"][0]
    assert (
        f"process {pids[2]} is at bare_nccl.cpp:{line_of(SOURCE, 'away')}" in report["unknowns"][0]
    )


def test_an_idle_worker_comes_with_its_drivers_line(tmp_path):
    script = TARGETS / "engine.py"
    with Command([ON_DEVICE, sys.executable, script], tmp_path) as engine:
        engine.wait_for_output("waits")
        finding = finding_with(engine.pid, "rank 0: all_reduce #2")
    assert (finding["cause"], finding["culprit_ranks"]) == ("rank-blocked", [1])
    driver, worker = finding["locations"][:2]
    assert (driver["owner"], driver["line"]) == (f"driver {engine.pid}", line_of(script, "driver"))
    assert worker["line"] == line_of(script, "idle")


def test_without_ranks_run_says_so_and_attach_marks_the_odd_process(tmp_path):
    script = TARGETS / "no_ranks.py"
    with Command([DDPDIAG, "run", "--stall", 1, "--", sys.executable, script], tmp_path) as run:
        run.wait_for_output("no rank was seen")
        for index in range(4):
            run.wait_for_output(f"worker {index} is")
        launcher = re.search(r"ddpdiag attach (\d+)", run.output())[1]
        report, text = attach(launcher), ddpdiag("attach", "--watch", 0, launcher)
        odd = int(re.search(r"worker 1 is process (\d+)", run.output())[1])
    assert (report["verdict"], report["findings"], text.returncode) == ("unknown", [], 3)
    assert [(one["odd"], len(one["processes"])) for one in report["stacks"]] == [
        (True, 1),
        (False, 3),
        (False, 1),
    ]
    assert f"Process {odd} (the odd one out)" in text.stdout
    assert f"> work  no_ranks.py:{line_of(script, 'odd')}" in text.stdout
