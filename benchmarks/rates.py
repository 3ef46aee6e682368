"""Time fitting and the bootstrap beside the paper's recipe.

    python benchmarks/rates.py [speed] [first_call] [large]

``speed`` trains the baseline four times, which takes about eight minutes.
"""

import os
import resource
import subprocess
import sys
import tempfile
from pathlib import Path

import baseline
from common import DATA, PROGENITORS, SCALE, TERMINAL, cord_blood, larry, timed
from large import large_experiment

import clades as cl

MODES = {"constant": "constant", "smooth": "dynamic"}  # ours: the paper's


def speed():
    for name in SCALE:
        signs = {"terminal": TERMINAL[name], "progenitors": PROGENITORS[name]}
        tables = cl.io.read_clades(DATA / "clades_tables" / name, scale_factors=SCALE[name], **signs)
        for mode, theirs in MODES.items():
            plain = baseline.fit(**baseline.load_tables(name)[1], mode=theirs).seconds
            ours = timed(lambda: cl.tl.fit_rates(tables, mode=mode), repeats=3)[0]  # noqa: B023
            print(f"{name}, {mode}: {ours:.3f} s; baseline {plain:.0f} s ({plain / ours:.0f}×)", flush=True)
            if mode == "smooth":
                cells = cord_blood() if name == "cord_blood" else larry()
                ours = timed(lambda: cl.tl.fit_rates(cells))[0]  # noqa: B023
                print(f"  types and rates of the single clones: {ours:.1f} s ({plain / ours:.1f}×)", flush=True)
            if name == "cord_blood":
                print(f"  1,000 replicates: {replicates(mode) / plain:.3f}× one baseline fit", flush=True)


def replicates(mode):
    adata = cord_blood()
    cl.tl.fit_rates(adata, groupby="paper", likelihood="totals", mode=mode)
    return timed(lambda: cl.tl.bootstrap(adata, n_boot=1000))[0]


def first_call():
    """The first call on all of LARRY, meta-clones included, and the whole process with its imports and reading."""
    call = "print(f'First call {common.timed(lambda: cl.tl.fit_rates(adata, penalties=dict()))[0]:.1f} s', end='; ')"
    script = [sys.executable, "-c", f"import clades as cl, common; adata = common.larry(); {call}"]
    with tempfile.TemporaryDirectory() as cache:
        options = {"cwd": Path(__file__).parent, "env": os.environ | {"NUMBA_CACHE_DIR": cache}, "check": True}
        for label in ("with compilation", "a later process"):
            print(f"process {timed(lambda: subprocess.run(script, **options))[0]:.1f} s, {label}", flush=True)
    adata = larry()
    cl.tl.meta_clones(adata, method="leiden")
    print(f"LARRY, the fit alone: {timed(lambda: cl.tl.fit_rates(adata), repeats=3)[0]:.2f} s")


def large():
    adata, edges, scale = large_experiment(n_clones=70_000, seed=1)
    before = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss

    def run():
        cl.pp.setup(adata)
        cl.pp.scale_factors(adata, scale)
        cl.pp.state_graph(adata, edges=edges)
        cl.tl.fit_rates(adata, likelihood="totals")

    seconds, peak = timed(run)[0], resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    size = f"{adata.n_obs:,} cells, {adata.obs['clone'].nunique():,} clones"
    print(f"{size}: {seconds:.0f} s; peak memory {peak / 1e6:.2f} GB, of which {before / 1e6:.2f} GB before")


if __name__ == "__main__":
    for part in sys.argv[1:] or ("large", "first_call", "speed"):
        {"speed": speed, "first_call": first_call, "large": large}[part]()
