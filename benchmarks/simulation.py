"""Time the simulator against rebop, the paper's whole analysis, the kernel and the gene tests.

Run with no arguments for everything, or name some of: events analysis intervals kernel screen genes.
"""

import sys
import tracemalloc
from concurrent.futures import ThreadPoolExecutor

import common
import numpy as np

import clades as cl
from clades import _store
from clades._branching import gillespie
from clades._branching.observed import processes
from clades._branching.process import DEATH
from clades._branching.process import process as build_process
from clades._branching.scenario import Truth
from clades._rates.fit import RateFit
from clades._rates.model import RateCurves

EVENTS = 10_000_000  # in each timed run


def fitted(name, mode):
    if name == "cord_blood":
        adata, groupby = common.cord_blood(), "paper"
    else:
        known = {"terminal": common.TERMINAL[name], "progenitors": common.PROGENITORS[name]}
        adata = cl.io.read_clades(common.DATA / "clades_tables" / name, scale_factors=common.SCALE[name], **known)
        groupby = "meta_clone"
    cl.tl.fit_rates(adata, likelihood="totals", groupby=groupby, mode=mode)
    return adata


def background(name, mode):
    """The process fitted to all cells, its root, and enough founders for about ``EVENTS`` events."""
    fit = _store.load(fitted(name, mode), _store.layout.RATES, RateFit)
    process = next(processes(fit.models, len(fit.groups) - 1, fit.times))[2]
    return process, fit.graph.roots[0], int(1000 * EVENTS / our_events(process, fit.graph.roots[0], 1000))


def our_events(process, root, n_clones, seed=0):
    """Every cell is followed to the end: nothing is dropped as settled, and no state meets its limit."""
    rng = np.random.Generator(np.random.SFC64(seed))
    trials = gillespie.run(process, np.full(n_clones, root), rng, times=process.grid[-1:], max_cells=10**7)
    assert not trials.capped.any()
    return trials.events.sum()


def rebop_rate(process, root, n_clones):
    """All founders go in one call, which spares rebop its cost per call. A second run counts the events."""
    import rebop

    def run(counter):
        system = rebop.Gillespie()
        for rate, source, target in zip(process.rates[0], process.source, process.target, strict=True):
            products = [] if target == DEATH else [f"s{target}"] * (1 + (target == source))
            if rate > 0:
                system.add_reaction(rate, [f"s{source}"], products + counter)
        return system.run({f"s{root}": n_clones}, tmax=process.grid[-1] - process.grid[0], nb_steps=1, rng=0)

    return int(run(["events"])["events"][-1]) / common.timed(lambda: run([]), 5)[0]


def our_rate(process, root, n_clones, n_threads):
    with ThreadPoolExecutor(n_threads) as pool:
        seconds, events = common.timed(
            lambda: sum(pool.map(lambda _: our_events(process, root, n_clones), range(n_threads))), 5
        )
    return events / seconds


