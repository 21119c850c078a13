"""The commands that take no input of any size."""

import sys

from measuring import Row, ddpdiag


def rows():
    yield Row(
        "`doctor`", "PyTorch for CUDA", ddpdiag("doctor", "--python", sys.executable, status=0)
    )
    yield Row("`env`", "", ddpdiag("env", status=0, says="LD_PRELOAD"))
    yield Row("`run`", "`true`", ddpdiag("run", "--", "true", status=0))
