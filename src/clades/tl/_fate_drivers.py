from __future__ import annotations

import os
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from .. import _store
from .._checks import as_list, listing, positions, time_positions, whole_number
from .._docs import documented
from .._parallel import seeds
from .._sequence.records import Drivers, Table
from .._store import layout
from .._types import Data, Floats, Seed

MAX_GMT_BYTES = 200_000_000


@documented
def fate_drivers(
    adata: Data,
    *,
    key: str = "default",
    layer: str | None = None,
    max_clones: int = 1000,
    n_samples: int = 8,
    device: str = "cpu",
    n_jobs: int | None = None,
    rng: Seed = 0,
    copy: bool = False,
) -> Data | None:
    """Find the genes, at each input time, that the fate model relies on.

    SHAP values (expected gradients, by captum) of the log odds of each fate are taken through the encoder and the
    sequence model. Each clone is explained by the model that did not see it.

    Parameters
    ----------
    adata
        After :func:`clades.tl.predict_fate` on genes.
    key
        The name of the fate model, and of this result.
    layer
        The layer that now holds the values that the model was trained on, if they have moved.
    max_clones
        Explain a random sample of this many clones, if there are more.
    n_samples
        Background clones to compare each clone with.
    %(device)s
    n_jobs
        Folds to explain at once; by default one for each core.
    %(rng)s
    %(copy)s

    Notes
    -----
    Writes ``uns["clades"]["fate_drivers"]``. Read it with :func:`clades.get.fate_drivers`.
    """
    from .._torch import find_device  # isort: skip  (first, since it says what to do where torch is missing)
    from .._sequence.attribution import summed_shap
    from .._sequence.training import run_fits
    from ._trained import read_trained

    whole_number("max_clones", max_clones, 1)
    whole_number("n_samples", n_samples, 1, 1000)
    adata = adata.copy() if copy else adata
    trained = read_trained(adata, key, layer, find_device(device))
    record, (sample_seed, *fold_seeds) = trained.record, seeds(rng, len(trained.scorers) + 1)
    chosen = np.random.default_rng(sample_seed).permutation(len(trained.clones)) < max_clones

    def explain(fold: int) -> tuple[Floats, Floats]:
        clones, draws = trained.clones[chosen & (trained.fold == fold)], np.random.default_rng(fold_seeds[fold])
        return summed_shap(trained.scorers[fold], trained.profiles, clones, trained.clones, n_samples, draws)

    totals = np.zeros((2, len(record.times), len(trained.genes), len(record.fates)), dtype=np.float32)
    for model, sums in zip(
        record.fold_models, run_fits(explain, range(len(fold_seeds)), n_jobs, "Explaining"), strict=True
    ):
        totals[:, :, np.searchsorted(trained.genes, model.reader.genes)] += sums
    n_seen = trained.profiles.seen[trained.clones[chosen]].sum(axis=0).clip(min=1)
    importance, effect = (totals / n_seen[:, None, None]).astype(np.float32)
    _store.save(
        adata,
        (layout.DRIVERS, key),
        Drivers(record.source.names[trained.genes], record.times, record.fates, importance, effect),
        params={"layer": layer, "max_clones": max_clones, "n_samples": n_samples, "rng": rng},
        parents=[(layout.FATE_PREDICTION, key)],
    )
    return adata if copy else None


