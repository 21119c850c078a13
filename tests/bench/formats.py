"""`report` on a bundle in each format, with `--rank` and `--out`, and on the JSON that it wrote."""

from measuring import Row, ddpdiag, faulty_rank, generate_job, scratch

RANKS = 12_800
FORMATS = ["text", "json", "junit", "markdown", "html", "perfetto"]


def costs_of(ranks):
    with scratch() as folder:
        bundle, out = generate_job(ranks, "mismatch", folder / "bundle"), folder / "out"
        ways = {f"`report --format {name}`": ["--format", name, bundle] for name in FORMATS}
        ways["`report --rank 0,1`"] = ["--rank", "0,1", bundle]
        ways["`report --out`"] = ["--out", out, bundle]
        ways["`report report.json`"] = [out / "report.json"]
        return {
            what: ddpdiag("report", *words, says=faulty_rank(ranks)) for what, words in ways.items()
        }


def rows():
    tenths = costs_of(RANKS // 10)
    for what, cost in costs_of(RANKS).items():
        yield Row(what, f"A bundle of {RANKS:,} ranks", cost, tenths[what])
