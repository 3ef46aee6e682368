"""Tables of counts as AnnData objects that are ready to fit."""

from __future__ import annotations

import os
import re
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal, TypeAlias

import numpy as np
import pandas as pd

from .. import get, pp
from .._checks import as_list, counted, listing
from .._clones.labels import BACKGROUND, as_text, as_unit, column_unit, encode, parse_times
from .._store import layout
from .._tables.reading import Source, clone_label, find_column, holds_numbers, numbers, one_file, read_table, say_read
from ..pp._setup import names_reads
from ._count_tables import FOUNDERS, SAMPLE, long_counts

if TYPE_CHECKING:
    from anndata import AnnData

Factors: TypeAlias = Mapping[Any, Any] | Sequence[float] | Source

_BACKGROUND = re.compile(r"(?:clone[\s_]*)?(?:background|bg|pooled)", re.IGNORECASE)


def from_counts(
    source: Source,
    *,
    clone_key: str | None = None,
    group_key: str | None = None,
    time_key: str | None = None,
    state_key: str | None = None,
    count_key: str | None = None,
    sample_key: str | Literal[False] | None = None,
    sample_sheet: Source | None = None,
    founders: Mapping[Any, float] | float | str | None = None,
    start_time: float = 0,
    times: Mapping[Any, float] | None = None,
    time_unit: str | None = None,
    no_clone: Any = None,
    real_clones: Any = None,
    scale_factors: Factors | None = None,
    scaled: bool = False,
    reads: bool | None = None,
) -> AnnData:
    """Turn a table of cell counts, by clone or only by group, into an AnnData that is set up.

    Parameters
    ----------
    source
        A file or DataFrame. Long, with the columns ``clone`` or ``group`` (or both), ``time``, ``state`` and
        ``count``; or wide, with a row for each clone or group and columns such as ``Day3_Monocyte``.
    clone_key, group_key, time_key, state_key, count_key
        The columns, where their names are not the usual ones. With groups and no clones, the counts are totals,
        and a group named ``"background"`` or ``"pooled"`` stands for all cells together, as ``"background"``.
    sample_key
        A column of separate cultures. ``False`` adds up the values of a column such as ``sample`` or ``mouse``.
    sample_sheet
        For a wide table: a file or DataFrame that gives the name, time and state of each column of counts.
        ``time_key``, ``state_key`` and ``sample_key`` may name its columns.
    founders
        For totals: the barcoded cells that each group started from, as ``{group: number}``, one number for all, or
        the name of a column. By default the column ``founders``, or else the counts at ``start_time``.
    start_time
        The time of barcoding.
    times, time_unit, no_clone, real_clones
        As in :func:`clades.pp.setup`.
    scale_factors
        Cells in the culture for each sequenced cell, as for :func:`clades.pp.scale_factors` or in order of time.
    scaled
        The counts are already cells in the culture. They are divided by ``scale_factors``, since noise depends on
        the cells that were sequenced. Without factors, the smallest count of each time is taken to be one cell.
    reads
        Whether the counts are bulk reads, as in :func:`clades.pp.setup`. By default, if their column's name says so.

    Returns
    -------
    An AnnData without genes, with a row for each count above zero. ``obs`` has ``clone``, ``time``, ``state``,
    ``count`` and the table's other columns; groups are in ``meta_clone``, and totals have ``founders``.
    """
    keys: dict[str, Any] = {
        "clone": clone_key,
        "group": group_key,
        "time": time_key,
        "state": state_key,
        "count": count_key,
    }
    keys |= {SAMPLE: sample_key, FOUNDERS: founders if isinstance(founders, str) else None}
    options: dict[str, Any] = {"sample_sheet": sample_sheet, "times": times or {}, "totals": founders is not None}
    rows, roles, unit = long_counts(source, keys, unit=as_unit(time_unit), **options)
    if "clone" not in rows:
        rows = _as_totals(rows, None if isinstance(founders, str) else founders, start_time)
    elif founders is not None:
        raise ValueError("`founders` is for totals by group. This table has clones, and each has one founder.")
    elif rows["clone"].str.fullmatch(_BACKGROUND).any():
        raise ValueError(
            "A clone is named 'background'. If the rows are totals, name their column with `group_key=`; "
            "otherwise give cells without a barcode an empty clone."
        )
    if not (rows["count"] > 0).any():
        raise ValueError("Every count is zero, or at the start time. The table needs cells at a later time.")
    adata = _annotated(rows)
    pp.setup(
        adata,
        clone_key=layout.CLONE,
        time_key="time",
        state_key="state",
        times=times,
        time_unit=unit,
        no_clone=no_clone,
        real_clones=real_clones,
        count_key="count",
        reads=True if reads is None and "clone" in rows and names_reads(roles["count"]) else reads,
        sample_key=SAMPLE if sample_key else None,
        founders_key=None if "clone" in rows else FOUNDERS,
    )
    if scale_factors is not None or scaled:
        pp.scale_factors(adata, _by_time(rows, scale_factors))
    if scaled:
        factors = get.scale_factors(adata)
        libraries = adata.obs[list(factors.columns.drop("scale_factor"))]
        adata.obs["count"] /= libraries.merge(factors, how="left")["scale_factor"].fillna(1).to_numpy()
    kind = "clone" if "clone" in rows else "group"
    found = {
        f"{rows[kind].nunique():,} {kind}s from": roles[kind] or "the row labels",
        f"{unit or 'time'}s": np.unique(rows["time"]),
    }
    say_read(source, found | {"states": rows["state"].cat.categories})
    return adata


