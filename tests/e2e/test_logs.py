"""`ddpdiag report` on logs that state their cause, and on those logs as people save them."""

import html
import json
import textwrap

import pytest
from log_lines import (
    LOST_PEER,
    STEPS,
    call,
    failure_line,
    init,
    labelled,
    mismatch,
    nccl,
    py_spy,
    ras,
    ras_behind,
    summary,
    timeout,
    traceback,
    warning,
    watchdog,
)
from logged_faults import ALL_REDUCE, CUDA_ERROR, FAULTS, FORMS, LOADER, ras_json
from saved_jobs import LOGS, diagnosis, dump, lines_of, report, root_cause


def read(log):
    return diagnosis("-", input=log if isinstance(log, bytes) else log.encode())


@pytest.mark.parametrize("name", FAULTS)
def test_what_a_log_states_becomes_the_finding(name):
    log, (cause, culprits, *quotes) = FAULTS[name]
    found = read(log)

    assert root_cause(found) == (cause, culprits)
    assert [quote for quote in quotes if quote not in json.dumps(found["findings"][0])] == []
    assert found["other_jobs"] == []


HEALTHY = {
    "an exception that was handled": traceback("OSError: [Errno 5] I/O error") + STEPS,
    "an exception in a destructor": "Exception ignored in: <function>\n" + traceback("OSError: 9"),
    "a batch size that was probed": traceback("torch.OutOfMemoryError: CUDA out of memory. Tried")
    + STEPS,
    "a warning before a start that completes": warning(0, "Cuda failure 1 'invalid argument'")
    + init(range(2), 2),
    "an unknown warning": init(range(2), 2) + warning(1, "Something new") + STEPS,
    "a connection that closes at the end": init(range(2), 2)
    + warning(0, "socketProgress: Connection closed by remote peer gpu0<4711>")
    + nccl(0, "NCCL INFO comm 0x500 rank 0 nranks 2 cudaDev 0 busId 1000 - Destroy COMPLETE"),
    "a lost line": init(range(2), 2)
    + "".join(
        call(rank, n, 8 * n + 8) for n in range(5) for rank in range(2) if (rank, n) != (1, 2)
    ),
    "one process with two GPUs": (init(range(2), 2) + call(0, 0) + call(1, 0)).replace(
        ":701:", ":700:"
    ),
    "stacks that agree": py_spy(0, *ALL_REDUCE) + py_spy(1, *ALL_REDUCE),
}


@pytest.mark.parametrize("name", HEALTHY)
def test_no_alarm(name):
    found = read(HEALTHY[name])

    assert (found["verdict"], found["findings"]) == ("unknown", [])


@pytest.mark.parametrize(
    "log", [ras(), ras_json(lambda _: None), ras_behind(3, 5) + ras_behind(1, 90)], ids=range(3)
)
def test_a_clean_ncclras_report_is_healthy_and_says_what_it_cannot_see(log):
    found = read(log)

    assert (found["verdict"], found["findings"]) == ("healthy", [])
    assert "stalled link" in found["unknowns"][0]


def test_an_ncclras_report_that_is_cut_before_its_details_is_not_healthy():
    assert read(ras("RUNNING  MISMATCH"))["verdict"] == "unknown"


@pytest.mark.parametrize("form", FORMS)
def test_each_saved_form_gives_the_clean_log_s_result(form):
    def result(log):
        found = read(log)
        first = found["findings"][0]
        return (
            first["summary"],
            first["hosts"],
            lines_of(found),
            found["ranks"],
            found["other_jobs"],
        )

    differing = [
        name for name, (log, _) in FAULTS.items() if result(FORMS[form](log)) != result(log)
    ]

    assert differing == []


@pytest.mark.parametrize(
    "printed",
    [
        json.dumps([{"content": "a"}, {"content": "b"}], indent=2),
        json.dumps([{"content": "a"}, {"content": "b"}]),
        json.dumps({"log": "wandb"}, indent=2),
        '{"text": "a sample"}',
        "id,text\n1,a sample",
    ],
)
def test_data_that_a_job_printed_first_does_not_hide_its_log(printed):
    log = (LOGS / "watchdog-2.14.log").read_text()

    assert read(f"{printed}\n{log}") == read(log)


def test_lines_that_were_broken_at_spaces():
    log = "".join(timeout(rank) for rank in (0, 1, 3))
    broken = "\n".join(textwrap.fill(line, 72, break_on_hyphens=False) for line in log.splitlines())

    assert read(broken) == read(log)


