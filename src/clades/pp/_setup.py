from __future__ import annotations

from collections.abc import Mapping
from contextlib import suppress
from dataclasses import asdict, replace
from typing import Any, Literal

import numpy as np

from .. import _store
from .._checks import as_list, counted, listing, say, unknown, warn
from .._clones.labels import (
    MINUTES,
    as_text,
    as_unit,
    column_unit,
    encode,
    encode_clones,
    parse_times,
    refuse_giants,
    time_label,
    unit_named,
    words,
)
from .._docs import documented
from .._store import layout
from .._store.cells import MAX_TIMES
from .._types import Data
from ._add_clones import listed_clones
from ._clone_sources import Tied, is_free, matrices, save_clones

USUAL_NAMES = {
    "clone_key": ("clone", "clones", "clone_id"),
    "time_key": ("time_info", "day", "time", "timepoint", "time point", "time_point"),
    "state_key": ("state_info", "cell_type", "celltype", "state", "cell type annotation"),
}
COSPAR = {"clone_key": "X_clone", "time_key": "time_info", "state_key": "state_info"}


@documented
def setup(
    adata: Data,
    *,
    clone_key: str | None = None,
    time_key: str | Literal[False] | None = None,
    state_key: str | None = None,
    times: Mapping[Any, float] | None = None,
    time_unit: str | None = None,
    no_clone: Any = None,
    real_clones: Any = None,
    sample_key: str | None = None,
    count_key: str | None = None,
    reads: bool | None = None,
    founders_key: str | None = None,
    modality: str | None = None,
    copy: bool = False,
) -> Data | None:
    """Name the columns that hold each cell's clone, time and state.

    Parameters
    ----------
    adata
        AnnData or MuData, with or without genes. In a MuData, a modality's column is ``"rna:day"`` or just ``"day"``.
    clone_key, time_key, state_key
        Columns of ``obs``. Each may be left out if one column has a usual name, such as ``clone``, ``day``,
        ``cell_type`` or CoSpar's ``time_info`` and ``state_info``. Cells whose clone is NaN, ``""``, ``"NA"``,
        ``"Clone_nan"``, ``-1`` or the like have no barcode. Times such as ``"D3"`` and ``"Day10"`` become numbers.
        With no column of times, or ``time_key=False``, the cells are one snapshot at time 0.

        ``clone_key`` may also name a cells × clones matrix in ``obsm``, or a modality that is one; without a column
        of clones, ``obsm["X_clone"]`` is taken. Cells in several clones are treated as in :func:`add_clones`.
    times
        Numbers for time labels, such as ``{"early": 2, "late": 6}``. They override what a label says.
    time_unit
        ``"minute"``, ``"hour"``, ``"day"``, ``"week"``, ``"month"`` or ``"year"``. By default, what the labels or the
        column's name say. Labels in other units are converted to it, with 365.25 days to a year of 12 equal months.
    no_clone, real_clones
        A "clone" out of all proportion to the rest is refused, since it is usually a label for cells without a
        barcode. List it in ``no_clone`` if so, and in ``real_clones`` if it is a true clone.
        ``real_clones=True`` takes every clone as real.
    sample_key
        Separate cultures, each with its own founders, scale factors and sampling times.
    count_key
        The number of cells that each row stands for, where the rows are counts and not cells.
    reads
        Whether these counts are bulk reads, many of which come from one cell. By default, if the column's name says
        so, and for the fit to single clones if they average over 100.
        Fits then thin them until they stand for about single cells; see :doc:`/designs`.
    founders_key
        The number of barcodes behind each label of ``clone_key``, where only totals by group exist.
    modality
        The modality of a MuData that holds the genes. By default ``"rna"``, ``"gex"`` or the first.
    %(copy)s

    Notes
    -----
    Writes ``uns["clades"]["setup"]``. Clones from a matrix go to ``obs["clone"]``, or, if that is taken, to a column
    such as ``obs["clone_X_clone"]``.
    """
    adata = adata.copy() if copy else adata
    mods = _store.modalities(adata)
    if modality is not None and modality not in mods:
        raise ValueError(unknown("modality", modality, mods))
    times, time_unit = dict(times or {}), as_unit(time_unit)
    if reads and (count_key is None or founders_key is not None):
        raise ValueError("`reads=True` needs the reads of single clones, in the column `count_key`.")
    if reads is None and count_key is not None and founders_key is None and names_reads(count_key):
        reads = True
    record = _store.Setup(
        clone_key=_column_name(adata, "clone_key", clone_key),
        time_key=_time_column(adata, time_key),
        state_key=_column_name(adata, "state_key", state_key),
        sample_key=sample_key,
        count_key=count_key,
        founders_key=founders_key,
        modality=modality,
        reads=None if reads is None else bool(reads),
        time_labels=np.array([as_text(label) for label in times], dtype=object),
        time_values=parse_times(times.values(), unit=time_unit),
        no_clone=None if no_clone is None else np.array(_labels(no_clone), dtype=object),
    )
    record = replace(record, converted_to=_conversion(adata, record, time_unit))
    with _store.all_or_nothing(adata):
        if record.clone_key in matrices(adata) and not _store.has_column(adata, record.clone_key):
            record = replace(record, clone_key=_write_clones(adata, record.clone_key, sample_key))
        real: list[str] | Literal[True] = True if real_clones is True else _labels(real_clones)
        _check(adata, record, real)
        record = _with_earlier_arms(adata, record)
        given = {"time_unit": time_unit, "real_clones": real}
        _store.save(adata, layout.SETUP, record, params=asdict(record) | given)
    return adata if copy else None


