from __future__ import annotations

import numpy as np

from .. import _store
from .._checks import warn, whole_number
from .._docs import documented
from .._parallel import progress
from .._sequence.autoencoder import LEAST_GAIN, encode_cells, fit_encoder
from .._sequence.records import Architecture, EncoderFit
from .._store import layout
from .._torch import find_device, one_thread
from .._types import Data, Ints, Seed
from ._sequence_inputs import read_like, read_source


@documented
def encode(
    adata: Data,
    *,
    layer: str | None = None,
    preprocessing: str = "log",
    n_genes: int = 1000,
    n_latent: int = 32,
    max_steps: int = 5000,
    reference: Data | None = None,
    key: str = "default",
    missing_genes: str = "error",
    device: str = "cpu",
    rng: Seed = 0,
    key_added: str = "default",
    copy: bool = False,
) -> Data | None:
    """Select variable genes and embed the cells with an autoencoder.

    The network starts as PCA and trains on batches until its error on validation cells stops falling. If that
    gains under 1%, the embedding stays PCA, with a warning. The prediction tools do not need this call: they train an
    encoder in each fold.

    Parameters
    ----------
    adata
        AnnData or MuData with genes, sparse or dense.
    layer
        The layer that holds the genes, instead of ``X``.
    preprocessing
        ``"log"`` takes log1p unless the values are logged or scaled already. ``"normalize"`` first scales each cell
        to 10,000 counts. ``"none"`` leaves the values.
    n_genes, n_latent
        The variable genes to read, and the size of the embedding.
    max_steps
        The most batches of 256 cells to train on.
    reference, key
        Instead of training, use the encoder stored under ``key`` in this AnnData. Genes are matched by name.
    missing_genes
        With ``reference``: ``"error"``, or ``"mean"`` to give genes that ``adata`` lacks their mean in training.
    %(device)s
    %(rng)s
    %(key_added)s
    %(copy)s

    Notes
    -----
    Writes ``obsm["X_clades"]`` and the encoder in ``uns["clades"]["encoder"]``. Read its error with
    :func:`clades.get.encoder_metrics`.
    """
    adata = adata.copy() if copy else adata
    _store.exists(adata, (layout.ENCODER, key_added))  # refuses a bad key before the work
    where = find_device(device)
    absent: Ints = np.zeros(0, dtype=np.int64)
    with one_thread():
        if reference is None:
            Architecture(n_genes=n_genes, n_latent=n_latent)
            whole_number("max_steps", max_steps, 0, 1_000_000)
            source, matrix = read_source(adata, None, layer, preprocessing)
            with progress(None, "Training the encoder") as bar:
                options = {"max_steps": max_steps, "rng": np.random.default_rng(rng), "on_check": bar.update}
                encoder = fit_encoder(matrix, np.arange(adata.n_obs), n_genes, n_latent, device=where, **options)
            if encoder.is_pca and max_steps:
                warn(
                    f"The embedding stayed PCA: the autoencoder did not describe held-out cells {LEAST_GAIN:.0%} "
                    "better. It has more to gain with a smaller `n_latent` or more cells."
                )
            fit = EncoderFit(source, encoder)
            params = {"preprocessing": preprocessing, "n_genes": n_genes, "n_latent": n_latent, "rng": rng}
        else:
            fit = _store.load(reference, (layout.ENCODER, key), EncoderFit)
            matrix, absent = read_like(adata, fit.source, fit.encoder.genes, layer=layer, missing_genes=missing_genes)
            params = _store.params(reference, (layout.ENCODER, key))
        latent = encode_cells(fit.encoder, matrix, absent, where)
    params |= {"layer": layer, "applied": reference is not None}
    obsm = {layout.keyed(layout.LATENT, key_added): latent}
    _store.save(adata, (layout.ENCODER, key_added), fit, params=params, obsm=obsm)
    return adata if copy else None


def encoder_settings(adata: Data, use_rep: str | None) -> tuple[str | None, str, int, int] | None:
    """The layer, preprocessing, genes and latent size behind ``use_rep``, if ``encode`` trained it on these cells."""
    for key in _store.keys(adata, layout.ENCODER):
        params = _store.params(adata, (layout.ENCODER, key))
        if layout.keyed(layout.LATENT, key) == use_rep and not params["applied"] and _store.expression(adata).n_vars:
            return params["layer"], params["preprocessing"], params["n_genes"], params["n_latent"]
    return None
