"""Sharing the work of a large report between two processes."""

import gc
import multiprocessing
import os
import sys
import threading
from collections.abc import Callable, Sequence
from concurrent.futures import ProcessPoolExecutor
from typing import Any, TypeVar

Result = TypeVar("Result")

LEAST_RUNS = 300  # with fewer, starting processes gains little
PROCESSES = 2  # each further one would need its own memory

_tasks: list[Callable[[], Any]] = []  # filled only in a worker, which inherits them without copying


def _begin(tasks: Sequence[Callable[[], Any]]) -> None:
    gc.freeze()  # or a collection would visit, and so copy, all that the worker inherited
    _tasks.extend(tasks)


def _do(index: int) -> Any:
    return _tasks[index]()


def side_by_side(tasks: Sequence[Callable[[], Result]], runs: int) -> list[Result]:
    """Each task's result, in order. Forking is safe only on Linux, and while no other thread can hold a lock."""
    if runs < LEAST_RUNS or sys.platform != "linux" or threading.active_count() > 1 or len(os.sched_getaffinity(0)) < 2:
        return [task() for task in tasks]
    with ProcessPoolExecutor(PROCESSES, multiprocessing.get_context("fork"), _begin, (tasks,)) as pool:
        return list(pool.map(_do, range(len(tasks))))
