"""Reading each cell's clone, time, state and genes as arrays."""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from .._checks import counted, listing, positions, unknown
from .._clones.labels import BACKGROUND, as_text, column_unit, encode, encode_clones, parse_times
from .._clones.lineage import Arms, Lineage
from .._types import Bools, Data, Floats, Ints, Labels
from . import layout
from .columns import column, has_column, modalities
from .reading import remembered
from .results import exists, load, params

if TYPE_CHECKING:
    from anndata import AnnData

MAX_TIMES = 50
MAX_STATES = 500
MAX_SAMPLES = 200


@dataclass(frozen=True)
class Setup:
    """Which columns hold what. Results that rest on it watch every field that ends in ``_key``."""

    clone_key: str
    time_key: str | None  # None for one snapshot, whose time is 0
    state_key: str
    sample_key: str | None
    count_key: str | None
    founders_key: str | None
    modality: str | None
    time_labels: Labels  # the user's own mapping
    time_values: Floats
    converted_to: str | None = None  # the unit, only where it changes the numbers that the labels say
    no_clone: Labels | None = None  # the user's own labels for cells without a barcode
    reads: bool | None = None  # whether `count_key` counts reads
    arm_key: str | None = None  # this and the rest are from ``pp.arms``
    split_time: float | None = None
    arm_names: Labels | None = None
    arm_shares: Floats | None = None

    @property
    def arms(self) -> Arms | None:
        if self.arm_key is None or self.split_time is None or self.arm_names is None or self.arm_shares is None:
            return None
        return Arms(self.arm_key, self.split_time, self.arm_names, self.arm_shares)

    def unsplit(self) -> Setup:
        return replace(self, arm_key=None, split_time=None, arm_names=None, arm_shares=None)

    @property
    def time_mapping(self) -> dict[str, float]:
        return dict(zip(self.time_labels, self.time_values, strict=True))


@remembered
def lineage(data: Data) -> Lineage:
    """The cells as they are now, read from the columns that ``pp.setup`` named."""
    return read_lineage(data, load(data, layout.SETUP, Setup))


def read_times(data: Data, times: object) -> Floats:
    """Times that a user gives as an argument, as numbers; the labels of the time column work too."""
    return parse_times(times, load(data, layout.SETUP, Setup).time_mapping, time_unit(data))


@remembered
def time_unit(data: Data) -> str | None:
    """The unit of every time, from "minute" to "year", where the user, the labels or the column's name say it."""
    if not exists(data, layout.SETUP):
        return None
    # The unit is kept among the arguments, so that naming it leaves every result up to date.
    setup, given = load(data, layout.SETUP, Setup), params(data, layout.SETUP).get("time_unit")
    if given or setup.time_key is None or not has_column(data, setup.time_key):
        return given
    try:
        return column_unit(setup.time_key, encode(column(data, setup.time_key))[1], setup.time_mapping)
    except ValueError:  # labels that disagree say no unit
        return None


def read_lineage(data: Data, setup: Setup) -> Lineage:
    """The cells, read from the columns that ``setup`` names."""
    time, times = _times(data, setup)
    state, states = _few_labels(data, setup.state_key, "states", MAX_STATES)
    clone, clones = encode_clones(column(data, setup.clone_key), () if setup.no_clone is None else setup.no_clone)
    sample, samples = np.zeros(data.n_obs, dtype=np.int64), np.array(["all"], dtype=object)
    if setup.sample_key is not None:
        sample, samples = _few_labels(data, setup.sample_key, "samples", MAX_SAMPLES)
        if (sample < 0).any():
            raise ValueError(
                f"{counted((sample < 0).sum(), 'cell', 'have')} no sample in {setup.sample_key!r}. "
                "Name or drop such cells."
            )
    weight = np.ones(data.n_obs) if setup.count_key is None else _amounts(data, setup.count_key)
    cells = Lineage(clone, time, state, sample, weight, clones, times, states, samples, are_reads=bool(setup.reads))
    if setup.arms is not None:
        cells = _in_arms(data, cells, setup.arms)
    if setup.founders_key is None:
        return _split_by_sample(cells)
    cells = _split_by_sample(_set_background_apart(cells))
    barcoded = cells.clone >= 0
    founders = np.zeros(len(cells.clones))
    founders[cells.clone[barcoded]] = _amounts(data, setup.founders_key, barcoded)
    seen = np.zeros(len(samples))
    if cells.background_rows is not None:
        seen[sample[cells.background_rows]] = _amounts(data, setup.founders_key, cells.background_rows)
    return replace(cells, founders=founders, background_seen=seen)


def require_arms(cells: Lineage) -> Arms:
    if cells.arms is None:
        raise ValueError("The culture has no arms. Say how it was split with `cl.pp.arms` first.")
    return cells.arms


def arm_cells(cells: Lineage, arm: object) -> Bools:
    """The cells that were sampled from one arm after the split."""
    return np.equal(positions("arm", [as_text(arm)], require_arms(cells).names)[0], np.asarray(cells.arm))


