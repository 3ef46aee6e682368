import anndata as ad
import h5py
import pandas as pd

from clades._store.portable import plain_strings


def test_nullable_text_is_written_in_the_form_that_both_stacks_save_again(tmp_path):
    cells, genes = pd.Index(["a", "b", "c"], dtype="string"), pd.Index(["x", "y"], dtype="string")
    adata = ad.AnnData(obs=pd.DataFrame(index=list(cells)), var=pd.DataFrame(index=list(genes)))
    adata.obs.index, adata.var.index = cells, genes
    adata.var["id"] = pd.array(["ENSG1", "ENSG2"], dtype="string")
    adata.obsm["scores"] = pd.DataFrame({"score": [1, 2, 3]}, index=cells)

    plain_strings(adata)
    adata.write_h5ad(tmp_path / "saved.h5ad")

    encodings = set()
    with h5py.File(tmp_path / "saved.h5ad") as file:
        file.visititems(lambda _, item: encodings.add(item.attrs.get("encoding-type")))
    assert "string-array" in encodings
    assert "nullable-string-array" not in encodings
    saved = ad.read_h5ad(tmp_path / "saved.h5ad")
    assert (list(saved.obs_names), list(saved.var["id"])) == (["a", "b", "c"], ["ENSG1", "ENSG2"])