def events():
    for name in ("cord_blood", "mouse"):
        process, root, n_clones = background(name, "constant")
        theirs = rebop_rate(process, root, n_clones // 4)
        one, two = (our_rate(process, root, n_clones, n) for n in (1, 2))
        varying = our_rate(*background(name, "smooth"), 1)
        print(
            f"{name}: million events/s: rebop {theirs / 1e6:.1f}, one core {one / 1e6:.1f} ({one / theirs:.1f}×), "
            f"two cores {two / 1e6:.1f} ({two / one:.2f}× one), varying rates on one core {varying / 1e6:.1f}"
        )


def analysis():
    for name in ("cord_blood", "mouse"):
        for mode in ("constant", "smooth"):
            adata = fitted(name, mode)
            seconds = [common.timed(lambda a=adata, n=n: cl.tl.simulate(a, n_jobs=n), 2)[0] for n in (1, 2)]
            fates = cl.get.fates(adata)
            print(
                f"{name}, {mode}: {fates['group'].nunique()} groups × 1,000 trials in {seconds[0]:.2f} s, "
                f"{seconds[1]:.2f} s on two cores; {fates['capped'].mean():.1%} of trials met max_cells"
            )
    adata = fitted("cord_blood", "smooth")
    cl.tl.bootstrap(adata, n_boot=100)
    print(f"cord_blood, smooth, with 100 bootstrap draws: {common.timed(lambda: cl.tl.simulate(adata))[0]:.1f} s")


def intervals():
    """How often the intervals on fate probabilities hold the probability under the true rates."""
    covered, widths, end = [], [], np.array([6.0])
    for seed in range(20):
        adata = cl.datasets.simulate(n_genes=0, rng=seed)
        cl.tl.fit_rates(adata, likelihood="totals", groupby="clone_type", mode="constant")
        cl.tl.bootstrap(adata, n_boot=100, n_jobs=1)
        cl.tl.simulate(adata, min_cells=10, n_jobs=1, rng=seed)
        truth = _store.load(adata, _store.layout.TRUTH, Truth)
        for group, values in zip(truth.groups, truth.curves.values, strict=True):
            true = build_process(truth.network, RateCurves(truth.curves.knots, values), 0, end)
            chance = gillespie.run(true, np.zeros(10_000), np.random.default_rng(0), min_cells=10).realised.mean(axis=0)
            rows = cl.get.fates(adata).set_index(["group", "state"]).loc[group].loc[truth.network.states]
            covered += list((rows["ci_low"] <= chance) & (chance <= rows["ci_high"]))
            widths += list(rows["ci_high"] - rows["ci_low"])
    print(f"intervals: {np.mean(covered):.1%} of {len(covered)} cover; mean width {np.mean(widths):.3f}")


def kernel():
    from sklearn.neighbors import kneighbors_graph

    adata = common.larry()
    cl.tl.fit_rates(adata)
    cl.tl.bootstrap(adata)
    graph = kneighbors_graph(adata.obsm["X_spring"], 15)
    adata.obsp["connectivities"] = graph.maximum(graph.T)
    build = cl.kernels.RateKernel
    seconds = common.timed(lambda: build(adata).compute_transition_matrix(), 2)[0]
    tracemalloc.start()
    entries = build(adata).compute_transition_matrix().transition_matrix.nnz
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    print(f"kernel: {adata.n_obs:,} cells in {seconds:.1f} s, {peak / 1e9:.2f} GB at the peak, {entries:,} entries")
    seconds = common.timed(lambda: cl.tl.simulate(adata, n_jobs=1, copy=True), 2)[0]
    print(f"tl.simulate on these cells, with 100 draws and the assignment: {seconds:.1f} s")
    cl.tl.assign_meta_clones(adata)
    print(cl.get.assignment_accuracy(adata).round(3).to_string(index=False))


def screen():
    adata = cl.datasets.simulate(n_clones=2000, n_genes=0)
    adata.obs["guide"] = (adata.obs["clone"].cat.codes % 100).astype(str).where(adata.obs["clone"].notna())
    cl.tl.fit_rates(adata, groupby="guide")
    cl.tl.bootstrap(adata, n_boot=100)
    seconds = common.timed(lambda: cl.tl.simulate(adata, n_jobs=1, copy=True), 2)[0]
    print(f"tl.simulate on 100 groups and {adata.n_obs:,} cells, with 100 draws and the assignment: {seconds:.1f} s")


def genes():
    import scanpy as sc

    same = {("A", "B"): 0.2, "A": 1.1}
    options = {"n_genes": 5000, "priming": 0, "clone_noise": 0.5, "times": [2, 3], "unbarcoded": 0}
    adata = cl.datasets.simulate(rates=dict.fromkeys("abcdefgh", same), n_clones=150, scale_factors=1.5, **options)
    sc.pp.normalize_total(adata)
    sc.pp.log1p(adata)
    cells = adata[(adata.obs["day"] == 2) & (adata.obs["cell_type"] == "A")].copy()
    theirs = common.timed(lambda: sc.tl.rank_genes_groups(cells, "clone_type", method="wilcoxon", tie_correct=True), 2)
    print(f"genes: {cells.n_obs:,} cells × {cells.n_vars:,} genes, 8 identical groups; scanpy {theirs[0]:.2f} s")
    for unit in ("clone", "cell"):
        seconds = common.timed(lambda u=unit: cl.tl.rank_genes(adata, groupby="clone_type", unit=u), 2)[0]
        table = cl.get.ranked_genes(adata)
        share, found = (table["pval"] < 0.05).mean(), (table["pval_adj"] < 0.05).sum()
        print(f"  {unit}: {seconds:.2f} s ({theirs[0] / seconds:.1f}×); {share:.1%} p < 0.05; {found} discoveries")


if __name__ == "__main__":
    parts = {part.__name__: part for part in (events, analysis, intervals, kernel, screen, genes)}
    for name in sys.argv[1:] or parts:
        parts[name]()
