"""Times of the fit to single clones, each in a new process: ``python clone_speed.py [case]``."""

import resource
import subprocess
import sys

import anndata as ad
import common
import numpy as np
import pandas as pd
import truths

import clades as cl


def ten_larrys():
    """As many cells and clones as ten LARRY experiments. The clones are drawn from its fit, so that they differ."""
    real = common.larry()
    cl.tl.fit_rates(real)
    made = cl.get.simulated_clones(real, 58_640)
    unbarcoded = real.obs.loc[real.obs["clone"].isna(), ["day", "cell_type"]].set_axis(["time", "state"], axis=1)
    obs = pd.concat([made.loc[made.index.repeat(made["cells"]), ["clone", "time", "state"]], *[unbarcoded] * 10])
    adata = ad.AnnData(obs=obs.reset_index(drop=True).rename(index=str))
    cl.pp.setup(adata, real_clones=True)
    cl.pp.scale_factors(adata, common.SCALE["mouse"])
    cl.pp.state_graph(adata, edges=cl.get.state_graph(real))
    return adata


def screen():
    """100 groups of 100 founders. The last five have lost an edge."""
    rates, edge = truths.random_rates(np.random.default_rng(0), 1)["0"], truths.EDGES[0]
    groups = {str(i): rates | {edge: rates[edge] / (10 if i >= 95 else 1)} for i in range(100)}
    return cl.datasets.simulate(rates=groups, n_clones={"0": 1000} | dict.fromkeys(list(groups)[1:], 100), n_genes=0)


CASES = {"LARRY": common.larry, "cord blood": common.cord_blood, "ten times LARRY": ten_larrys, "screen": screen}

if __name__ == "__main__":
    if len(sys.argv) == 1:
        for name in CASES:
            subprocess.run([sys.executable, __file__, name], check=True)
        sys.exit()
    adata, is_screen = CASES[sys.argv[1]](), sys.argv[1] == "screen"
    steps = {
        "fit": lambda: cl.tl.fit_rates(adata, groupby="clone_type" if is_screen else "meta_clone"),
        "intervals": lambda: cl.tl.bootstrap(adata),
        "comparisons": lambda: cl.tl.compare_rates(adata, against="0" if is_screen else "pairs"),
    }
    for step, work in steps.items():
        seconds, peak = common.timed(work)[0], resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 2**20
        print(f"{sys.argv[1]}, {step}: {seconds:.1f} s, {peak:.2f} GB so far", flush=True)
    if is_screen:
        print("Called:", cl.get.comparisons(adata, over_time=True).query("called")["group1"].tolist())
