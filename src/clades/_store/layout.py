"""Every name that clades writes into an AnnData.

A result lives at ``uns["clades"][slot][key]``. Per-cell fields are listed in it, and go when it goes out of date.
"""

from __future__ import annotations

from typing import NamedTuple

FORMAT_VERSION = 2
UNS = "clades"
DEFAULT_KEY = "default"


class Slot(NamedTuple):
    """A kind of result, and the call that makes it."""

    name: str
    made_by: str


CLONE_CALLS = Slot("clone_calls", "cl.pp.call_clones")
SETUP = Slot("setup", "cl.pp.setup")
SCALE_FACTORS = Slot("scale_factors", "cl.pp.scale_factors")
STATE_GRAPH = Slot("state_graph", "cl.pp.state_graph")
EDGE_EVIDENCE = Slot("edge_evidence", "cl.pp.state_graph")
META_CLONES = Slot("meta_clones", "cl.tl.meta_clones")
RATES = Slot("rates", "cl.tl.fit_rates")
BOOTSTRAP = Slot("bootstrap", "cl.tl.bootstrap")
COMPARISONS = Slot("comparisons", "cl.tl.compare_rates")
CLONE_ENRICHMENT = Slot("clone_enrichment", "cl.tl.clone_enrichment")
POWER = Slot("power", "cl.tl.power")
CROSS_VALIDATION = Slot("cross_validation", "cl.tl.cross_validate")
SIMULATION = Slot("simulation", "cl.tl.simulate")
ASSIGNMENT = Slot("assignment", "cl.tl.assign_meta_clones")
RANKED_GENES = Slot("ranked_genes", "cl.tl.rank_genes")
RATE_GENES = Slot("rate_genes", "cl.tl.rank_genes_by_rate")
COUPLING = Slot("fate_coupling", "cl.tl.fate_coupling")
HIERARCHY = Slot("fate_hierarchy", "cl.tl.fate_hierarchy")
FATE_BIAS = Slot("fate_bias", "cl.tl.fate_bias")
ENCODER = Slot("encoder", "cl.tl.encode")
FATE_PREDICTION = Slot("fate_prediction", "cl.tl.predict_fate")
APPLIED_PREDICTION = Slot("applied_prediction", "cl.tl.apply_fate_model")
EXPRESSION_PREDICTION = Slot("expression_prediction", "cl.tl.predict_expression")
DRIVERS = Slot("fate_drivers", "cl.tl.fate_drivers")
ENRICHMENT = Slot("driver_enrichment", "cl.tl.enrich_drivers")
PERTURBATION = Slot("perturbation", "cl.tl.perturb")
MODEL_SEARCH = Slot("model_search", "cl.tl.search_models")
TRUTH = Slot("truth", "cl.datasets.simulate")

SLOTS = {slot.name: slot for slot in list(globals().values()) if isinstance(slot, Slot)}

# obs
CLONE = "clone"
META_CLONE = "meta_clone"
ASSIGNED_META_CLONE = "meta_clone_assigned"
PREDICTED_FATE = "predicted_fate"

# obsm
FATE_PROBABILITIES = "fate_probabilities"
META_CLONE_PROBABILITIES = "meta_clone_probabilities"
TYPE_PROBABILITIES = "type_probabilities"
FATE_SCORES = "fate_scores"
LATENT = "X_clades"


def keyed(field: str, key: str) -> str:
    """The name of a per-cell field for a result stored under ``key``."""
    return field if key == DEFAULT_KEY else f"{field}_{key}"


def colors(column: str) -> str:
    """Where scanpy keeps a column's colours in ``uns``."""
    return f"{column}_colors"
