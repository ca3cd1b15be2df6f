"""Make vLLM start sooner. Python imports this first in the installation that the tests share, and nowhere else.

Most of a tiny model's start is spent on importing vLLM, once in each of its processes. So garbage is collected less
often, and engines and workers are forked. That is the default of VLLM_WORKER_MULTIPROC_METHOD, which the CPU build
overrules. tests/real/test_fresh_host.py runs vLLM without either change.
"""

import gc
import multiprocessing
import os
import sys

_get_context = multiprocessing.get_context


def get_context(method=None):
    """Fork where vLLM goes by that variable. The API servers of DP do not, and would lose their metrics in a fork."""
    caller = sys._getframe(1).f_code.co_name
    return _get_context("fork" if caller == "get_mp_context" else method)


gc.set_threshold(100_000)
if "NEVER_FORK" not in os.environ:  # a forked engine keeps its API server's port open when that is killed
    multiprocessing.get_context = get_context
