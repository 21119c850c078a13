"""`attach --via` on many hosts, each of which answers at once with a saved snapshot of 8 ranks."""

from measuring import Row, ddpdiag, faulty_rank, generate_job, scratch

HOSTS = 256  # The generator makes hosts by the eight, so the tenth is 24.


def cost_of(hosts):
    with scratch() as folder:
        generate_job(hosts * 8, "late", folder)
        names = f"gpu[00000-{hosts - 1:05}]"
        via = f"sh -c 'cat {folder}/{{host}}'"
        return ddpdiag("attach", "--hosts", names, "--via", via, says=faulty_rank(hosts * 8))


def rows():
    yield Row("`attach --via`", f"{HOSTS} hosts of 8 ranks", cost_of(HOSTS), cost_of(24))
