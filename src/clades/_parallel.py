"""Seeding and spreading work, the same way everywhere."""

from __future__ import annotations

import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from functools import cache
from typing import Any, Literal, TypeVar

import numpy as np

from ._types import Seed

Task = TypeVar("Task")
Result = TypeVar("Result")

WORTH_PROCESSES = 4.0  # seconds of work


def seeds(rng: Seed, n: int) -> list[np.random.SeedSequence]:
    """One independent seed for each of ``n`` tasks, so that results do not depend on who runs which."""
    return np.random.SeedSequence(np.random.default_rng(rng).integers(2**63)).spawn(n)


def progress(items: Iterable[Any] | None, label: str, total: int | None = None) -> Any:
    """A progress bar that appears once the work has taken a second. ``TQDM_DISABLE=1`` hides it."""
    from tqdm import tqdm

    return tqdm(items, desc=label, total=total, delay=1.0, leave=False)


def run_tasks(
    work: Callable[[Task], Result],
    tasks: Sequence[Task],
    *,
    n_jobs: int | None,
    label: str,
    prefer: Literal["threads", "processes"],
) -> list[Result]:
    """``work`` on each task, in order, through joblib: a backend set by ``joblib.parallel_config`` wins.

    ``n_jobs=None`` takes the number set there, or else every core.
    """
    from joblib import Parallel, delayed
    from joblib.parallel import get_active_backend

    if n_jobs is None:
        n_jobs = get_active_backend()[1] or -1
    elif n_jobs == 0:
        raise ValueError("`n_jobs` must not be 0. Give a number of workers, or -1 for every core.")
    results = Parallel(n_jobs=n_jobs, prefer=prefer, return_as="generator")(delayed(work)(task) for task in tasks)
    return list(progress(results, label, len(tasks)))


def run_batches(
    work: Callable[[list[Task]], list[Result]], tasks: list[Task], *, size: int, n_jobs: int | None, label: str
) -> list[Result]:
    """Like ``run_tasks`` in processes, for ``work`` that takes up to ``size`` tasks at a time.

    Starting processes takes seconds, so unless ``n_jobs`` or a backend is named, the first batch runs here, and so
    does the rest if it would finish sooner.
    """
    from joblib.parallel import LokyBackend, get_active_backend

    batches, done = [tasks[i : i + size] for i in range(0, len(tasks), size)], []
    backend, configured = get_active_backend()
    if n_jobs is None and configured is None and isinstance(backend, LokyBackend):
        start = time.perf_counter()
        done = work(batches.pop(0))
        if (time.perf_counter() - start) * len(batches) < WORTH_PROCESSES:
            n_jobs = 1
    results = run_tasks(work, batches, n_jobs=n_jobs, label=label, prefer="processes")
    return [*done, *(result for batch in results for result in batch)]


@contextmanager
def one_blas_thread() -> Iterator[None]:
    """On small matrices BLAS threads only get in each other's way, and make sums depend on their number."""
    with _thread_pools().limit(limits=1, user_api="blas"):
        yield


@cache
def _thread_pools() -> Any:
    import scipy.linalg  # noqa: F401  (it brings its own BLAS, which must be loaded to be found)
    from threadpoolctl import ThreadpoolController

    return ThreadpoolController()
