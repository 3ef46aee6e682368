"""Seeding and spreading work, the same way everywhere."""

from __future__ import annotations

import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from contextvars import ContextVar
from functools import cache, partial
from typing import Any, Literal, TypeVar

import numpy as np

from ._checks import whole_number
from ._types import Seed

Task = TypeVar("Task")
Result = TypeVar("Result")

WORTH_PROCESSES = 6.0  # seconds of work
WORTH_THREADS = 50_000  # array entries
MOST_THREADS = 3  # for work that holds the GIL a part of the time

_helpers: ContextVar[tuple[ThreadPoolExecutor, int] | None] = ContextVar("helpers", default=None)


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
    call = delayed(partial(work))  # Dask hashes the function, and hangs on a dataclass that holds arrays
    results = Parallel(n_jobs=n_jobs, prefer=prefer, return_as="generator")(call(task) for task in tasks)
    return list(progress(results, label, len(tasks)))


def run_batches(
    work: Callable[[list[Task]], list[Result]],
    tasks: list[Task],
    *,
    size: int,
    n_jobs: int | None,
    label: str,
    in_threads: bool = False,
) -> list[Result]:
    """Like ``run_tasks`` in processes, for ``work`` that takes up to ``size`` tasks at a time.

    Starting processes takes seconds, so unless ``n_jobs`` or a backend is named, the first batch runs here, and so
    does the rest if it would finish sooner: on a few threads, if ``in_threads`` says that ``work`` is safe in them.
    """
    from joblib import cpu_count
    from joblib.parallel import LokyBackend, get_active_backend

    batches, done = [tasks[i : i + size] for i in range(0, len(tasks), size)], []
    backend, configured = get_active_backend()
    prefer: Literal["threads", "processes"] = "processes"
    if n_jobs is None and configured is None and isinstance(backend, LokyBackend):
        start = time.perf_counter()
        done = work(batches.pop(0))
        if (time.perf_counter() - start) * len(batches) < WORTH_PROCESSES * (2 if in_threads else 1):
            prefer, n_jobs = "threads", min(cpu_count(), MOST_THREADS) if in_threads else 1
    label = f"{label}, in batches of {size}" if size > 1 else label
    results = run_tasks(work, batches, n_jobs=n_jobs, label=label, prefer=prefer)
    return [*done, *(result for batch in results for result in batch)]


@contextmanager
def threads(n_jobs: int | None) -> Iterator[None]:
    """Let ``over_rows`` use this many threads inside the block; by default one for each core."""
    from joblib import cpu_count

    n = cpu_count() if n_jobs in (None, -1) else whole_number("n_jobs", n_jobs, 1)
    with ThreadPoolExecutor(max(n - 1, 1)) as pool:
        token = _helpers.set((pool, n))
        try:
            yield
        finally:
            _helpers.reset(token)


def over_rows(work: Callable[[slice], object], out: np.ndarray) -> None:
    """Call ``work``, which must release the GIL, on slices that together cover the rows of ``out``."""
    helpers = _helpers.get()
    n = 1 if helpers is None else min(helpers[1], len(out), 1 + out.size // WORTH_THREADS)
    first, *others = (slice(len(out) * i // n, len(out) * (i + 1) // n) for i in range(n))
    futures = [helpers[0].submit(work, rows) for rows in others] if helpers else []
    work(first)
    for future in futures:
        future.result()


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
