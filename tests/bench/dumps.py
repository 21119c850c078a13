"""`report` on Flight Recorder dumps of 2,000 calls each, beside torchfrtrace."""

import json
import pickle

from measuring import Row, ddpdiag, measure, scratch
from saved_jobs import dump

RANKS = 240


def costs_of(ranks, encode):
    with scratch() as folder:
        for rank in range(ranks):
            entries = dump(rank, ranks, late=5, steps=1000, tensor_parallel=8)
            (folder / f"trace_{rank}").write_bytes(encode(entries))
        has_peer = ranks == RANKS and encode is pickle.dumps
        peers = {"torchfrtrace": measure(["torchfrtrace", folder]).seconds} if has_peer else {}
        return ddpdiag("report", folder, says="rank 5 "), peers


def rows():
    for name, encode in (("pickles", pickle.dumps), ("JSON", lambda one: json.dumps(one).encode())):
        (cost, peers), (tenth, _) = costs_of(RANKS, encode), costs_of(RANKS // 10, encode)
        yield Row("`report` on dumps", f"{RANKS} ranks, as {name}", cost, tenth, peers)
