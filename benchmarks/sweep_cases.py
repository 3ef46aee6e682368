"""What the sweep calls: one case for each public name, and the data that the cases share."""

import gzip
import subprocess
import sys
from dataclasses import dataclass
from functools import cached_property
from operator import attrgetter
from pathlib import Path

import anndata as ad
import numpy as np
import pandas as pd
from clones import write_reads
from scipy import sparse
from scipy.io import mmwrite

import clades as cl

N_GENES = 50
N_REPLICATES = 20  # for the bootstrap and for the null; the defaults are 200 and 100
SCALE_FACTORS = {2: 2, 4: 6, 6: 24}  # about as many sequenced cells for each clone as in LARRY
NEEDS_A_DOWNLOAD = ("datasets.larry", "datasets.celltag")


@dataclass
class Experiment:
    """Simulated cells, of which 40% have a barcode as in LARRY, and the files that the readers are given."""

    n_cells: int
    seed: int
    folder: Path
    adata: ad.AnnData | None = None

    def simulation(self):
        options = {"unbarcoded": 0.6, "scale_factors": SCALE_FACTORS}
        pilot = cl.datasets.simulate(n_clones=1000, n_genes=0, **options, rng=self.seed)
        options |= {"n_clones": round(1000 * self.n_cells / pilot.n_obs), "n_genes": N_GENES}

        def simulate():
            self.adata = cl.datasets.simulate(**options, rng=self.seed)
            self.adata.obs["well"] = np.random.default_rng(self.seed).integers(1, 3, self.adata.n_obs)

        return simulate

    @cached_property
    def barcoded(self):
        return self.adata.obs.dropna(subset="clone")

    def csv(self, table, name="table.csv", **options):
        table.to_csv(self.folder / name, **options)
        return self.folder / name

    def counts(self, by):
        return self.barcoded.groupby([by, "day", "cell_type"], observed=by == "clone").size().rename("count")

    def reads(self):
        """Two reads for each cell."""
        path, n = self.folder / "reads.csv", self.n_cells
        truth = write_reads(path, n_reads=2 * n, n_cells=n // 10, n_clones=n // 60, seed=self.seed)
        return ad.AnnData(obs=pd.DataFrame(index=truth.index)), path

    def larry_files(self):
        obs, (x, y) = self.adata.obs, self.adata.obsm["X_umap"].T
        columns = {"Library": "a", "Cell barcode": obs.index, "Time point": obs["day"], "Well": obs["well"]}
        columns |= {"Cell type annotation": obs["cell_type"], "SPRING-x": x, "SPRING-y": y}
        self.csv(pd.DataFrame(columns), "metadata.txt", sep="\t", index=False)
        (self.folder / "gene_names.txt.gz").write_bytes(gzip.compress("\n".join(self.adata.var_names).encode()))
        rows = np.flatnonzero((clone := obs["clone"].cat.codes.to_numpy()) >= 0)
        clones = sparse.coo_array((np.ones(len(rows)), (rows, clone[rows])), (len(obs), clone.max() + 1))
        mmwrite(self.folder / "clone_matrix.mtx", clones)
        mmwrite(self.folder / "normed_counts.mtx", self.adata.X)
        return self.folder

    def celltag_file(self):
        obs = self.barcoded
        clone = obs["clone"].cat.codes.astype(int)
        columns = {"CellTag.D0": clone, "CellTag.D3": 2 * clone + obs["well"], "Day": obs["day"] + 4}
        return self.csv(pd.DataFrame(columns | {"state": obs["cell_type"]}))

    def clades_files(self):
        """Group totals, whose size does not depend on the number of cells."""
        totals = self.counts("clone_type").unstack(["day", "cell_type"])
        totals.loc["all"] = totals.sum()
        states, edges = list(self.adata.obs["cell_type"].cat.categories), cl.get.state_graph(self.adata)
        graph = pd.crosstab(edges["source"], edges["target"]).reindex(index=states, columns=states, fill_value=0)
        names = {"clones": pd.Series(totals.index.astype(str)), "populations": pd.Series(states)}
        self.csv(pd.DataFrame(names), "annotations.csv", index=False)
        self.csv(graph.rename_axis(None), "graph_table.csv")
        self.csv(pd.DataFrame({"leiden": totals.sum(axis=1) // 20}), "initial_condition.csv")
        self.csv(totals, "kinetics.txt", sep=" ", header=False, index=False)
        return self.folder

    def with_neighbours(self, n_neighbours=8):
        """A graph that links cells of like state and position, since scanpy's own would take far longer to make."""
        n, order = (
            self.adata.n_obs,
            np.lexsort([self.adata.obsm["X_umap"][:, 0], self.adata.obs["cell_type"].cat.codes]),
        )
        others = np.concatenate([np.roll(order, step + 1) for step in range(n_neighbours)])
        graph = sparse.csr_matrix((np.ones(len(others), np.float32), (np.tile(order, n_neighbours), others)), (n, n))
        return ad.AnnData(obs=self.adata.obs, uns=self.adata.uns, obsp={"connectivities": graph + graph.T})

    @cached_property
    def split(self):
        """The same cells, as if their two wells had been arms since the first sample."""
        adata = cl.pp.arms(ad.AnnData(obs=self.adata.obs, uns=self.adata.uns), key="well", split_time=2, copy=True)
        cl.tl.fit_rates(adata, groupby="clone_type")
        return adata

    def command(self, *words):
        line = [sys.executable, "-m", "clades", *map(str, words)]
        return lambda: subprocess.run(line, cwd=self.folder, check=True, capture_output=True)

    def saved(self, results):
        adata = self.adata if results else ad.AnnData(self.adata.X, self.adata.obs.iloc[:, :3], self.adata.var)
        adata.write_h5ad(self.folder / "cells.h5ad")
        return "cells.h5ad"

    def run_command(self):
        edges = self.csv(cl.get.state_graph(self.adata)[["source", "target"]], index=False)
        scale = [f"{time:g}={factor:g}" for time, factor in SCALE_FACTORS.items()]
        options = ["--n-boot", N_REPLICATES, "--n-null", 2 * N_REPLICATES, "--seed", self.seed, "--overwrite"]
        return self.command("run", self.saved(results=False), "--edges", edges, "--scale-factors", *scale, *options)


def call(name, *arguments, **options):
    """The call to time. Looking the name up is part of it, since that imports what the function needs."""
    return lambda: attrgetter(name)(cl)(*arguments, **options)


def first_edge(e):
    return cl.get.state_graph(e.adata).loc[0, ["source", "target"]]


def gene_sets(e):
    return {f"set {i}": list(e.adata.var_names[i::5]) for i in range(5)}


def kernel(e):
    adata = e.with_neighbours()
    return lambda: cl.kernels.RateKernel(adata).compute_transition_matrix()


# Each step with the names that rest on it, in the order in which they are run.
FOLLOWERS = {
    None: "datasets.simulate clades.demo",
    "datasets.simulate": """
        pp.call_clones pp.add_clones io.from_counts io.read_clades io.read_larry io.read_celltag pp.setup
        pp.scale_factors pp.state_graph get.scale_factors get.state_graph pl.state_graph get.true_rates get.params
        get.barcoding get.clone_sizes get.clone_overlap get.diversity get.sister_agreement get.clone_adata
        pl.clones_over_time
        get.clone_counts pl.barcoding pl.clone_sizes pl.clone_overlap pl.diversity pl.sister_agreement pl.clones
        tl.fate_bias tl.fate_coupling tl.meta_clones tl.encode tl.predict_fate tl.predict_expression
        tl.search_models pp.arms clades.run""",
    "pp.add_clones": "get.clone_calls",
    "pp.arms": "tl.clone_enrichment",
    "tl.clone_enrichment": "get.clone_enrichment pl.clone_enrichment",
    "pp.state_graph": "get.edge_evidence",
    "tl.fate_bias": "get.fate_bias pl.fate_bias",
    "tl.fate_coupling": "get.fate_coupling get.coupling_tests pl.fate_coupling tl.fate_hierarchy",
    "tl.fate_hierarchy": "get.fate_hierarchy pl.fate_hierarchy",
    "tl.meta_clones": """
        get.meta_clones get.memberships get.clone_embedding
        pl.clone_heatmap pl.meta_clone_embedding pl.meta_clone_composition
        tl.assign_meta_clones tl.rank_genes tl.fit_rates""",
    "tl.assign_meta_clones": "get.meta_clone_probabilities get.assignment_accuracy",
    "tl.rank_genes": "get.ranked_genes get.signature_expression pl.volcano pl.violin",
    "tl.fit_rates": """
        tl.cross_validate tl.bootstrap get.rates get.counts get.metrics get.convergence pl.rate_graph
        pl.rate_matrix pl.rates_over_time pl.trajectories pl.mean_vs_background kernels.RateKernel
        get.turnover get.simulated_clones get.model_check pl.model_check pl.clone_types pl.turnover
        tl.rank_genes_by_rate tl.simulate tl.power""",
    "tl.power": "get.power get.clones_needed pl.power",
    "tl.cross_validate": "get.cross_validation pl.cross_validation",
    "tl.bootstrap": "get.commitment pl.commitment get.rate_draws pl.rate_distribution pl.forest tl.compare_rates",
    "tl.compare_rates": "get.comparisons get.group_differences get.heterogeneity pl.comparisons",
    "tl.rank_genes_by_rate": "get.rate_genes",
    "tl.simulate": """
        get.fates get.potency get.divisions get.division_comparisons get.fate_probabilities get.clone_size_check
        get.expected_progeny get.extinction get.lineage_tree get.newick pl.lineage_tree
        pl.realisation pl.divisions pl.clone_size_check pl.fate_probabilities io.write_csv pl.report clades.report""",
    "tl.predict_fate": """
        get.fate_predictions get.fate_scores get.fate_metrics pl.fate_roc pl.fate_calibration pl.fate_accuracy
        pl.predicted_fate tl.apply_fate_model tl.fate_drivers tl.perturb""",
    "tl.fate_drivers": "get.fate_drivers pl.fate_drivers tl.enrich_drivers",
    "tl.enrich_drivers": "get.driver_enrichment pl.driver_enrichment",
    "tl.perturb": "get.perturbation get.perturbation_tests get.perturbed_expression pl.perturbation",
    "tl.predict_expression": """
        get.expression_predictions get.expression_metrics pl.predicted_expression pl.expression_distributions""",
    "tl.search_models": "get.model_search",
    "tl.encode": "get.encoder_metrics",
}

# The arguments of the cases that take more than the AnnData.
OPTIONS = {
    "pp.add_clones": lambda e: {"source": e.csv(e.barcoded["clone"], index_label="cell"), "key_added": "listed"},
    "pp.setup": lambda e: {"clone_key": "clone", "time_key": "day", "state_key": "cell_type"},
    "pp.scale_factors": lambda e: {"factors": SCALE_FACTORS},
    "pp.state_graph": lambda e: {"root": first_edge(e)["source"]},
    "get.params": lambda e: {"step": "setup"},
    "get.clone_calls": lambda e: {"key": "listed"},
    "get.rate_draws": first_edge,
    "get.signature_expression": lambda e: {"genes": list(e.adata.var_names[:4])},
    "tl.bootstrap": lambda e: {"n_boot": N_REPLICATES},
    "tl.compare_rates": lambda e: {"n_null": N_REPLICATES},
    "tl.power": lambda e: {**first_edge(e), "ratio": 0.5},
    "tl.encode": lambda e: {"max_steps": 500},
    "tl.predict_fate": lambda e: {"n_folds": 2, "fate_key": "clone_type"},
    "tl.predict_expression": lambda e: {"n_folds": 2},
    "tl.search_models": lambda e: {"n_trials": 1, "fate_key": "clone_type"},
    "tl.apply_fate_model": lambda e: {"reference": e.adata},
    "tl.enrich_drivers": lambda e: {"gene_sets": gene_sets(e)},
    "tl.perturb": lambda e: {"knock_out": e.adata.var_names[0], "n_controls": 19},
    "io.write_csv": lambda e: {"path": e.folder / "tables"},
    "pl.report": lambda e: {"path": e.folder / "report.html"},
}

# The cases that do not start from the shared AnnData.
OTHERS = {
    "get.group_differences": lambda e: call(
        "get.group_differences", cl.tl.compare_rates(e.split, n_null=19, copy=True)
    ),
    "datasets.simulate": Experiment.simulation,
    "pp.call_clones": lambda e: call("pp.call_clones", *e.reads()),
    "io.from_counts": lambda e: call("io.from_counts", e.csv(e.counts("clone"))),
    "io.read_clades": lambda e: call("io.read_clades", e.clades_files(), times=[2, 4, 6]),
    "io.read_larry": lambda e: call("io.read_larry", e.larry_files()),
    "io.read_celltag": lambda e: call("io.read_celltag", e.celltag_file()),
    "pp.arms": lambda e: call("pp.arms", ad.AnnData(obs=e.adata.obs, uns=dict(e.adata.uns)), key="well", split_time=2),
    "tl.clone_enrichment": lambda e: call("tl.clone_enrichment", e.split, reference=1),
    "get.clone_enrichment": lambda e: call("get.clone_enrichment", e.split),
    "pl.clone_enrichment": lambda e: call("pl.clone_enrichment", e.split),
    "kernels.RateKernel": kernel,
    "clades.demo": lambda e: e.command("demo"),
    "clades.run": Experiment.run_command,
    "clades.report": lambda e: e.command("report", e.saved(results=True), "--overwrite"),
}


def prepare(name, experiment):
    """Make a case's input, which is not timed, and return its call."""
    if name in OTHERS:
        return OTHERS[name](experiment)
    return call(name, experiment.adata, **(OPTIONS[name](experiment) if name in OPTIONS else {}))