def _with_earlier_arms(adata: Data, record: _store.Setup) -> _store.Setup:
    """The arms stay if the times are read as before and the cells still fit them."""
    if not _store.exists(adata, layout.SETUP) or (old := _store.load(adata, layout.SETUP, _store.Setup)).arms is None:
        return record
    split = replace(
        record, arm_key=old.arm_key, split_time=old.split_time, arm_names=old.arm_names, arm_shares=old.arm_shares
    )
    clocks = [(one.time_key, one.time_mapping, one.converted_to) for one in (old, record)]
    if clocks[0] == clocks[1] and old.arm_key != record.sample_key:
        with suppress(ValueError):
            _store.read_lineage(adata, split)
            return split
    say(f"The arms of {old.arm_key!r} no longer apply. Run `cl.pp.arms` again if the culture was split.")
    return record


def names_reads(column: str) -> bool:
    return bool({"read", "reads", "readcount", "readcounts"} & set(words(column)))


def _labels(given: Any) -> list[str]:
    return [] if given is None else [as_text(label) for label in as_list(given)]


def _write_clones(adata: Data, source: str, sample_key: str | None) -> str:
    """Write a matrix of clones as a column, and return its name."""
    column = layout.CLONE if is_free(adata, layout.CLONE) else f"{layout.CLONE}_{source}"
    if not is_free(adata, column):
        raise ValueError(f"The clones of {source!r} would replace the column {column!r}. Rename or delete it.")
    tied = Tied(adata, source, {}, sample_key=sample_key, batch_key=None, counts=False)
    save_clones(adata, column, listed_clones(adata, tied), tied.steps, {"source": source})
    return column


def _columns(adata: Data) -> list[str]:
    return list(dict.fromkeys(name for table in (adata, *_store.modalities(adata).values()) for name in table.obs))


def _time_column(adata: Data, given: str | Literal[False] | None) -> str | None:
    columns = _columns(adata)
    if given is not None or any(str(name).lower() in USUAL_NAMES["time_key"] for name in columns):
        return None if given is False else _column_name(adata, "time_key", given)
    likely = [name for name in columns if unit_named(name) or {"time", "timepoint", "stage"} & set(words(name))]
    if len(likely) == 1 and unit_named(likely[0]) and len(words(likely[0])) == 1:  # "weeks", "hpi"
        return likely[0]
    if likely:
        raise ValueError(
            f"Pass `time_key=`, the column that says when cells were sampled, perhaps {listing(likely)}; "
            "or `time_key=False` if they are one snapshot."
        )
    return None


def _conversion(adata: Data, record: _store.Setup, unit: str | None) -> str | None:
    """The unit, if the labels must be converted to it."""
    if record.time_key is None or (values := _store.column(adata, record.time_key)).nunique() > MAX_TIMES:
        return None
    labels = [label for label in encode(values)[1] if label not in record.time_mapping]
    if unit is None:
        column_unit(record.time_key, labels, record.time_mapping)  # refuses labels that disagree
        return None
    clocks = {label.clock for label in map(time_label, labels) if label and label.number}
    return unit if clocks & {*MINUTES, "m"} - {unit} else None


def _column_name(adata: Data, argument: str, given: str | None) -> str:
    if given is not None:
        return given
    columns = _columns(adata)
    found = [name for name in columns if str(name).lower() in USUAL_NAMES[argument]]
    if COSPAR[argument] in found or (not found and COSPAR[argument] in matrices(adata)):
        return COSPAR[argument]
    if not found and argument == "clone_key":
        raise ValueError(
            "Pass `clone_key=`, the name of a matrix of cells × clones or of one of these `obs` columns: "
            f"{listing(columns)}. For a table of barcodes, run `cl.pp.add_clones` or `cl.pp.call_clones` first."
        )
    if len(found) != 1:
        raise ValueError(f"Pass `{argument}=`, the name of one of these `obs` columns: {listing(found or columns)}.")
    return found[0]


def _check(adata: Data, record: _store.Setup, real_clones: list[str] | Literal[True]) -> None:
    if len({record.clone_key, record.time_key, record.state_key}) < 3:
        raise ValueError("`clone_key`, `time_key` and `state_key` must name three different columns.")
    cells = _store.read_lineage(adata, record)
    for key, labels in (
        (record.clone_key, cells.clones),
        (record.time_key, cells.times),
        (record.state_key, cells.states),
    ):
        if not len(labels):
            raise ValueError(f"Every value in the column {key!r} is missing. Name the column that holds them.")
    if cells.founders is None and real_clones is not True:
        clone, labels = encode_clones(_store.column(adata, record.clone_key), _labels(record.no_clone))
        sizes = np.bincount(clone + 1, cells.weight)[1:].astype(float)
        refuse_giants(labels, sizes, f"the column {record.clone_key!r}", real_clones)
    if untimed := int((cells.time < 0).sum()):
        warn(f"{counted(untimed, 'cell', 'have')} no time in {record.time_key!r}, and will be left out of every count.")