def clone_groups(data: Data, cells: Lineage, groupby: str) -> tuple[Ints, Labels]:
    """Each clone's group (-1 for none) and the groups' labels, from a column that is constant within a clone."""
    if cells.arms is not None and groupby == cells.arms.key:
        raise ValueError(
            f"{groupby!r} names the arms, and a clone has cells in several. Every group has its rates in each arm, so "
            "leave `groupby` out: the group 'background' is all clones together."
        )
    code, labels = encode(column(data, groupby))
    known = (cells.clone >= 0) & (code >= 0)
    group = np.full(len(cells.clones), -1)
    group[cells.clone[known]] = code[known]
    split = np.unique(cells.clone[known][group[cells.clone[known]] != code[known]])
    if len(split):
        raise ValueError(
            f"The column {groupby!r} splits {counted(len(split), 'clone')}, such as "
            f"{listing(cells.clones[split[:3]])}: all "
            "cells of a clone must be in one group. Choose a clone-level column. If one culture was split into its "
            f"values, call `cl.pp.arms(adata, key={groupby!r}, split_time=...)` and leave `groupby` out. If they are "
            f"separate cultures, pass `sample_key={groupby!r}` to `cl.pp.setup`."
        )
    used = np.unique(group[group >= 0])
    return np.where(group >= 0, np.searchsorted(used, group), -1), labels[used]


def expression(data: Data) -> AnnData:
    """The AnnData that holds the genes, embeddings and neighbours, with the cells of ``data`` in their order."""
    mods = modalities(data)
    if not mods:
        return data
    name = load(data, layout.SETUP, Setup).modality or next((m for m in ("rna", "gex") if m in mods), next(iter(mods)))
    if name not in mods:
        raise ValueError(unknown("modality", name, mods))
    if mods[name].obs_names.equals(data.obs_names):
        return mods[name]
    if mods[name].n_obs < data.n_obs:
        raise ValueError(
            f"{counted(data.n_obs - mods[name].n_obs, 'cell', 'are')} missing from the modality {name!r}. "
            f"Keep the others with `mdata = mdata[mdata[{name!r}].obs_names].copy()`."
        )
    return mods[name][data.obs_names]


def _times(data: Data, setup: Setup) -> tuple[Ints, Floats]:
    if setup.time_key is None:
        return np.zeros(data.n_obs, dtype=np.int64), np.zeros(1)
    values = column(data, setup.time_key)
    if (distinct := values.nunique()) > min(MAX_TIMES, max(12, len(values) // 2)):
        raise ValueError(
            f"The column {setup.time_key!r} has {distinct:,} different values, like a pseudotime. `time_key` must "
            f"name the time at which each cell was sampled (at most {MAX_TIMES} times)."
        )
    code, labels = encode(values)
    times, index = np.unique(parse_times(labels, setup.time_mapping, setup.converted_to), return_inverse=True)
    return np.append(index, -1)[code], times


def _in_arms(data: Data, cells: Lineage, arms: Arms) -> Lineage:
    """An arm whose cells have all been dropped is left out."""
    code, labels = encode(column(data, arms.key))
    is_late = cells.cell_times > arms.split_time
    arm = np.where(is_late, np.append(pd.Index(arms.names).get_indexer(labels), -1)[code], -1)
    if (lost := is_late & (arm < 0)).any():
        raise ValueError(
            f"After the split at time {arms.split_time:g}, {counted(lost.sum(), 'cell', 'are')} in none of the arms "
            f"{listing(arms.names)} of {arms.key!r}. Name or drop such cells, and run `cl.pp.arms` again."
        )
    if not len(used := np.unique(arm[is_late])):
        return cells
    arms = replace(arms, names=arms.names[used], shares=arms.shares[used])
    return replace(cells, arms=arms, arm=np.where(is_late, np.searchsorted(used, arm), -1))


def _few_labels(data: Data, key: str, what: str, limit: int) -> tuple[Ints, Labels]:
    values = column(data, key)
    if (distinct := values.nunique()) > limit:
        raise ValueError(f"The column {key!r} has {distinct:,} different values; at most {limit} {what} are supported.")
    return encode(values)


def _amounts(data: Data, key: str, rows: np.ndarray | slice = slice(None)) -> Floats:
    amounts = pd.to_numeric(column(data, key), errors="coerce").to_numpy(dtype=float, na_value=np.nan)[rows]
    if not (np.isfinite(amounts) & (amounts >= 0)).all():
        raise ValueError(f"The column {key!r} must hold numbers that are zero or more, with none missing.")
    return amounts


def _set_background_apart(cells: Lineage) -> Lineage:
    """Among group totals, the rows named "background" are all cells together, not one more group."""
    if BACKGROUND not in cells.clones:
        return cells
    code = list(cells.clones).index(BACKGROUND)
    rows = cells.clone == code
    clone = np.where(rows, -1, cells.clone - (cells.clone > code))
    return replace(cells, clone=clone, clones=np.delete(cells.clones, code), background_rows=rows)


def _split_by_sample(cells: Lineage) -> Lineage:
    """Samples are separate cultures, so a label that two of them share names two clones."""
    n_samples = len(cells.samples)
    if n_samples == 1:
        return cells
    barcoded = cells.clone >= 0
    pairs, index = np.unique((cells.clone * n_samples + cells.sample)[barcoded], return_inverse=True)
    clone = cells.clone.copy()
    clone[barcoded] = index
    label, sample = np.divmod(pairs, n_samples)
    shared = np.bincount(label)[label] > 1
    return replace(cells, clone=clone, clones=np.where(shared, cells.samples[sample] + ":", "") + cells.clones[label])
