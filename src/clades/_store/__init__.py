"""The only code that knows where things live in an AnnData or MuData."""

from . import layout
from .cells import Setup, clone_groups, expression, lineage, read_lineage, read_times
from .columns import column, modalities
from .results import Ref, discard, exists, is_subset, keys, load, params, save

__all__ = [
    "Ref",
    "Setup",
    "clone_groups",
    "column",
    "discard",
    "exists",
    "expression",
    "is_subset",
    "keys",
    "layout",
    "lineage",
    "load",
    "modalities",
    "params",
    "read_lineage",
    "read_times",
    "save",
]
