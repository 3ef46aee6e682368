"""Each step that takes `device`, on the CPU and on a GPU: `python benchmarks/devices.py [--cells N]`."""

import argparse
from functools import partial

from common import timed
from prediction import two_fates

import clades as cl


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--cells", type=int, default=40_000)
    genes = two_fates(parser.parse_args().cells // 8, n_genes=2000)
    clones, primed = cl.datasets.simulate(n_genes=0), genes.var_names[genes.var["primed_fate"] == 0]
    steps = {
        "fit_rates": (clones, {"mode": "neural"}),
        "bootstrap": (clones, {"n_boot": 25}),
        "encode": (genes, {}),
        "predict_fate": (genes, {}),
        "fate_drivers": (genes, {}),
        "perturb": (genes, {"knock_out": primed}),
        "predict_expression": (genes, {}),
    }
    for device in ("cpu", "cuda"):  # loads the libraries
        cl.tl.fit_rates(clones, mode="neural", device=device)
        cl.tl.predict_fate(two_fates(100, n_genes=50), n_folds=2, device=device)
    for name, (adata, options) in steps.items():
        cpu, cuda = (timed(partial(getattr(cl.tl, name), adata, **options, device=on))[0] for on in ("cpu", "cuda"))
        print(f"{name:20} CPU {cpu:6.1f} s, GPU {cuda:6.1f} s: {cpu / cuda:.2f} times as fast", flush=True)


if __name__ == "__main__":
    main()
