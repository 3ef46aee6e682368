import signal
import threading

import joblib
import numpy as np
import pytest
from rate_experiments import NETWORK, RATES, two_groups

import clades as cl
from clades._branching import gillespie
from clades._branching.process import process
from clades._parallel import run_batches, run_tasks
from clades._rates.model import RateCurves


def clones(end):
    curves = RateCurves(np.array([0.0, 3]), np.array([RATES, 1.2 * RATES]))
    return process(NETWORK, curves, 0, np.array([end], dtype=float), np.zeros(4))


@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
@pytest.mark.parametrize("backend", ["multiprocessing", "threading", "sequential"])
def test_each_backend_runs_local_functions_in_order(backend):
    with joblib.parallel_config(backend, n_jobs=2):
        squares = run_batches(lambda some: [x * x for x in some], list(range(7)), size=2, n_jobs=None, label="")
    assert squares == [0, 1, 4, 9, 16, 25, 36]


def test_fit_and_bootstrap_read_n_jobs_alike():
    adata = two_groups(n_clones=30)
    cl.tl.fit_rates(adata, groupby="type", mode="constant", penalties={}, n_jobs=-2)
    assert cl.get.convergence(adata)["converged"].all()
    for n_jobs in (0, 1.5, "all"):
        with pytest.raises(ValueError, match="-2 for all but one"):
            cl.tl.fit_rates(adata, groupby="type", penalties={}, n_jobs=n_jobs)
        with pytest.raises(ValueError, match="-2 for all but one"):
            cl.tl.bootstrap(adata, n_jobs=n_jobs)


def test_pauses_change_no_simulated_clone(monkeypatch):
    def simulate():
        starts, times = np.zeros(20, dtype=int), np.array([9.0])
        return gillespie.run(clones(9), starts, np.random.default_rng(0), times=times, max_cells=100)

    whole = simulate()
    monkeypatch.setattr(gillespie, "ROUNDS", 1)
    assert whole.capped.any()
    for paused, expected in zip(simulate(), whole, strict=True):
        np.testing.assert_array_equal(paused, expected)


@pytest.fixture
def interruptible():
    """A process that was started in the background ignores Ctrl-C."""
    before = signal.signal(signal.SIGINT, signal.default_int_handler)
    yield
    signal.signal(signal.SIGINT, before)


@pytest.mark.parametrize("n_jobs", [1, 2])
def test_an_interrupt_stops_every_worker(n_jobs, interruptible):
    ended = threading.Semaphore(0)

    def hours_of_work(seed):
        try:
            if not seed:
                threading.Timer(0.2, signal.pthread_kill, (threading.main_thread().ident, signal.SIGINT)).start()
            gillespie.run(clones(60), np.zeros(10_000, dtype=int), np.random.default_rng(seed), times=np.array([60.0]))
        finally:
            ended.release()

    gillespie.run(clones(1), np.zeros(1, dtype=int), np.random.default_rng(0))  # compiles
    with pytest.raises(KeyboardInterrupt):
        run_tasks(hours_of_work, range(n_jobs), n_jobs=n_jobs, label="", prefer="threads")
    assert all(ended.acquire(timeout=30) for _ in range(n_jobs))
