"""Replays the corpus. It fails on a lost answer, and on text that differs from the expected."""

import argparse
import difflib
import json
import sys
from concurrent.futures import ThreadPoolExecutor

from cases import FILES, RECORDINGS, chosen, report


def text_of(case):
    sections = []
    for part in case.parts():
        result = report(FILES[part], cwd=RECORDINGS / case.name)
        sections.append(f"$ ddpdiag report {FILES[part]}\n{result.stdout}{result.stderr}")
    return "\n".join(sections)


def wrong_answers(case):
    """What the bundle from `run` gets wrong. No rewriting of the expected text changes this."""
    result = report("--format", "json", case.file("run"))
    if not result.stdout:
        return [result.stderr]
    found = json.loads(result.stdout)
    if not (entries := found["findings"] or found["slowdowns"]):
        return ["no finding"]
    first, wrong = entries[0], []
    if (first["cause"], first["culprit_ranks"]) != (case.cause, case.culprits):
        wrong.append(f"{first['cause']} {first['culprit_ranks']}, not {case.cause} {case.culprits}")
    shown = [place["source"] for place in first["locations"]]
    if case.lines and not any(text in line for text in case.lines for line in shown):
        wrong.append(f"shows {shown}, and none of {case.lines}")
    wrong += [f"does not say {words!r}" for words in case.says if words not in json.dumps(first)]
    wrong += [f"says {words!r}" for words in case.never if words in json.dumps(first)]
    # No recording is of a machine's fault.
    if any(one["origin"] == "machine" or one["bad_hosts"] for one in found["findings"]):
        wrong.append("blames the machine")
    return wrong


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", help="the cases to replay (default: all)")
    parser.add_argument("--rewrite", action="store_true", help="make today's text the expected")
    parser.add_argument("--answers", action="store_true", help="check only the right answers")
    options = parser.parse_args()
    cases = chosen(parser, options.names)
    with ThreadPoolExecutor() as pool:
        answers = list(pool.map(wrong_answers, cases))
        texts = [] if options.answers else list(pool.map(text_of, cases))
    changed = 0
    for case, text in zip(cases, texts):
        path = RECORDINGS / case.name / "expected.txt"
        if options.rewrite:
            path.write_text(text)
        elif text != (expected := path.read_text() if path.exists() else ""):
            changed += 1
            sides = expected.splitlines(True), text.splitlines(True)
            sys.stdout.writelines(difflib.unified_diff(*sides, f"{case.name}/expected.txt", "now"))
    for case, wrong in zip(cases, answers):
        for problem in wrong:
            print(f"WRONG {case.name}: {problem}")
    lost = sum(map(bool, answers))
    print(f"{len(cases)} cases: {lost} with a wrong answer, {changed} with other text")
    return bool(lost or changed)


if __name__ == "__main__":
    sys.exit(main())
