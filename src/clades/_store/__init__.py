"""The only code that knows where things live in an AnnData or MuData."""

from . import layout
from .cells import Setup, clone_groups, expression, lineage, read_lineage, read_times, time_unit
from .columns import column, has_column, modalities
from .reading import only_reading
from .results import NoResultError, Ref, all_or_nothing, discard, exists, is_subset, keys, load, outdated, params, save

__all__ = [
    "NoResultError",
    "Ref",
    "Setup",
    "all_or_nothing",
    "clone_groups",
    "column",
    "discard",
    "exists",
    "expression",
    "has_column",
    "is_subset",
    "keys",
    "layout",
    "lineage",
    "load",
    "modalities",
    "only_reading",
    "outdated",
    "params",
    "read_lineage",
    "read_times",
    "save",
    "time_unit",
]
