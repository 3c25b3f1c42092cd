"""Running serial kernels side by side on threads."""

import functools
import os
import threading
from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor
from typing import TypeVar

from ibcc.errors import InputError

Task = TypeVar("Task")
Result = TypeVar("Result")

# With less work than this, in labels, waking a thread costs more than it saves.
WORK_PER_THREAD = 50_000
_THREAD_NAME = "ibcc-kernel"


def available_cores() -> int:
    """The cores on which this process may run."""
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def thread_count(n_jobs: int | None, work: int) -> int:
    """Threads worth using on `work` labels. `n_jobs` is a limit; None and -1 mean all cores, -2 all but one."""
    if n_jobs == 0:
        raise InputError("n_jobs is 0. Give a number of threads, or -1 for all cores.")
    limit = -1 if n_jobs is None else n_jobs
    if limit < 0:
        limit += available_cores() + 1
    return max(1, min(limit, work // WORK_PER_THREAD))


def run_all(function: Callable[[Task], Result], tasks: Iterable[Task], n_threads: int) -> list[Result]:
    """Apply `function` to each task, on up to `n_threads` threads, and return the results in order.

    A call from within `function` runs in its thread, since waiting for the same pool could last for ever.
    """
    tasks = list(tasks)
    if n_threads <= 1 or len(tasks) <= 1 or threading.current_thread().name.startswith(_THREAD_NAME):
        return [function(task) for task in tasks]
    return list(_pool(n_threads).map(function, tasks))


@functools.cache
def _pool(n_threads: int) -> ThreadPoolExecutor:
    return ThreadPoolExecutor(n_threads, thread_name_prefix=_THREAD_NAME)


if hasattr(os, "register_at_fork"):
    # A forked child inherits the pools but not their threads.
    os.register_at_fork(after_in_child=_pool.cache_clear)
