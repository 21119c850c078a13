"""What differs between ranks, `--rank`, and the keys of `top`, on one hung job."""

import json
import re
import shlex
import subprocess
import sys
from pathlib import Path

import jsonschema
import pytest
from attaching import ddpdiag
from browser import in_browser
from harness import DDPDIAG, PATIENCE, ROOT, Command, free_port, wait_until
from saved_jobs import write_dumps, write_mismatch

SCRIPT = Path(__file__).parent / "closer_jobs/train.py"
SCHEMA = json.loads((ROOT / "docs/report.schema.json").read_text())


def rank_command(rank):
    """Rank 2 is stale in four ways. The rest differs by design, or is a secret."""
    variable, folder, every, mode = ("", "new", 4, "plain")
    if rank == 2:
        variable, folder, every, mode = ("NCCL_ALGO=Ring", "old", 5, "fused")
    start = f"RANK={rank} CUDA_VISIBLE_DEVICES={rank} {variable} {shlex.quote(sys.executable)}"
    personal = f"--local_rank={rank} --metrics-port {9000 + rank // 2} --api-key hunter{rank // 2}"
    return f"{start} {folder}/train.py --log-every {every} --mode {mode} {personal} &"


@pytest.fixture(scope="module")
def job(tmp_path_factory):
    folder = tmp_path_factory.mktemp("closer")
    for name, width in (("new", "4"), ("old", "2 + 2")):
        (folder / name).mkdir()
        text = SCRIPT.read_text().replace("WIDTH = 4", f"WIDTH = {width}")
        (folder / name / "train.py").write_text(text)
    launcher = " ".join([*map(rank_command, range(3)), "wait"])
    env = {"WORLD_SIZE": "3", "MASTER_ADDR": "127.0.0.1", "MASTER_PORT": str(free_port())}
    words = [DDPDIAG, "run", "--out", "out", "--", "sh", "-c", launcher]
    with Command(words, folder, env) as command:
        command.wait_for_output("Full report")
        yield command


def shown(*words):
    done = ddpdiag(*words)
    assert done.returncode == 1, done.stderr
    assert "hunter" not in done.stdout
    return done.stdout


def test_the_report_says_what_differs_on_the_culprit_alone(job):
    [finding] = json.loads(shown("report", "--format", "json", job.folder / "out"))["findings"]
    assert finding["culprit_ranks"] == [2]
    assert finding["evidence"][-1] == (
        "Unlike ranks 0-1, rank 2 has `--log-every 5` instead of `4`, another value of `--mode`, "
        "other code in train.py and `NCCL_ALGO=Ring`."
    )


def test_one_rank_is_added_below_the_report(job):
    plain = shown("report", job.folder / "out")
    added = shown("report", "--rank", 2, job.folder / "out").removeprefix(plain)
    assert re.match(r"\nRank 2, process \d+", added)
    assert re.search(r"broadcast .*float32, root 0 +#8 in group 0 +train.py:22", added)
    assert re.search(r"every = 5 +train.py:12 +if step == 1 or", added)
    assert re.search(r"The main thread is waiting in barrier #9", added)
    assert re.search(r"Process \d+ \(DataLoader worker\)", added)
    assert "Rank 0" not in added


def test_two_ranks_stand_side_by_side_from_where_they_parted(job):
    text = shown("attach", "--rank", "1,2", job.pid)
    before, after = text.split("--- they parted here ---\n")
    assert re.search(r"#8 +broadcast .*\| #8 +broadcast ", before)
    assert re.match(r" +#9 +all_reduce .*\| #9 +barrier ", after)
    assert re.search(r"\* +every +4 +5 +train.py:12", after)


def test_json_gives_the_same_as_data(job):
    report = json.loads(shown("attach", "--rank", 1, "--rank", 2, "--format", "json", job.pid))
    jsonschema.validate(report, SCHEMA)
    ranks = report["details"]["ranks"]
    parted = [rank["calls"][rank["parted_at"]] for rank in ranks]
    assert [(call["operation"], call["number"], call["location"]["line"]) for call in parted] == [
        ("all_reduce", 9, 13),
        ("barrier", 9, 24),
    ]
    for rank, every in zip(ranks, ("4", "5")):
        assert {value["value"] for value in rank["values"] if value["name"] == "every"} == {every}
        assert [frame["function"] for frame in rank["threads"][0]["frames"] if frame["own"]][
            -1
        ] == "<module>"
        assert [worker["role"] for worker in rank["workers"]] == ["DataLoader worker"]


@pytest.mark.parametrize(
    ("ranks", "error"),
    [
        ("3", "the job has only 3 ranks"),
        ("2-1", "is not a list of ranks"),
        ("1,", "is not a list of ranks"),
        ("0-99999", "more than 1,024 ranks"),
    ],
)
def test_a_bad_list_of_ranks_is_named(job, ranks, error):
    done = ddpdiag("report", "--rank", ranks, job.folder / "out")
    assert (done.returncode, done.stdout) == (2, "")
    assert error in done.stderr


