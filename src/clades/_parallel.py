"""Seeding and spreading work, the same way everywhere."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence
from typing import Any, Literal, TypeVar

import numpy as np

from ._types import Seed

Task = TypeVar("Task")
Result = TypeVar("Result")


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