@pytest.mark.parametrize("kind", ["text", "json", "html", "markdown", "junit", "perfetto"])
def test_a_finding_without_ranks_has_every_format(kind):
    log = mismatch(1, 4, 0, 8) + warning(1, "Bootstrap : no socket interface found")
    result = report("--format", kind, "-", input=log.encode())

    assert result.returncode == 1
    assert kind == "perfetto" or "allreduce" in html.unescape(result.stdout.decode())


def test_statements_are_kept_in_the_bundle_without_their_secrets(tmp_path):
    log = traceback("ValueError: refused with password=opensesame1")
    found = diagnosis("--out", tmp_path, "-", input=log.encode())

    assert "opensesame1" not in json.dumps(found)
    assert diagnosis(tmp_path) == found


def causes_in(found):
    return sorted(root_cause(job) for job in [found, *found["other_jobs"]] if job["findings"])


def write_logs(folder, **logs):
    for name, log in logs.items():
        (folder / f"{name}.log").write_text(log)
    return folder


def test_unrelated_logs_in_one_folder_keep_their_findings(tmp_path):
    write_logs(
        tmp_path,
        a=timeout(0) + timeout(2),
        b=init(range(4), 4, name="0xdef").replace(":70", ":80"),
        c=labelled(5, traceback("KeyError: 1")) + watchdog(5, CUDA_ERROR[:38], day="0102"),
        d=ras_behind(3, 5).replace("process 70", "process 90"),
    )

    assert causes_in(diagnosis(tmp_path)) == [
        ("rank-absent", [1]),
        ("rank-absent", [3]),
        ("rank-exited", [5]),
    ]


@pytest.mark.parametrize("kind", ["text", "json", "html", "markdown", "junit", "perfetto"])
def test_a_stall_without_ranks_beside_another_run(tmp_path, kind):
    stacks = [ALL_REDUCE, ALL_REDUCE, LOADER]
    write_logs(
        tmp_path,
        a="".join(py_spy(n, *one, option=False) for n, one in enumerate(stacks)),
        b=labelled(5, traceback("KeyError: 1")),
    )

    assert report("--format", kind, tmp_path).returncode == 1
    assert causes_in(diagnosis(tmp_path)) == [("rank-blocked", []), ("rank-exited", [5])]


def test_the_files_of_one_run_are_read_together(tmp_path):
    write_logs(
        tmp_path,
        nccl_0=init([0], 2),
        nccl_1=init([1], 2)
        + warning(1, "Call to ibv_reg_mr failed with error Cannot allocate memory"),
        a=labelled(0, traceback(LOST_PEER)) + failure_line(0, 1, [1]).splitlines(True)[0],
    )
    found = diagnosis(tmp_path)

    assert (root_cause(found), found["other_jobs"]) == (("device-error", [1]), [])


def test_a_file_s_name_gives_the_rank_of_its_stack(tmp_path):
    stacks = [ALL_REDUCE, ALL_REDUCE, LOADER]
    write_logs(
        tmp_path, **{f"rank{n}": py_spy(n, *one, option=False) for n, one in enumerate(stacks)}
    )

    assert root_cause(diagnosis(tmp_path)) == ("rank-blocked", [2])


def test_each_of_many_runs_in_a_log_is_a_job():
    runs = [
        labelled(n % 2, traceback(f"KeyError: {n}")) + summary(n % 2, 1, [1 - n % 2])
        for n in range(300)
    ]
    found = read("".join(runs))

    assert len(found["other_jobs"]) == 299
    assert "KeyError: 299" in found["findings"][0]["evidence"]


@pytest.mark.parametrize("form", [str, FORMS["docker"]], ids=["text", "docker"])
def test_a_log_of_several_pieces(form):
    filler = nccl(0, "NCCL INFO Channel 00 : 0[0] -> 1[1] via P2P " + "x" * 900) * 5000
    log = init(range(2), 2) + filler + warning(1, "Error: failed to extend /dev/shm/nccl-x")

    assert root_cause(read(form(log))) == ("device-error", [1])


@pytest.mark.parametrize("name", ["trace_{} (1).json", "trace_{}(2).json", "trace_{} copy 2.json"])
def test_a_copy_s_number_is_no_rank(tmp_path, name):
    for rank in range(4):
        (tmp_path / name.format(rank)).write_text(json.dumps(dump(rank, 4, late=3)))
    found = diagnosis(tmp_path)

    assert (root_cause(found), found["other_jobs"]) == (("rank-absent", [3]), [])
