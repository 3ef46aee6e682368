import os
from pathlib import Path

import anndata as ad
import matplotlib
import matplotlib.pyplot as plt
import pytest

matplotlib.use("Agg")


@pytest.fixture(scope="session")
def real_data():
    """The folder of public data sets; tests that ask for it are skipped where it is absent."""
    folder = Path(os.environ.get("CLADES_TEST_DATA", Path(__file__).parents[2] / "shared" / "data"))
    if not folder.is_dir():
        pytest.skip("no real data: set CLADES_TEST_DATA")
    return folder


@pytest.fixture
def larry(real_data):
    return ad.read_h5ad(real_data / "larry" / "larry_in_vitro.h5ad")


@pytest.fixture
def reopen(tmp_path):
    """Save an AnnData and read it back."""

    def through_a_file(adata):
        adata.write_h5ad(tmp_path / "saved.h5ad")
        return ad.read_h5ad(tmp_path / "saved.h5ad")

    return through_a_file


@pytest.fixture(autouse=True)
def close_figures():
    yield
    plt.close("all")