@documented
def enrich_drivers(
    adata: Data,
    *,
    gene_sets: str | os.PathLike[str] | Mapping[str, Sequence[str]],
    n_genes: int | None = None,
    times: Any = None,
    fate: str | None = None,
    key: str = "default",
    key_added: str | None = None,
    copy: bool = False,
) -> Data | None:
    """Test gene sets for enrichment among the top genes of :func:`clades.tl.fate_drivers`.

    The test is gseapy's hypergeometric one, run offline. The background is the genes that the model read. Symbols
    are matched whatever their case, so a human collection covers mouse genes of the same name.

    Parameters
    ----------
    adata
        After :func:`clades.tl.fate_drivers`.
    gene_sets
        The path of a GMT file, or a mapping from the names of sets to their genes.
    n_genes
        How many top genes; by default 200, or a tenth of the model's genes if that is fewer.
    times
        Rank genes at these input times only.
    fate
        Rank only the genes whose higher expression favours this fate.
    key
        The name of the fate model.
    key_added
        The name of this result; by default ``key``.
    %(copy)s

    Notes
    -----
    Writes ``uns["clades"]["driver_enrichment"]``. Read it with :func:`clades.get.driver_enrichment`.
    """
    import gseapy
    from scipy.stats import false_discovery_control

    adata = adata.copy() if copy else adata
    drivers = _store.load(adata, (layout.DRIVERS, key), Drivers)
    n_genes = max(min(200, len(drivers.genes) // 10), 1) if n_genes is None else whole_number("n_genes", n_genes, 1)
    at = slice(None) if times is None else time_positions(_store.read_times(adata, times), drivers.times)
    score = drivers.importance[at].sum(axis=(0, 2))
    if fate is not None:
        score = drivers.effect[at].sum(axis=0)[:, positions("fate", [fate], drivers.fates)[0]]
    top = drivers.genes[np.argsort(-score, kind="stable")[: min(n_genes, (score > 0).sum())]]

    spelling = {gene.upper(): gene for gene in drivers.genes}
    given = gene_sets if isinstance(gene_sets, Mapping) else _read_gmt(Path(gene_sets).expanduser())
    sets = {
        str(name): {spelling.get(str(g).strip().upper()) for g in as_list(genes)} - {None}
        for name, genes in given.items()
    }
    sets = {name: genes for name, genes in sets.items() if genes}
    if not sets:
        raise ValueError(
            f"No gene set holds any of the model's genes, which are named like {listing(drivers.genes[:3])}. "
            "Use sets with the same kind of names: in a GMT file, a name, a description and genes, parted by tabs."
        )
    hits = {name: [gene for gene in top if gene in genes] for name, genes in sets.items()}
    table = pd.DataFrame({"term": list(sets), "overlap": [len(h) for h in hits.values()]})
    table["set_size"] = [len(genes) for genes in sets.values()]
    table["fold_enrichment"] = table["overlap"] / max(len(top), 1) / (table["set_size"] / len(drivers.genes))
    table["pval"] = 1.0
    if table["overlap"].any():
        code = {gene: f"G{i}" for i, gene in enumerate(drivers.genes)}  # gseapy changes the case of some names only
        coded = {name: [code[gene] for gene in genes] for name, genes in sets.items()}
        tested = gseapy.enrich([code[g] for g in top], coded, background=list(code.values()), no_plot=True).results
        table["pval"] = table["term"].map(tested.set_index("Term")["P-value"]).fillna(1.0).astype(float).clip(0, 1)
    # gseapy corrects only for the sets that hold a top gene, although all were tested.
    table["pval_adj"] = false_discovery_control(table["pval"])
    table["genes"] = [", ".join(genes) for genes in hits.values()]
    _store.save(
        adata,
        (layout.ENRICHMENT, key if key_added is None else key_added),
        Table(table.sort_values("pval", kind="stable", ignore_index=True)),
        params={"n_genes": len(top), "times": times, "fate": fate, "key": key},
        parents=[(layout.DRIVERS, key)],
    )
    return adata if copy else None


def _read_gmt(path: Path) -> dict[str, list[str]]:
    """gseapy's reader would take a name that is not a file for that of an online library."""
    if not path.is_file():
        raise FileNotFoundError(f"There is no file {str(path)!r}. `gene_sets` must be a GMT file or a mapping.")
    if path.stat().st_size > MAX_GMT_BYTES:
        raise ValueError(f"{path.name!r} is larger than {MAX_GMT_BYTES // 10**6} MB. Pass one collection of gene sets.")
    lines = (line.split("\t") for line in path.read_text(encoding="utf-8-sig", errors="replace").splitlines())
    return {fields[0]: fields[2:] for fields in lines if len(fields) > 2}
