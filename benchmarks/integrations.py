"""Calling clones that have many integrations, each seldom seen: `python benchmarks/integrations.py [SEED]`.

The baseline takes connected components of the cells that share a barcode.
"""

import sys

import anndata as ad
import numpy as np
import pandas as pd
from clones import scores
from scipy import sparse
from scipy.sparse.csgraph import connected_components

import clades as cl


def experiment(generator, n_barcodes, detected):
    """One clone of 10,000 cells and 99 smaller, with 3% doublets and a foreign barcode in 2% of the cells."""
    sizes = np.append(10_000, np.ceil(generator.lognormal(3.5, 1.5, 99)).astype(int))
    truth = np.repeat(np.arange(len(sizes)), sizes)
    chances = [generator.beta(3 * detected, 3 * (1 - detected), 1 + generator.poisson(n_barcodes - 1)) for _ in sizes]
    rows = []
    for cell, clone in enumerate(truth):
        for source in [clone, generator.choice(truth)] if generator.random() < 0.03 else [clone]:
            seen = np.flatnonzero(generator.random(len(chances[source])) < chances[source])
            rows += [(cell, f"b{source}.{i}") for i in seen]
        rows += [(cell, f"b{generator.choice(truth)}.0")] * (generator.random() < 0.02)
    return truth, pd.DataFrame(rows, columns=["cell", "barcode"]).drop_duplicates()


def main(seed=1):
    for n_barcodes, detected in ((6, 0.4), (10, 0.3), (20, 0.15), (30, 0.1), (30, 0.3)):
        truth, table = experiment(np.random.default_rng(seed), n_barcodes, detected)
        adata = ad.AnnData(obs=pd.DataFrame(index=np.arange(len(truth)).astype(str)))
        cl.pp.call_clones(adata, table)
        has = sparse.csr_array((np.ones(len(table)), (table["cell"], table["barcode"].factorize()[0])))
        has.resize(len(truth), has.shape[1])
        component = connected_components(sparse.block_array([[None, has], [has.T, None]]))[1][: len(truth)]
        print(f"{n_barcodes} barcodes, {detected:.0%} seen: {scores(truth, adata.obs['clone'].cat.codes.to_numpy())}")
        print(f"    connected components: {scores(truth, np.where(has.sum(axis=1) > 0, component, -1))}")


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
