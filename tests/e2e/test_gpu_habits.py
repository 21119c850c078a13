"""Hangs and look-alikes that come from how NCCL and CUDA work, on NVIDIA's own NCCL."""

import json
import os
import sys
from pathlib import Path

from harness import DDPDIAG, ON_DEVICE, Command
from rings import line_of

SCRIPT = Path(__file__).parent / "nccl_jobs/gpu_habits.py"
CLASSIC_PYTHON = os.environ.get("DDPDIAG_TEST_CLASSIC_PYTHON")


def run(folder, name, ranks, python=sys.executable, stall=60):
    job = [python, Path(__file__).with_name("fork_ranks.py"), "--job", ranks, f"'{SCRIPT}' {name}"]
    options = ["--kill", "--stall", stall, "--out", "out"]
    with Command([ON_DEVICE, DDPDIAG, "run", *options, "--", *job], folder) as command:
        command.wait()
        print(command.output())
    return json.loads((folder / "out/report.json").read_text())


def gist(report):
    finding = report["findings"][0]
    return report["verdict"], finding["cause"], finding["culprit_ranks"]


def shows(report, marker):
    lines = [place["line"] for place in report["findings"][0]["locations"]]
    return line_of(SCRIPT, marker) in lines


def test_one_communicator_orders_its_calls_across_streams(tmp_path):
    report = run(tmp_path, "receive_on_another_stream", 2)
    assert gist(report) == ("deadlock", "order-cycle", [0, 1])
    assert "even on different streams" in " ".join(report["findings"][0]["evidence"])


def test_a_batch_waits_for_each_of_its_peers(tmp_path):
    report = run(tmp_path, "first_peer_of_a_batch_is_away", 3, stall=8)
    assert gist(report) == ("stalled", "rank-blocked", [1])
    edges = [(wait["waiting_ranks"], wait["awaited_ranks"]) for wait in report["waits"]]
    assert edges == [([0], [1]), ([2], [0])]


def test_a_kernel_that_is_loaded_lazily_may_close_a_cycle(tmp_path):
    report = run(tmp_path, "new_kernel_between_receive_and_send", 2, stall=8)
    assert gist(report) == ("stalled", "order-cycle", [0, 1])
    assert "CUDA_MODULE_LOADING=EAGER" in report["findings"][0]["fix"]
    assert shows(report, "loads")


def test_sends_that_nccl_buffers_are_no_deadlock(tmp_path):
    report = run(tmp_path, "small_sends_before_a_long_kernel", 2)
    assert (report["verdict"], report["findings"]) == ("healthy", [])


def test_a_mismatch_that_returned_outranks_the_exception_after_it(tmp_path):
    report = run(tmp_path, "mismatch_then_exception", 3)
    assert gist(report) == ("failed", "collective-mismatch", [2])
    assert shows(report, "mismatches")
    assert "fix that exception" not in json.dumps(report)


def test_waits_are_seen_after_many_pooled_streams(tmp_path):
    report = run(tmp_path, "many_streams", 2)
    assert (report["verdict"], report["unknowns"]) == ("deadlock", [])


def test_a_harmless_error_does_not_hide_a_later_one(tmp_path):
    report = run(tmp_path, "harmless_error_then_a_real_one", 2)
    assert gist(report) == ("failed", "device-error", [1])
    assert report["findings"][0]["summary"].startswith("cudaSetDevice failed")


class TestTheClassicClass:
    __test__ = bool(CLASSIC_PYTHON)

    def test_its_first_batch_needs_every_rank(self, tmp_path):
        report = run(tmp_path, "first_batch_of_only_two_ranks", 3, CLASSIC_PYTHON, stall=8)
        assert gist(report) == ("stalled", "rank-blocked", [2])
        assert "before the first batch_isend_irecv" in report["findings"][0]["fix"]

    def test_a_batched_send_never_meets_a_plain_receive(self, tmp_path):
        report = run(tmp_path, "batched_send_and_plain_receive", 2, CLASSIC_PYTHON)
        assert gist(report) == ("deadlock", "collective-mismatch", [0, 1])
        assert "on both sides or on neither" in report["findings"][0]["fix"]
