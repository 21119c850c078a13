"""The last rank, on a node that ddpdiag cannot see, waits for a file that only node 0 has.

Start it as two nodes, and only the first under ddpdiag: see README.md.
"""

import time

from common import distributed, small_model, train

with distributed() as job:
    model = small_model(job)
    train(job, model, steps=3)
    on_shared_disk = job.fixed
    while job.is_last and not on_shared_disk:
        time.sleep(1)
    train(job, model, steps=3)
