"""Clone calling and clonal statistics: `python benchmarks/clones.py [statistics] [reads] [accuracy]`.

The statistics are timed beside CoSpar where it is installed.
"""

import importlib.util
import multiprocessing
import resource
import sys
import tempfile
import time
from pathlib import Path

import anndata as ad
import numpy as np
import pandas as pd
from common import DATA, timed
from scipy import sparse
from scipy.sparse.csgraph import connected_components

import clades as cl


def statistics():
    adata = ad.read_h5ad(DATA / "larry" / "larry_in_vitro.h5ad")
    cl.pp.setup(adata)
    bias = timed(lambda: (cl.tl.fate_bias(adata), cl.get.fate_bias(adata)))[0]
    coupling = timed(lambda: cl.tl.fate_coupling(adata, time=6))[0]
    print(f"fate bias, 11 fates, first call: {bias:.2f} s")
    print(f"coupling at day 6, 1,000 permutations, first call: {coupling:.2f} s")
    print(f"hierarchy, 200 resamples: {timed(lambda: cl.tl.fate_hierarchy(adata))[0]:.2f} s")
    print(f"coupling over all days, 1,000 permutations: {timed(lambda: cl.tl.fate_coupling(adata))[0]:.2f} s")
    for method in ("sw", "weinreb", "jaccard"):
        cl.tl.fate_coupling(adata, time=6, method=method, n_permutations=0)
        expected = pd.read_csv(DATA / "expected" / f"larry_day6_coupling_{method}.csv", index_col=0)
        difference = (cl.get.fate_coupling(adata) - expected).abs().max(axis=None)
        print(f"{method}: largest difference from CoSpar {difference:.0e}")
    if importlib.util.find_spec("cospar") is None:
        return
    import cospar

    cospar.settings.verbosity = 0
    obs = pd.DataFrame({"time_info": adata.obs["day"].astype(str), "state_info": adata.obs["cell_type"]})
    theirs = ad.AnnData(obs=obs, obsm={"X_clone": sparse.csr_matrix(adata.obsm["X_clone"])})
    theirs.uns.update(data_des=["larry"], available_map=[], time_ordering=np.array(["2", "4", "6"]))
    seconds = timed(lambda: cospar.tl.fate_coupling(theirs, selected_times=["6"], source="X_clone", method="SW"), 3)[0]
    print(f"CoSpar, one coupling: {seconds:.2f} s, {1000 * seconds / coupling:.0f} times as long")
    seconds = timed(lambda: cospar.tl.clonal_fate_bias(theirs, selected_fate="Monocyte"))[0]
    print(f"CoSpar, bias to one fate: {seconds:.1f} s, {seconds / bias:.0f} times as long as all 11")


