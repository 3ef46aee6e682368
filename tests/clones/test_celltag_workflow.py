"""Six times, two replicates, nested tags, missing states, reversible transitions and no scale factors."""

import numpy as np
import pytest

import clades as cl

ONWARD = [("Fibroblast", "Ambiguous"), ("Ambiguous", "iEP")]


@pytest.fixture
def celltag(real_data):
    return cl.io.read_celltag(real_data / "celltag" / "biddy_clonal_cells.csv.gz")


def test_first_questions(celltag, reopen):
    cl.tl.fate_coupling(celltag, time=[21, 28], n_permutations=200)
    cl.tl.fate_bias(celltag, time=28, fates="iEP")
    adata = reopen(celltag)
    assert adata.obs["Outcome"].notna().sum() == 809 + 147
    assert adata.obs["clone"].notna().sum() > 1.5 * adata.obs["clone_D0"].notna().sum()
    assert cl.get.barcoding(adata)["cells"].sum() == adata.n_obs
    for _, rows in cl.get.diversity(adata).groupby("sample"):
        assert rows["time"].tolist() == [6, 9, 12, 15, 21, 28]
        assert rows["rarefied"].is_monotonic_decreasing
    tests = cl.get.coupling_tests(adata).set_index(["state1", "state2"])
    assert tests.loc[("Fibroblast", "iEP"), "z_score"] < -2
    assert (cl.get.fate_bias(adata)["pval_adj"] < 0.05).any()


@pytest.mark.parametrize("likelihood", ["clones", "totals"])
def test_rates_and_their_intervals(celltag, reopen, tmp_path, likelihood):
    cl.pp.state_graph(celltag, edges=ONWARD + [edge[::-1] for edge in ONWARD], root="Fibroblast")
    cl.tl.fit_rates(celltag, likelihood=likelihood)
    cl.tl.bootstrap(celltag, n_boot=20, n_jobs=1)
    adata = reopen(celltag)
    rates = cl.get.rates(adata)
    assert np.isfinite(rates[["rate", "ci_low", "ci_high"]]).all(axis=None)
    assert (rates.query("source != target")["rate"] >= 0).all()
    if likelihood == "totals":
        late = cl.get.metrics(adata).query("group == 'background' and time >= 21")
        assert (late["correlation"] > 0.9).all()
    else:  # two clones hold a quarter of the cells, so the totals say little of the rest
        tables = cl.get.clone_counts(adata), cl.get.simulated_clones(adata, 5000)
        real, made = (
            table.groupby(["time", "state"])["clone"].nunique() / table["clone"].nunique() for table in tables
        )
        assert (real - made).abs().max() < 0.15
    assert {"rates", "counts", "meta_clones"} <= {path.stem for path in cl.io.write_csv(adata, tmp_path / "tables")}
    with pytest.raises(ValueError, match="without scale factors"):
        cl.tl.simulate(adata)
