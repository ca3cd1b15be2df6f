"""Make vLLM start sooner. Python imports this first in the installation that the tests share, and nowhere else.

Most of a tiny model's start is spent on importing vLLM, once in each of its processes. So imports are made cheaper, a
model's class is inspected in the process that asks, and engines and workers are forked. That is the default of
VLLM_WORKER_MULTIPROC_METHOD, which the CPU build overrules. tests/real/test_fresh_host.py runs vLLM without any of
these changes.
"""

import multiprocessing
import os
import pickle
import subprocess
import sys
from pathlib import Path

import quick_imports

_get_context, _run = multiprocessing.get_context, subprocess.run


def get_context(method=None):
    """Fork where vLLM goes by that variable. The API servers of DP do not, and would lose their metrics in a fork."""
    caller = sys._getframe(1).f_code.co_name
    return _get_context("fork" if caller == "get_mp_context" else method)


def run(args, *more, **options):
    """Do the work of vLLM's registry here. It has a process of its own only to keep CUDA out of this one."""
    if args != [sys.executable, "-m", "vllm.model_executor.models.registry"]:
        return _run(args, *more, **options)
    inspect, output = pickle.loads(options["input"])
    Path(output).write_bytes(pickle.dumps(inspect()))
    return subprocess.CompletedProcess(args, 0)


quick_imports.apply()
subprocess.run = run
if "NEVER_FORK" not in os.environ:  # a forked engine keeps its API server's port open when that is killed
    multiprocessing.get_context = get_context
