"""The neural mode against the paper's recipe: time, deviance, held-out clones and the bootstrap.

python benchmarks/neural.py                     # runs the baseline too, which takes minutes
python benchmarks/neural.py --baseline 167 187  # with its seconds on cord blood and mouse
python benchmarks/neural.py --paper-recipe      # only neural="paper", on cord blood
"""

import argparse
import subprocess
import sys
import time
from pathlib import Path

import accuracy
from common import DATA, PROGENITORS, SCALE, TERMINAL, cord_blood, timed
from threadpoolctl import threadpool_limits

import clades as cl
from clades.get._rates import load_fit

FIRST_CALL = (
    "import clades, common, neural; adata = neural.authors_tables('cord_blood');"
    "print(common.timed(lambda: clades.tl.fit_rates(adata, mode='neural'))[0])"
)


def authors_tables(name):
    """The authors' input files for "cord_blood" or "mouse", ready to fit."""
    folder = DATA / "clades_tables" / name
    return cl.io.read_clades(folder, scale_factors=SCALE[name], terminal=TERMINAL[name], progenitors=PROGENITORS[name])


def baseline_seconds(name):
    import baseline

    return baseline.fit(**baseline.load_tables(name)[1], mode="dynamic").seconds


def measure(label, work, against=None):
    before = time.process_time()
    seconds = timed(work)[0]
    ratio = f"; one baseline fit, {against:.0f} s, takes {against / seconds:.1f}× as long" if against else ""
    print(f"{label}: {seconds:.1f} s ({time.process_time() - before:.1f} s of CPU){ratio}", flush=True)


def describe(adata):
    fit = load_fit(adata, "default")[0]
    print(
        f"  deviance {cl.get.metrics(adata)['deviance'].sum():,.0f}, at most {fit.iterations.max()} epochs; of "
        f"{len(fit.groups)} groups, {fit.converged.sum()} converged and {(fit.weights['time_factor'] > 0).sum()} read "
        "the time"
    )


def paper_recipe():
    adata = authors_tables("cord_blood")
    recipe = {"mode": "neural", "neural": "paper", "penalties": "paper", "founders": "observed"}
    measure('cord_blood, neural="paper"', lambda: cl.tl.fit_rates(adata, **recipe))
    describe(adata)


def main(given):
    names = ("cord_blood", "mouse")
    baselines = dict(zip(names, given or map(baseline_seconds, names), strict=True))
    clones = cord_blood()
    cl.tl.fit_rates(clones, groupby="paper", mode="neural")  # which also loads and compiles
    for name in names:
        adata = authors_tables(name)
        measure(name, lambda adata=adata: cl.tl.fit_rates(adata, mode="neural"), baselines[name])
        describe(adata)
    first = float(subprocess.check_output([sys.executable, "-c", FIRST_CALL], cwd=Path(__file__).parent))
    print(f"cord_blood, first call in a new process: {first:.1f} s")
    print(f"Recovery of held-out cord-blood clones: {accuracy.held_out_recovery(mode='neural'):.1f}")
    measure("100 replicates on one core", lambda: cl.tl.bootstrap(clones, n_boot=100, n_jobs=1), baselines[names[0]])
    print(f"  {cl.get.convergence(clones)['failed_replicates'].iloc[0]} failed")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--baseline", nargs=2, type=float, metavar=("CORD_BLOOD", "MOUSE"))
    parser.add_argument("--paper-recipe", action="store_true")
    arguments = parser.parse_args()
    with threadpool_limits(1):
        paper_recipe() if arguments.paper_recipe else main(arguments.baseline)