def read_clades(
    folder: str | os.PathLike[str],
    *,
    times: Sequence[Any] | None = None,
    scale_factors: Factors | None = None,
    terminal: Sequence[str] | None = None,
    progenitors: Sequence[str] | None = None,
) -> AnnData:
    """Read the four input files of the CLADES authors' code, ready for :func:`clades.tl.fit_rates`.

    Parameters
    ----------
    folder
        It holds ``annotations.csv``, ``graph_table.csv``, ``initial_condition.csv`` and ``kinetics*.txt``.
    times
        The sampled times, which the files do not hold, without that of barcoding. By default the keys of
        ``scale_factors``.
    scale_factors
        The factors by which the counts were multiplied, as ``{time: factor}`` or in the order of ``times``.
        By default the smallest count of each time is taken to be one sequenced cell.
    terminal, progenitors
        As in :func:`clades.pp.state_graph`.

    Returns
    -------
    Totals by group, as from :func:`from_counts`, with scale factors and state graph. The group ``Clone 2`` is named
    ``"2"``, and the last row is the background.
    """
    if times is None and not isinstance(scale_factors, Mapping):
        raise ValueError("The files do not say when cells were sampled. Pass the days, such as `times=[3, 10, 17]`.")
    labels = as_list(scale_factors if times is None else times)
    sampled, unit = np.sort(parse_times(labels)), column_unit("", labels, {})
    names, graph, initial, kinetics = (
        one_file(folder, f"{stem}*") for stem in ("annotations", "graph_table", "initial_condition", "kinetics")
    )
    annotations = read_table(names)
    states, groups = (_filled(annotations, column, names) for column in ("populations", "clones"))
    groups = [_group_name(group) for group in groups[:-1]] + [BACKGROUND]

    table = read_table(kinetics, header=False)
    if table.shape[1] == (len(sampled) - 1) * len(states) and sampled[0] == 0:
        sampled = sampled[1:]  # the authors' settings list day 0 as well
    if table.shape != (len(groups), len(sampled) * len(states)):
        raise ValueError(
            f"{kinetics.name!r} has {counted(len(table), 'row')} of {counted(table.shape[1], 'count')}, but "
            f"{names.name!r} and the times call for {counted(len(groups), 'row')} of "
            f"{counted(len(sampled), 'time')} × {counted(len(states), 'state')}. Check `times`."
        )
    index = pd.MultiIndex.from_product([groups, sampled, states], names=["group", "time", "state"])
    counts = pd.DataFrame({"count": np.column_stack([numbers(table, c) for c in table]).ravel()}, index=index)

    founders = _founders(initial, groups, names)
    adata = from_counts(counts, founders=founders, time_unit=unit, scale_factors=scale_factors, scaled=True)
    pp.state_graph(adata, edges=graph, terminal=terminal, progenitors=progenitors)
    return adata


def _group_name(label: Any) -> str:
    return re.sub(r"^Clone\s+", "", clone_label(label))


