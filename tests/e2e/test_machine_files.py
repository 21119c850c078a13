"""`report` on a saved dmesg, journal or `nvidia-smi -q`, alone and beside a job's log.

The files are model-written, in the formats of the real tools.
"""

import json

import pytest
from attaching import ddpdiag

FELL = (
    "NVRM: Xid (PCI:0000:3b:00): 79, pid='<unknown>', name=<unknown>, GPU has fallen off the bus."
)
BAD_ADDRESS = "NVRM: Xid (PCI:0000:3b:00): 31, pid=9, name=python, Ch 00000008, MMU Fault"
BUSES = ["1b000", "3b000", "1b000", "3b000"]


def nccl(rank, words):
    return f"node{rank // 2 + 1}:{100 + rank}:{200 + rank} [{rank % 2}] {words}\n"


STARTED = "[2026-03-12 08:00:00] starting\n" + "".join(
    nccl(
        rank,
        f"NCCL INFO ncclCommInitRankConfig comm 0x1 rank {rank} nranks 4 cudaDev {rank % 2} "
        f"nvmlDev {rank % 2} busId {bus} commId 0xabc - Init COMPLETE",
    )
    for rank, bus in enumerate(BUSES)
)
TIMED_OUT = "".join(
    f"[rank{rank}]:[E312 10:20:30.000000000 ProcessGroupNCCL.cpp:616] [Rank {rank}] Watchdog "
    "caught collective operation timeout: WorkNCCL(SeqNum=90, OpType=ALLREDUCE, NumelIn=8, "
    "NumelOut=8, Timeout(ms)=600000) ran for 600010 milliseconds before timing out.\n"
    for rank in range(4)
)


def raised(error):
    lines = ["Traceback (most recent call last):", '  File "/a/train.py", line 9, in <module>']
    return "".join(f"[rank3]: {line}\n" for line in [*lines, "    step()", error])


def journal(date, host, *lines):
    return "".join(f"{date} {host} kernel: {line}\n" for line in lines)


def query(volatile=0, aggregate=0, heat="Not Active"):
    return f"""
==============NVSMI LOG==============

Attached GPUs                             : 1
GPU 00000000:3B:00.0
    Clocks Event Reasons
        Idle                              : Not Active
        SW Thermal Slowdown               : {heat}
    ECC Errors
        Volatile
            DRAM Correctable              : 12
            DRAM Uncorrectable            : {volatile}
        Aggregate
            DRAM Uncorrectable            : {aggregate}
    Clocks
        SM                                : 990 MHz
    Max Clocks
        SM                                : 1980 MHz
"""


@pytest.fixture
def report(tmp_path):
    def of(**files):
        for name, text in files.items():
            (tmp_path / name).write_text(text)
        result = ddpdiag("report", "--format", "json", *files, cwd=tmp_path)
        assert not result.stderr
        return json.loads(result.stdout)

    return of


def decision(report):
    finding = report["findings"][0]
    return finding["origin"], finding["bad_hosts"], finding["culprit_ranks"]


def test_an_xid_during_the_job_names_the_rank_of_that_gpu(report):
    found = report(log=STARTED + TIMED_OUT, journal=journal("Mar 12 10:10:29", "node2", FELL))
    assert decision(found) == ("machine", ["node2"], [3])


@pytest.mark.parametrize(
    "kernel",
    [
        journal("Mar  9 10:10:29", "node2", FELL),
        journal("Mar 14 10:10:29", "node2", FELL),
        journal("Mar 12 10:10:29", "node9", FELL),
        journal("Mar 12 10:10:29", "node2", FELL.replace("3b", "9a")),
        f"[ 1000.000000] {FELL}\n[900000.000000] audit: rate limit exceeded\n",
    ],
    ids=["before", "after", "other host", "other GPU", "days before the file's end"],
)
def test_an_xid_of_another_time_host_or_gpu_accuses_nobody(report, kernel):
    found = report(log=STARTED + TIMED_OUT, kernel=kernel)
    assert decision(found) == ("unknown", [], [])
    assert "Xid" not in json.dumps(found["findings"])


def test_an_exception_of_the_programs_stands_whatever_the_gpu_says(report):
    kernel = journal("Mar 12 08:00:10", "node2", FELL)
    found = report(log=STARTED + raised("KeyError: 'a'"), kernel=kernel, smi=query(2, 2, "Active"))
    assert decision(found) == ("program", [], [3])


def test_a_file_that_one_host_lacks_may_be_that_hosts_fault(report):
    log = STARTED + raised("FileNotFoundError: [Errno 2] No such file or directory: '/data/a'")
    assert decision(report(log=log)) == ("unknown", [], [3])


def test_a_cuda_error_gets_its_origin_from_a_file_that_is_named_for_its_host(report):
    log = STARTED + raised("RuntimeError: CUDA error: an illegal memory access was encountered")
    assert decision(report(log=log, node2=query(aggregate=4))) == ("unknown", [], [3])
    assert decision(report(log=log, node2=query(volatile=2))) == ("machine", ["node2"], [3])
    assert decision(report(log=log, node2=f"[ 9000.000000] {BAD_ADDRESS}\n"))[0] == "program"


def test_a_port_error_is_against_the_host_that_reports_it(report):
    event = (
        "transport/net_ib.cc:9 NCCL WARN NET/IB : mlx5_3:1 Got non-fatal async event: port error"
    )
    found = report(log=STARTED + nccl(2, event) + TIMED_OUT)
    assert decision(found)[:2] == ("machine", ["node2"])
    assert "mlx5_3" in found["findings"][0]["summary"]


def test_a_link_that_the_journal_shows_going_down(report):
    kernel = journal("Mar 12 10:10:00", "node1", "mlx5_core 0000:5c:00.0 eth2: Link down")
    assert decision(report(log=STARTED + TIMED_OUT, kernel=kernel))[:2] == ("machine", ["node1"])


def test_files_alone(report):
    switch = "nvidia-nvswitch0: SXid (PCI:0000:05:00.0): 20034, Fatal, Link 63 LTSSM Fault Up"
    for line in (FELL, switch):
        found = report(journal=journal("Mar 12 10:10:29", "node2", line))
        assert (found["verdict"], decision(found)) == ("failed", ("machine", ["node2"], []))
    lost = "Unable to determine the device handle for GPU3: 0000:3B:00.0: Unknown Error\n"
    assert "0000:3b:00 is lost" in report(smi=lost)["findings"][0]["summary"]
    for text, words in [
        (query(heat="Active"), "held at 50% of its clock by heat"),
        (query(aggregate=4), "Nothing in file shows a fault"),
        (f"[ 9000.000000] {BAD_ADDRESS}\n", "had Xid 31"),
    ]:
        found = report(file=text)
        assert (found["verdict"], found["findings"]) == ("unknown", [])
        assert words in json.dumps(found)