def write_reads(path, n_reads=10_000_000, n_cells=200_000, n_clones=30_000, length=30, seed=0):
    """Cells with one to three barcodes, four reads for each UMI, and a misread base in a tenth of the reads."""
    generator, bases = np.random.default_rng(seed), np.frombuffer(b"ACGT", dtype=np.uint8)
    names = bases[generator.choice(4**16, n_cells, replace=False)[:, None] // 4 ** np.arange(16) % 4]
    barcodes = generator.choice(bases, (n_clones, 3, length))
    weight, n_barcodes = generator.lognormal(0, 1.5, n_clones), generator.integers(1, 4, n_clones)
    clone = generator.choice(n_clones, n_cells, p=weight / weight.sum())
    cell, umis = generator.integers(n_cells, size=n_reads // 4), generator.choice(bases, (n_reads // 4, 12))
    which = generator.integers(n_barcodes[clone[cell]])
    with path.open("wb") as file:
        file.write(b"cell,barcode,umi\n")
        for _ in range(10):
            read = generator.integers(len(cell), size=n_reads // 10)
            barcode = barcodes[clone[cell[read]], which[read]]
            misread = np.flatnonzero(generator.random(len(read)) < 0.1)
            barcode[misread, generator.integers(length, size=len(misread))] = generator.choice(bases, len(misread))
            comma, end = (np.full((len(read), 1), ord(mark), dtype=np.uint8) for mark in ",\n")
            file.write(np.hstack([names[cell[read]], comma, barcode, comma, umis[read], end]).tobytes())
    return pd.Series(clone, index=pd.Index(names.view("S16").ravel().astype(str)) + "-1")


def call_reads(path, truth):
    adata = ad.AnnData(obs=pd.DataFrame(index=truth.index))
    start = time.process_time()
    seconds = timed(lambda: cl.pp.call_clones(adata, path))[0]
    cpu = time.process_time() - start
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1e6
    print(cl.get.clone_calls(adata).to_string())
    print(f"10 million reads: {seconds:.1f} s ({cpu:.1f} s of CPU), {peak:.2f} GB at the peak")
    print(scores(truth.to_numpy(), adata.obs["clone"].cat.codes.to_numpy()), flush=True)


def reads():
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder) / "reads.csv"
        # A process of its own, so that the peak memory is that of the call.
        process = multiprocessing.get_context("spawn").Process(target=call_reads, args=(path, write_reads(path)))
        process.start()
        process.join()


def scores(truth, found):
    """Over pairs of cells that were given a clone."""
    table = pd.DataFrame({"truth": truth, "found": found})[found >= 0]
    both, joined, related = ((n * (n - 1)).sum() for n in map(table.value_counts, (list(table), "found", "truth")))
    return f"precision {both / joined:.3f}, recall {both / related:.3f}, cells with a clone {(found >= 0).mean():.3f}"


def accuracy(n_clones=800):
    """Clones of one or more barcodes (three on average), with 3% doublets and an ambient barcode in 30% of cells."""
    for detected in (0.9, 0.7, 0.5):
        generator = np.random.default_rng(1)
        truth = np.repeat(np.arange(n_clones), np.ceil(generator.lognormal(1, 1.2, n_clones)).astype(int))
        n_barcodes, rows = 1 + generator.poisson(2, n_clones), []
        for cell, clone in enumerate(truth):
            sources = [clone, generator.choice(truth)] if generator.random() < 0.03 else [clone]
            own = [f"b{source}.{i}" for source in sources for i in range(n_barcodes[source])]
            rows += [(cell, barcode, 2 + generator.poisson(5)) for barcode in own if generator.random() < detected]
            rows += [(cell, f"b{generator.choice(truth)}.0", 1)] * (generator.random() < 0.3)
        table = pd.DataFrame(rows, columns=["cell", "barcode", "count"])
        adata = ad.AnnData(obs=pd.DataFrame(index=np.arange(len(truth)).astype(str)))
        cl.pp.call_clones(adata, table, min_umis=2)
        print(f"{detected:.0%} detected: {scores(truth, adata.obs['clone'].cat.codes.to_numpy())}")
        table = table[table["count"] > 1].drop_duplicates(["cell", "barcode"])
        has = sparse.csr_array((np.ones(len(table)), (table["cell"], table["barcode"].factorize()[0])))
        has.resize(len(truth), has.shape[1])
        shared, size = (has @ has.T).tocoo(), has.sum(axis=1)
        jaccard = shared.data / (size[shared.row] + size[shared.col] - shared.data)
        for threshold in (0.5, 0.7):
            linked = sparse.csr_array(((jaccard >= threshold) * 1.0, shared.coords), shared.shape)
            linked.eliminate_zeros()
            found = np.where(size > 0, connected_components(linked)[1], -1)
            print(f"    connected components at {threshold}: {scores(truth, found)}")


if __name__ == "__main__":
    for name in sys.argv[1:] or ["statistics", "reads", "accuracy"]:
        {"statistics": statistics, "reads": reads, "accuracy": accuracy}[name]()
