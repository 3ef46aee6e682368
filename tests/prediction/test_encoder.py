import anndata as ad
import numpy as np
import pytest
from sklearn.decomposition import PCA
from sklearn.neighbors import KNeighborsRegressor

import clades as cl


def curved(n_cells):
    """Counts of genes that rise and fall along three directions."""
    rng = np.random.default_rng(0)
    waves = np.sin(rng.uniform(-1, 1, (n_cells, 3)) @ rng.normal(0, 1.5, (3, 100)) + rng.uniform(0, 6, 100))
    return rng.poisson(np.exp(2 + 1.5 * waves)).astype(np.float32)


def test_the_autoencoder_beats_pca_on_curved_expression():
    counts = curved(2500)
    old, new, logged = ad.AnnData(counts[:2000]), ad.AnnData(counts[2000:]), np.log1p(counts)
    cl.tl.encode(old, n_latent=3, max_steps=400)
    found, pca = cl.get.encoder_metrics(old).iloc[0], PCA(3).fit(logged[:2000])
    of_pca = np.square(pca.inverse_transform(pca.transform(logged[2000:])) - logged[2000:]).mean()
    assert found["pca_error"] == pytest.approx(of_pca, rel=0.1)
    assert found["ratio"] < 0.5 and not found["stayed_pca"]

    # The stored encoder carries the gain to new cells, also when both embeddings are read back by their neighbours.
    def error(known, asked):
        return np.square(KNeighborsRegressor().fit(known, logged[:2000]).predict(asked) - logged[2000:]).mean()

    cl.tl.encode(new, reference=old)
    linear = pca.transform(logged)
    assert error(old.obsm["X_clades"], new.obsm["X_clades"]) < 0.8 * error(linear[:2000], linear[2000:])


def test_the_default_encoder_learns_folds_that_span_hundreds_of_components():
    rng = np.random.default_rng(0)
    waves = np.sin(rng.uniform(-1, 1, (1500, 2)) @ rng.normal(0, 16, (2, 400)) + rng.uniform(0, 6, 400))
    adata = ad.AnnData(rng.normal(waves, 0.1).astype(np.float32))
    cl.tl.encode(adata, max_steps=300)
    found = cl.get.encoder_metrics(adata).iloc[0]
    assert found["ratio"] < 0.5
    assert found["error"] < PCA(96).fit(adata.X).noise_variance_ * (400 - 96) / 400  # the error of 96 components


@pytest.mark.parametrize("n_genes", [3, 80])
def test_an_encoder_with_nothing_to_learn_is_pca_and_says_so(n_genes):
    rng = np.random.default_rng(0)
    x = rng.normal(size=(2000, 3)) * [9, 5, 2] @ rng.normal(size=(3, n_genes)) + rng.normal(size=(2000, n_genes))
    adata = ad.AnnData(x.astype(np.float32))
    with pytest.warns(UserWarning, match="stayed PCA"):
        cl.tl.encode(adata, n_latent=3)
    assert cl.get.encoder_metrics(adata)[["ratio", "stayed_pca"]].iloc[0].tolist() == [1, True]
    for ours, theirs in zip(adata.obsm["X_clades"].T, PCA(3).fit_transform(x).T, strict=True):
        assert abs(np.corrcoef(ours, theirs)[0, 1]) > 0.99
