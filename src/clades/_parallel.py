"""Seeding and spreading work, the same way everywhere."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import CancelledError, ThreadPoolExecutor
from contextlib import contextmanager
from contextvars import ContextVar
from functools import cache, partial
from numbers import Integral
from typing import Any, Literal, TypeVar

import numpy as np

from ._types import Seed

Task = TypeVar("Task")
Result = TypeVar("Result")

WORTH_THREADS = 50_000  # array entries
MOST_THREADS = 3  # for work that holds the GIL a part of the time

_helpers: ContextVar[tuple[ThreadPoolExecutor, int] | None] = ContextVar("helpers", default=None)
_abandoned: ContextVar[Sequence[bool]] = ContextVar("abandoned", default=())  # not empty once the caller has left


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
    from joblib import Parallel, delayed, wrap_non_picklable_objects
    from joblib.parallel import get_active_backend

    backend, configured = get_active_backend()
    n_jobs = (configured or -1) if n_jobs is None else _checked(n_jobs)
    abandoned: list[bool] = []
    call = partial(_run_task, work, abandoned)  # not `work` itself: Dask hangs on hashing a dataclass of arrays
    if backend.supports_return_generator:
        parallel = Parallel(n_jobs=n_jobs, prefer=prefer, return_as="generator")
    else:  # the multiprocessing backend, which cannot send a local function either
        parallel, call = Parallel(n_jobs=n_jobs), wrap_non_picklable_objects(call, keep_wrapper=False)
    try:
        return list(progress(parallel(delayed(call)(task) for task in tasks), label, len(tasks)))
    finally:
        abandoned.append(True)


def stop_if_abandoned() -> None:
    """Long tasks call this often. Ctrl-C reaches only the main thread, and would leave the others working."""
    if _abandoned.get():
        raise CancelledError


def _run_task(work: Callable[[Task], Result], abandoned: list[bool], task: Task) -> Result:
    token = _abandoned.set(abandoned)
    try:
        return work(task)
    finally:
        _abandoned.reset(token)


def _checked(n_jobs: Any) -> int:
    if isinstance(n_jobs, bool) or not isinstance(n_jobs, Integral) or n_jobs == 0:
        raise ValueError(
            f"`n_jobs` must be a number of workers, -1 for every core, or -2 for all but one; not {n_jobs!r}."
        )
    return int(n_jobs)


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

    Starting processes takes seconds. So work that is safe ``in_threads`` runs on a few of those, unless ``n_jobs``
    or a backend is named.
    """
    from joblib import cpu_count
    from joblib.parallel import LokyBackend, get_active_backend

    batches = [tasks[i : i + size] for i in range(0, len(tasks), size)]
    backend, configured = get_active_backend()
    prefer: Literal["threads", "processes"] = "processes"
    if n_jobs is None and configured is None and isinstance(backend, LokyBackend):
        n_jobs = max(min(cpu_count(), len(batches)), 1)
        if in_threads:
            prefer, n_jobs = "threads", min(n_jobs, MOST_THREADS)
    label = f"{label}, in batches of {size}" if size > 1 else label
    with one_blas_thread():  # so that no thread lifts the limit while another works
        results = run_tasks(work, batches, n_jobs=n_jobs, label=label, prefer=prefer)
    return [result for batch in results for result in batch]


@contextmanager
def threads(n_jobs: int | None) -> Iterator[None]:
    """Let ``over_rows`` use this many threads inside the block; by default one for each core."""
    from joblib import cpu_count

    n = -1 if n_jobs is None else _checked(n_jobs)
    n = n if n > 0 else max(cpu_count() + 1 + n, 1)
    with ThreadPoolExecutor(max(n - 1, 1)) as pool:
        token = _helpers.set((pool, n))
        try:
            yield
        finally:
            _helpers.reset(token)


def over_rows(work: Callable[[slice], object], out: np.ndarray) -> None:
    """Call ``work``, which must release the GIL, on slices that together cover the rows of ``out``."""
    most = min(len(out), 1 + out.size // WORTH_THREADS)
    side_by_side(lambda i, n: work(slice(len(out) * i // n, len(out) * (i + 1) // n)), most)


def side_by_side(work: Callable[[int, int], object], most: int) -> None:
    """Call ``work(i, n)`` in each of ``n`` threads: as many as ``threads`` allows, up to ``most``."""
    helpers = _helpers.get()
    n = 1 if helpers is None else min(helpers[1], most)
    futures = [helpers[0].submit(work, i, n) for i in range(1, n)] if helpers else []
    work(0, n)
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
