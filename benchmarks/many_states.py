"""The default fit on large graphs, with 60,000 cells and four types: ``python many_states.py [states ...]``."""

import resource
import sys

from common import timed
from large import large_experiment
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import adjusted_rand_score
from sklearn.model_selection import cross_val_predict
from types_and_rates import matched

import clades as cl


def trial(n_states):
    adata, edges, scale = large_experiment(60_000, 5_000, n_states, n_times=3, n_types=4, seed=1000 + n_states)
    cl.pp.setup(adata)
    cl.pp.scale_factors(adata, scale)
    cl.pp.state_graph(adata, edges=edges)
    fit, intervals = (timed(lambda: step(adata))[0] for step in (cl.tl.fit_rates, cl.tl.bootstrap))  # noqa: B023
    truth = adata.uns["truth"].assign(group=lambda table: table["group"].map(matched(adata)))
    table = truth.merge(cl.get.rates(adata)).query("supported")
    clones = adata.obs.groupby("clone", observed=True).first()
    counts = cl.get.clone_adata(adata)[clones.index].X.log1p()
    taught = cross_val_predict(LogisticRegression(C=0.1, max_iter=500), counts, clones["clone_type"])
    print(
        f"{n_states} states: fit {fit:.0f} s, intervals {intervals:.1f} s,",
        f"peak {resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 2**20:.1f} GB;",
        f"{clones['meta_clone'].nunique()} types,",
        f"Rand index {adjusted_rand_score(clones['clone_type'], clones['meta_clone']):.2f}",
        f"(a classifier trained on the truth: {adjusted_rand_score(clones['clone_type'], taught):.2f});",
        f"error of supported rates {(table['rate'] - table['truth']).abs().mean():.3f},",
        f"coverage {table['truth'].between(table['ci_low'], table['ci_high']).mean():.0%}",
        flush=True,
    )


if __name__ == "__main__":
    for n in map(int, sys.argv[1:] or (30, 100, 300)):
        trial(n)
