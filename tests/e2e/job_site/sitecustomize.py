"""Python runs this in each of the tests' jobs, which have this folder in their PYTHONPATH."""

import atexit

from gloo_rest import let_gloo_rest

atexit.register(let_gloo_rest)
