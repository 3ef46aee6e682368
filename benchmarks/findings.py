"""What the calibrated tests say of the real data: ``python benchmarks/findings.py``."""

from common import cord_blood, larry

import clades as cl


def report(title, adata, pair=None):
    table = cl.get.comparisons(adata).query("supported")
    rows = table if pair is None else table[table[["group1", "group2"]].isin(pair).all(axis=1)]
    print(f"\n{title}: {rows['called'].sum()} of {len(rows)} supported rates are called different")
    print(f"All pairs: {table['called'].sum()} of {len(table)}")
    print(rows.nsmallest(8, "pval").drop(columns="supported").to_string(index=False, float_format="{:.3g}".format))
    print(cl.get.heterogeneity(adata).round(3).to_string(index=False), flush=True)


if __name__ == "__main__":
    adata = cord_blood()
    cl.tl.fit_rates(adata, likelihood="totals", groupby="paper")
    cl.tl.compare_rates(adata, clustered=True)
    report("Cord blood, meta-clone 2 against 7", adata, ["2", "7"])
    cl.tl.compare_rates(adata, clustered=False, n_null=19)
    report("The same, ignoring the clustering", adata, ["2", "7"])

    adata = larry()
    cl.pp.setup(adata, sample_key="population")  # 42 barcodes occur in both, which were cultured apart
    mature = [state for state in adata.obs["cell_type"].cat.categories if state != "undiff"]
    cl.pp.state_graph(adata, edges=cl.get.state_graph(adata), terminal=mature)
    cl.tl.fit_rates(adata, likelihood="totals", groupby="population")
    cl.tl.compare_rates(adata)
    report("LARRY, LK against LSK", adata)