def test_users_text_stays_text(tmp_path):
    dumps = write_dumps(tmp_path, file="x<img src=x>\x1b[2J\n::error::.py")
    text, page = (shown("report", "--rank", "4,5", "--format", f, dumps) for f in ("text", "html"))
    assert "<img src=x>" in text.split("side by side")[1]
    assert not re.search(r"\x1b|^\s*::", text, re.M)
    assert "side by side" in page
    assert "<img" not in page


def test_the_keys_of_top(job, tmp_path):
    def tmux(*words):
        command = ["tmux", "-S", tmp_path / "tmux", "-f", "/dev/null", *map(str, words)]
        return subprocess.check_output(command, text=True, timeout=PATIENCE)

    def press(keys, pattern):
        if keys:
            tmux("send-keys", *keys.split())
        return wait_until(lambda: re.search(pattern, tmux("capture-pane", "-p")), pattern).string

    top = shlex.join(["env", "NO_COLOR=1", str(DDPDIAG), "top", str(job.pid)])
    tmux("new-session", "-d", "-x", 130, "-y", 20, "bash", "-c", f"{top}; echo left $?; read -r")
    try:
        rows = press("", r"skipped-collective(?s:.*)LINE\n> +2 ")
        second, last = re.findall(r"(?m)^ +([01]) +\d+ ", rows)
        press("Down", rf"\n> +{second} ")
        press("Down Down F5", rf"\n> +{last} ")
        assert "RANK" not in press("?", "Mark the rank")
        press("x", rf"\n> +{last} ")
        assert "worker" not in press("Home Enter", r"Rank 2, process")
        assert "Rank 2, process" not in press("End", "DataLoader worker")
        press("Escape", r"\n> +2 ")
        press("Space Down", r"\n\* +2 (?s:.*)compare with rank 2")
        press("Right", rf"Ranks {second} and 2 side by side(?s:.*)they parted here")
        tmux("resize-window", "-x", 20, "-y", 2)
        press("Left Up", r"^DEADLOCK.*\n\?: keys  Enter")
        press("q", "left 0")
    finally:
        tmux("kill-server")


PROBE = """<script>
const groups = [...document.querySelectorAll("details.group")];
const closed = document.documentElement.scrollHeight;
document.querySelectorAll("details").forEach((one) => (one.open = true));
const box = groups[0].querySelector(".history"), rows = [...box.querySelectorAll("tbody tr")];
const bottom = (element) => element.getBoundingClientRect().bottom;
document.body.textContent = JSON.stringify({
  closed,
  titles: groups.map((group) => group.querySelector("summary").innerText),
  rows: rows.map((row) => row.innerText.replace(/\\s+/g, " ")),
  latestInView: bottom(rows.at(-1)) <= bottom(box) + 1,
  overflow: document.documentElement.scrollWidth - document.documentElement.clientWidth,
  awaited: [...document.querySelectorAll(".awaited")].map((stack) => stack.innerText),
});
</script>"""


def opened_page(path, folder):
    source = shown("report", "--format", "html", path)
    # The page's own policy would stop the probe.
    return json.loads(in_browser(source.replace("Content-Security-Policy", "") + PROBE, folder))


def test_the_page_opens_every_group_at_its_latest_calls(tmp_path):
    path = write_mismatch(tmp_path / "job.json", 4)
    document = json.loads(path.read_text())
    for process in document["snapshots"][0]["processes"]:
        world, *_ = groups = process["trace"]["communicators"]
        groups += [{**world, "name": f"side{n}", "is_world": False} for n in range(20)]
    path.write_text(json.dumps(document))
    seen = opened_page(path, tmp_path)

    assert len({title.split()[1] for title in seen["titles"]}) == 21
    assert len(seen["rows"]) >= 50
    assert (seen["latestInView"], seen["overflow"]) == (True, 0)
    assert seen["closed"] < 3000


def test_the_page_shows_the_worker_that_a_rank_waits_for(tmp_path):
    ranks = [sys.executable, SCRIPT.parents[1] / "fork_ranks.py", "--job", 2]
    words = [DDPDIAG, "run", "--kill", "--stall", 2, "--out", "out", "--", *ranks]
    with Command([*words, f"'{SCRIPT.with_name('stuck_worker.py')}'"], tmp_path) as command:
        assert command.wait() == 124

    [stack] = opened_page(tmp_path / "out", tmp_path)["awaited"]
    assert re.match(r"DataLoader worker \d+, which rank 1 waits for", stack)
    assert re.search(r"__getitem__ stuck_worker.py:15.*index=2", stack)
    text = shown("report", "--rank", 1, tmp_path / "out")
    assert re.search(r"\(DataLoader worker\)\n(?s:.*)> __getitem__ +stuck_worker.py:15", text)
