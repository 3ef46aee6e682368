"""The neural mode beside the smooth fit that it refines: time, deviance, held-out clones and the bootstrap.

python benchmarks/neural.py
python benchmarks/neural.py --paper-recipe  # only neural="paper", on cord blood; takes minutes
"""

import argparse
import time

import accuracy
from common import DATA, PROGENITORS, SCALE, TERMINAL, cord_blood
from threadpoolctl import threadpool_limits

import clades as cl

MODES = ("smooth", "neural")


def authors_tables(name):
    """The authors' input files for "cord_blood" or "mouse", ready to fit."""
    folder = DATA / "clades_tables" / name
    return cl.io.read_clades(folder, scale_factors=SCALE[name], terminal=TERMINAL[name], progenitors=PROGENITORS[name])


def cpu_seconds(work, *args, **options):
    before = time.process_time()
    work(*args, n_jobs=1, **options)
    return time.process_time() - before


def fit(name, label, **options):
    adata = authors_tables(name)
    seconds = cpu_seconds(cl.tl.fit_rates, adata, **options)
    print(f"{name}, {label}: {seconds:.2f} CPU s, deviance {cl.get.metrics(adata)['deviance'].sum():,.0f}", flush=True)
    return cl.get.rates(adata)["rate"]


def main():
    clones = cord_blood()
    for mode in MODES:
        cl.tl.fit_rates(clones, likelihood="totals", groupby="paper", mode=mode)  # which also loads and compiles
        seconds = cpu_seconds(cl.tl.bootstrap, clones, n_boot=100)
        print(f"{mode}: 100 replicates {seconds:.1f} CPU s; held out {accuracy.held_out_recovery(mode=mode):.1f}")
    for name in ("cord_blood", "mouse"):
        smooth, neural = (fit(name, mode, mode=mode) for mode in MODES)
        print(f"  their rates correlate at {smooth.corr(neural):.4f}")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--paper-recipe", action="store_true")
    with threadpool_limits(1):
        if parser.parse_args().paper_recipe:
            fit(
                "cord_blood",
                "the paper's recipe",
                mode="neural",
                neural="paper",
                penalties="paper",
                founders="observed",
            )
        else:
            main()
