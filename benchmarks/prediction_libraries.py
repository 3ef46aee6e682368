"""The package's own LSTM and logistic solver against torch's and scikit-learn's, on the work of one fold.

python benchmarks/prediction_libraries.py
"""

import time
import warnings

import numpy as np
import torch
from sklearn.exceptions import ConvergenceWarning
from sklearn.linear_model import LogisticRegression
from threadpoolctl import threadpool_limits

from clades._sequence import linear, recurrent
from clades._sequence.records import Architecture
from clades._sequence.screening import N_PARTS
from clades._sequence.training import tensor

CPU = torch.device("cpu")
N_NETWORKS, N_INPUTS = 2 * N_PARTS, 60


def compare(label, ours, theirs, repeats):
    """The least CPU time of each, taking turns."""

    def seconds(work):
        start = time.process_time()
        work()
        return time.process_time() - start

    mine, other = np.min([[seconds(ours), seconds(theirs)] for _ in range(repeats)], axis=0)
    print(f"{label}: {1e3 * mine:.2f} ms against {1e3 * other:.2f} ms ({other / mine:.1f}×)")


def lstm(n_times):
    """One training step of all networks. No time is missing, which spares torch's LSTM the packing."""
    rng, shape = np.random.default_rng(0), Architecture()
    start = recurrent.initial_weights(shape, np.ones((N_NETWORKS, N_INPUTS), dtype=bool), n_times, 2, rng)
    weights = {name: tensor(value, CPU).requires_grad_() for name, value in start.items()}
    x = tensor(rng.normal(size=(N_NETWORKS, n_times, recurrent.BATCH, N_INPUTS)), CPU)
    seen, nn, width = torch.ones(x.shape[:3], dtype=torch.bool), torch.nn, shape.width
    layers = [
        (nn.Linear(N_INPUTS, width), nn.LSTM(width, width, bidirectional=True), nn.Linear(2 * width, 2)) for _ in x
    ]

    def theirs():
        total = 0
        for values, (first, middle, last) in zip(x, layers, strict=True):
            hidden = middle(nn.functional.leaky_relu(first(values), 0.3))[1][0]
            total = total + last(hidden.transpose(0, 1).flatten(1)).sum()
        total.backward()

    compare(f"LSTM, {n_times} times", lambda: recurrent.forward(weights, shape, x, seen).sum().backward(), theirs, 50)


def logistic(n_clones, n_columns):
    """Every penalty on every inner split, with the same cap on iterations."""
    rng = np.random.default_rng(0)
    x = rng.normal(size=(n_clones, n_columns)).astype(np.float32)
    label = (x[:, :10].sum(axis=1) / 2 + rng.logistic(size=n_clones) > 0).astype(int)
    rows = np.tile(np.arange(n_clones) % N_PARTS != np.arange(N_PARTS + 1)[:, None], (2 * 3, 1))
    sd = np.sqrt(np.tile(linear.LOGIT_VARIANCES, 2) / n_columns).repeat(N_PARTS + 1)
    given = [tensor(v, CPU) for v in (x, label, np.zeros(2), sd[:, None].repeat(n_columns, axis=1), rows.astype(float))]

    def theirs():
        for used, deviation in zip(rows, sd, strict=True):
            model = LogisticRegression(
                C=2 * deviation**2, fit_intercept=False, max_iter=linear.MAX_ITERATIONS, tol=1e-3
            )
            model.fit(x[used], label[used]).decision_function(x)

    compare(f"Logistic, {n_clones:,} × {n_columns:,}", lambda: linear.solve(*given), theirs, 3)


if __name__ == "__main__":
    warnings.simplefilter("ignore", ConvergenceWarning)
    torch.set_num_threads(1)
    with threadpool_limits(1):
        for n_times in (1, 2, 5):
            lstm(n_times)
        for size in ((600, 2), (600, 2000), (4000, 4000)):
            logistic(*size)
