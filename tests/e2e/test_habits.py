"""Help, man pages, completion, and preloading the shim without `run`."""

import json
import os
import pty
import re
import select

import pytest
from attaching import ddpdiag
from harness import DDPDIAG, ON_DEVICE, PATIENCE, ROOT, Command, wait_until
from rings import PROGRAMS

COMMANDS = ["run", "attach", "top", "report", "collect", "doctor", "env"]
COMPLETIONS = [
    ("ddpdiag at", "attach"),
    ("ddpdiag run --sta", "--stall"),
    ("ddpdiag --v", "--version"),
    ("ddpdiag report --format ju", "junit"),
]


def test_version_and_the_list_of_commands():
    assert re.fullmatch(r"ddpdiag \d+\.\d+\.\d+(\+g[0-9a-f]{7,})?\n", ddpdiag("--version").stdout)
    listed = re.findall(r"^  ([a-z]+) {2,}", ddpdiag("--help").stdout, re.M)
    assert listed == COMMANDS
    assert set(re.findall(r"^\.It Cm (\w+)$", (ROOT / "man/ddpdiag.1").read_text(), re.M)) == set(
        listed
    )


@pytest.mark.parametrize("command", COMMANDS)
def test_the_man_page_has_the_options_of_help(command):
    help_text = ddpdiag(command, "--help").stdout
    page = (ROOT / f"man/ddpdiag-{command}.1").read_text()

    in_help = set(re.findall(r"^ {2,10}--([\w-]+)", help_text, re.M))
    assert set(re.findall(r"^\.It Fl -([\w-]+)", page, re.M)) == in_help
    assert re.search(rf"Examples?:\n.*ddpdiag {command}", help_text, re.S)


@pytest.mark.parametrize(
    "shell, set_up",
    [
        (["bash", "--norc"], f"source '{ROOT}/packaging/completion.bash'"),
        (["zsh", "--no-rcs"], "fpath=($PWD $fpath); autoload compinit; compinit -u -D"),
    ],
    ids=["bash", "zsh"],
)
def test_tab_completes(tmp_path, shell, set_up):
    (tmp_path / "_ddpdiag").symlink_to(ROOT / "packaging/completion.zsh")
    ours, theirs = pty.openpty()
    env = {
        "PATH": f"{DDPDIAG.parent}:{os.environ['PATH']}",
        "TERM": "dumb",
        "HOME": str(tmp_path),
        "PS1": "ready> ",
    }
    streams = dict.fromkeys(("stdin", "stdout", "stderr"), theirs)

    def type_and_expect(keys, text):
        os.write(ours, keys.encode())
        seen = b""
        while text.encode() not in seen:
            assert select.select([ours], [], [], PATIENCE)[0], seen
            seen += os.read(ours, 4096)

    with Command(["setsid", "--ctty", "--wait", *shell], tmp_path, env, **streams):
        type_and_expect("", "ready> ")
        type_and_expect(f"{set_up}; PS1=set'up> '\n", "setup> ")
        for typed, completed in COMPLETIONS:
            # Ctrl-U clears the line.
            type_and_expect(f"\x15{typed}\t", completed)


def test_a_job_script_preloads_the_shim_by_itself(tmp_path):
    env = {**os.environ, "DDPDIAG_TMPDIR": str(tmp_path / "a b's"), "GITHUB_ACTIONS": "false"}
    os.mkdir(env["DDPDIAG_TMPDIR"])
    script = 'eval "$("$0" env)" && "$@"'
    job = [PROGRAMS / "scripted_job/scripted_job", "aa", "ab", "aa"]
    with Command([ON_DEVICE, "sh", "-c", script, DDPDIAG, *job], tmp_path, env) as shell:

        def found():
            report = json.loads(
                ddpdiag("attach", "--format", "json", shell.pid, env=env).stdout or "{}"
            )
            return report.get("verdict") == "deadlock" and report

        report = wait_until(found, "the deadlock")
    assert report["findings"][0]["culprit_ranks"] == [1]
    assert {rank["trace"] for rank in report["ranks"]} == {"shim"}
