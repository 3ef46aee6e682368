"""An example of each plot, on one simulated experiment. The manual's pictures are drawn from this file.

``# %% Title`` starts a section of the gallery, with the steps that its plots need. ``# %% pl.name`` is one plot.
"""

# %% Shared
import clades as cl

adata = cl.datasets.simulate()
cl.tl.meta_clones(adata)
cl.tl.fit_rates(adata, groupby="clone_type")
cl.tl.bootstrap(adata, n_boot=100)

# %% Clones
# %% pl.barcoding
cl.pl.barcoding(adata)
# %% pl.clone_sizes
cl.pl.clone_sizes(adata)
# %% pl.clone_overlap
cl.pl.clone_overlap(adata)
# %% pl.diversity
cl.pl.diversity(adata)
# %% pl.clones_over_time
cl.pl.clones_over_time(adata)
# %% pl.clones
cl.pl.clones(adata, basis="umap")
# %% pl.sister_agreement
adata.obs["well"] = [1 + i % 2 for i in range(adata.n_obs)]  # as if each clone had been split in two
cl.pl.sister_agreement(adata, well_key="well", time=6, fates=["Ery", "Meg", "Neu", "Mono"])

# %% Coupling and bias
cl.tl.fate_coupling(adata, time=6)
cl.tl.fate_hierarchy(adata)
cl.tl.fate_bias(adata)
# %% pl.fate_coupling
cl.pl.fate_coupling(adata)
# %% pl.fate_hierarchy
cl.pl.fate_hierarchy(adata)
# %% pl.fate_bias
cl.pl.fate_bias(adata, fate="Ery")

# %% States and meta-clones
# %% pl.state_graph
cl.pl.state_graph(adata)
# %% pl.clone_heatmap
cl.pl.clone_heatmap(adata)
# %% pl.meta_clone_embedding
cl.pl.meta_clone_embedding(adata)
# %% pl.meta_clone_composition
cl.pl.meta_clone_composition(adata)

# %% Rates
# %% pl.clone_types
cl.pl.clone_types(adata)
# %% pl.model_check
cl.pl.model_check(adata)
# %% pl.turnover
cl.pl.turnover(adata, states=["HSC", "MEP", "GMP"])
# %% pl.rate_graph
cl.pl.rate_graph(adata, groups=["erythroid", "myeloid"])
# %% pl.trajectories
cl.pl.trajectories(adata, groups=["erythroid", "myeloid"])
# %% pl.rate_matrix
cl.pl.rate_matrix(adata)
# %% pl.rates_over_time
cl.pl.rates_over_time(adata, rates=[("HSC", "MEP"), ("HSC", "GMP"), "HSC"])
# %% pl.mean_vs_background
cl.pl.mean_vs_background(adata)

# %% Uncertainty
# %% pl.forest
cl.pl.forest(adata, "HSC", "MEP", time=4)
# %% pl.rate_distribution
cl.pl.rate_distribution(adata, "HSC", "MEP", time=4)
# %% pl.comparisons
cl.tl.compare_rates(adata)
cl.pl.comparisons(adata)
# %% pl.cross_validation
cl.tl.cross_validate(adata)
cl.pl.cross_validation(adata)
# %% pl.power
cl.tl.power(adata, "HSC", "MEP", ratio=0.5, depths=[0.1, 0.3, 1], n_clones=[20, 40, 80, 160, 320, 640])
cl.pl.power(adata, x="founders")

# %% Resistant clones
tumour = cl.datasets.simulate(
    rates={"sensitive": {"tumour": 0.7}, "resistant": {"tumour": 0.7}},
    n_clones={"sensitive": 1700, "resistant": 300},
    arms={"control": {}, "drug": {"sensitive": {"tumour": -0.1}}},
    times=[4, 9],
    n_genes=0,
)
# %% pl.clone_enrichment
cl.tl.clone_enrichment(tumour, reference="control")
cl.pl.clone_enrichment(tumour)

# %% Fates
cl.tl.simulate(adata)
# %% pl.realisation
cl.pl.realisation(adata)
# %% pl.commitment
cl.pl.commitment(adata, threshold=0.8, by_fate=True)
# %% pl.divisions
cl.pl.divisions(adata)
# %% pl.fate_probabilities
cl.pl.fate_probabilities(adata, states=["Ery", "Neu"], basis="umap")
# %% pl.clone_size_check
cl.pl.clone_size_check(adata, groups=["erythroid", "myeloid"])
# %% pl.lineage_tree
cl.pl.lineage_tree(adata, group="erythroid")

# %% Gene signatures
cl.tl.rank_genes(adata, state="HSC", time=2, groupby="clone_type")
# %% pl.volcano
cl.pl.volcano(adata, group="erythroid")
# %% pl.violin
cl.pl.violin(adata)

# %% Fate prediction
cl.tl.predict_fate(adata, times=[2], fates=["Ery", "Neu"])
# %% pl.fate_roc
cl.pl.fate_roc(adata)
# %% pl.fate_calibration
cl.pl.fate_calibration(adata)
# %% pl.fate_accuracy
cl.tl.predict_fate(adata, times=[2, 4], fates=["Ery", "Neu"], key_added="later")
cl.pl.fate_accuracy(adata)
# %% pl.predicted_fate
cl.pl.predicted_fate(adata, basis="umap")
# %% pl.fate_drivers
cl.tl.fate_drivers(adata)
cl.pl.fate_drivers(adata)
# %% pl.driver_enrichment
cl.tl.fate_drivers(adata)
gene_sets = {f"{state} markers": genes for state, genes in adata.var.groupby("marker_of", observed=True).groups.items()}
gene_sets["priming"] = adata.var_names[adata.var["priming"]]
cl.tl.enrich_drivers(adata, gene_sets=gene_sets)
cl.pl.driver_enrichment(adata)
# %% pl.perturbation
cl.tl.perturb(adata, knock_out=adata.var_names[adata.var["primed_fate"] == "myeloid"])
cl.pl.perturbation(adata)

# %% Expression prediction
cl.tl.predict_expression(adata, time=4)
# %% pl.predicted_expression
cl.pl.predicted_expression(adata, gene=adata.var_names[adata.var["priming"]][0])
# %% pl.expression_distributions
cl.pl.expression_distributions(adata)