def _founders(path: Path, groups: list[str], annotations: Path) -> dict[str, float]:
    """The founders of each group and, last, of the background. Rows go by their labels, if they have any."""
    table = read_table(path)
    if len(table) != len(groups):
        raise ValueError(
            f"{path.name!r} has {counted(len(table), 'row')}, "
            f"but {annotations.name!r} lists {counted(len(groups), 'group')}."
        )
    labels = {name: [_group_name(label) for label in table[name]] for name in table}
    numbered = [[str(i + first) for i in range(len(table))] for first in (0, 1)]
    naming = [name for name in table if set(groups[:-1]) <= set(labels[name]) or labels[name] in numbered]
    left = [name for name in table if name not in naming]
    numeric = [name for name in left if holds_numbers(table, name)]
    column = find_column(left, [FOUNDERS], ["leiden"], numeric if len(numeric) == 1 else [])
    unread = [
        name for name in table if name not in (*naming, column) and (not name or len(set(labels[name])) == len(table))
    ]
    if column is None or (unread and not naming):
        raise ValueError(
            f"{path.name!r} needs a column 'founders', and row labels that are the groups of {annotations.name!r}, "
            f"{listing(groups[:-1])}. It starts {listing(table)}, then {listing(table.iloc[0])}."
        )
    # Labels that only count the rows say nothing, unless they are the groups' names with the background last.
    order = next(
        (labels[n] for n in naming if labels[n] not in numbered or set(labels[n][:-1]) == set(groups[:-1])), groups
    )
    return dict(zip([label if label in groups else BACKGROUND for label in order], numbers(table, column), strict=True))


def _filled(annotations: pd.DataFrame, name: str, path: Path) -> list[str]:
    if (column := find_column(annotations, [name])) is None:
        raise ValueError(f"{path.name!r} needs a column {name!r}. Its header row reads {listing(annotations)}.")
    return [label for label in annotations[column] if label]


def _as_totals(rows: pd.DataFrame, founders: Mapping[Any, float] | float | None, start_time: float) -> pd.DataFrame:
    """The rows with each group's founders beside them."""
    rows = rows.assign(group=rows["group"].mask(rows["group"].str.fullmatch(_BACKGROUND), BACKGROUND))
    culture = [rows[name] for name in ("group", SAMPLE) if name in rows]
    at_start = rows["time"] == start_time
    if isinstance(founders, Mapping | pd.Series):
        given = {BACKGROUND if _BACKGROUND.fullmatch(as_text(g)) else as_text(g): n for g, n in founders.items()}
        rows[FOUNDERS] = rows["group"].map(given)
    elif founders is not None:
        rows[FOUNDERS] = founders
    elif FOUNDERS not in rows:
        rows[FOUNDERS] = rows["count"].where(at_start, 0).groupby(culture).transform("sum")
    rows[FOUNDERS] = numbers(rows, FOUNDERS, empty=0)
    if len(lacking := rows.loc[(rows[FOUNDERS] <= 0) & (rows["group"] != BACKGROUND), "group"].unique()):
        raise ValueError(
            f"Totals need the number of barcoded cells that each group started from. It is missing for "
            f"{listing(lacking)}. "
            f"Pass `founders={{group: number}}`, or add rows at the start time, {start_time:g}."
        )
    if (rows[FOUNDERS].groupby(culture).nunique() > 1).any():
        raise ValueError("The number of founders must be the same in all rows of a group.")
    # Founders in one state are no sample. In several states, they also say how the culture started.
    return rows[~at_start] if rows.loc[at_start & (rows["count"] > 0), "state"].nunique() <= 1 else rows


def _by_time(rows: pd.DataFrame, factors: Factors | None) -> Any:
    """Scale factors in a form that ``pp.scale_factors`` takes."""
    if factors is None:
        return rows[rows["count"] > 0].groupby("time")["count"].min().clip(lower=1).to_dict()
    if not isinstance(factors, list | tuple | np.ndarray):
        return factors
    times = np.unique(rows["time"])
    if len(times) != len(factors):
        raise ValueError(
            f"{counted(len(factors), 'scale factor', 'were')} given for {counted(len(times), 'time')} "
            f"({listing(times)}). Give one for each."
        )
    return dict(zip(times, factors, strict=True))


def _annotated(rows: pd.DataFrame) -> AnnData:
    from anndata import AnnData

    keep = rows["count"] > 0
    if "clone" not in rows:
        # A group that died out keeps one row, and with it its founders.
        died_out = ~keep.groupby(rows["group"]).transform("any") & rows["time"].isin(rows.loc[keep, "time"])
        keep |= died_out & ~rows["group"].where(died_out).duplicated()
        rows = rows.assign(clone=rows["group"], group=rows["group"].mask(rows["group"] == BACKGROUND, ""))
    obs = rows[keep].rename(columns={"clone": layout.CLONE, "group": layout.META_CLONE})
    for name in obs.columns[obs.dtypes == np.dtype(object)]:
        obs[name] = pd.Categorical.from_codes(*encode(obs[name], lambda label: not label))
    obs = obs[[layout.CLONE, *obs.columns.drop(layout.CLONE)]]
    return AnnData(obs=obs.set_axis(np.arange(len(obs)).astype(str)))
