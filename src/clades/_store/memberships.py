"""Gathering what is known of each cell's group and type, and learning the rest."""

from __future__ import annotations

from contextlib import suppress

import numpy as np
import pandas as pd

from .. import _matrices
from .._cells import membership
from .._cells.typed import TypedCells
from .._clones.labels import encode
from .._clones.lineage import Lineage
from .._parallel import one_blas_thread
from .._rates.fit import RateFit
from .._types import Data, Floats, Ints, Labels, Seed
from . import layout
from .cells import clone_groups, expression
from .columns import column
from .embeddings import find_embedding
from .experiments import meta_clone_key, stored_mixture, stored_rows
from .results import keys, load

MAX_GROUPS = 500
N_GENES = 2_000
N_NEIGHBORS = 100


def learn_groups(
    data: Data, cells: Lineage, groupby: str, use_rep: str | None, n_neighbors: int, rng: Seed
) -> tuple[Ints, Labels, str | None, list[membership.Learned]]:
    """Each cell's known group or -1, the groups, the features that were read, and every cell's probabilities.

    These are first of the group that its clone would be put in and then, if groups are types, of the type that it is.
    The two differ, since a clone too small to show its type is put in the group that is likeliest anyway.
    """
    group, groups = _cell_groups(data, cells, groupby)
    if not 1 <= len(groups) <= MAX_GROUPS:
        raise ValueError(f"The clones have {len(groups):,} values in {groupby!r}; from 1 to {MAX_GROUPS} are needed.")
    mixture = stored_mixture(data, meta_clone_key(data, groupby))
    labels = [_labels(group, len(groups), None)]
    if mixture is not None:
        labels.append(_labels(group, len(groups), _memberships(mixture, cells)))
    return group, groups, *_learn(data, cells, labels, use_rep, n_neighbors, rng)


def needs_assignment(data: Data, cells: Lineage, fit: RateFit) -> bool:
    """Whether some cells are in no group, and can learn theirs from others. If not, they follow the background."""
    unknown = _cell_groups(data, cells, fit.groupby, fit.groups)[0] < 0
    return bool(unknown.any() and not unknown.all() and not fit.data.totals and len(fit.groups) <= MAX_GROUPS)


def stored_assignment(data: Data, groupby: str, key: str) -> str | None:
    """The name of an assignment to these groups, ``key`` if that is one."""
    fitting = (
        name
        for name in keys(data, layout.ASSIGNMENT)
        if load(data, (layout.ASSIGNMENT, name), membership.Assignment).groupby == groupby
        and layout.keyed(layout.META_CLONE_PROBABILITIES, name) in data.obsm
    )
    return min(fitting, key=lambda name: name != key, default=None)


def typed_cells(data: Data, cells: Lineage, fit: RateFit, assignment: str | None) -> TypedCells:
    """Cells without a group take theirs from the stored ``assignment``, or from one that is made here and not kept."""
    group, use_rep = _cell_groups(data, cells, fit.groupby, fit.groups)[0], None
    kinds = _memberships(fit, cells)
    groups = _labels(group, len(fit.groups), kinds if fit.are_types else None)
    if needs_assignment(data, cells, fit):
        if assignment is None:
            _, names, _, learned = learn_groups(data, cells, fit.groupby, None, N_NEIGHBORS, 0)
            probabilities = learned[-1].probabilities
        else:
            record = load(data, (layout.ASSIGNMENT, assignment), membership.Assignment)
            names, use_rep = record.groups, record.use_rep
            of_groups = data.obsm[layout.keyed(layout.META_CLONE_PROBABILITIES, assignment)]
            probabilities = np.asarray(data.obsm.get(layout.keyed(layout.TYPE_PROBABILITIES, assignment), of_groups))
        groups[np.ix_(group < 0, pd.Index(fit.groups).get_indexer(names))] = probabilities[group < 0]
    else:
        groups[group < 0, -1] = 1
    is_known = kinds.sum(axis=1) > 0
    if fit.are_types or kinds.shape[1] == 1 or is_known.all() or not is_known.any():
        kinds[~is_known] = 1
    else:  # the groups are the user's, and each is a mixture
        plain = membership.Cells(kinds, cells.clone, cells.time, cells.state, None, False)
        make_up = plain.make_up(np.flatnonzero(~is_known), np.flatnonzero(is_known))
        kinds = _learn(data, cells, [kinds], use_rep, N_NEIGHBORS, 0)[1][0].probabilities
        kinds[~is_known] /= make_up
    return TypedCells(
        state=np.append(pd.Index(fit.network.states).get_indexer(cells.states), -1)[cells.state],
        time=np.append(pd.Index(fit.times).get_indexer(cells.times), -1)[cells.time],
        arm=np.full(len(group), -1) if cells.arm is None else cells.arm,
        groups=groups,
        kinds=kinds,
        is_known=is_known,
        kind=np.zeros_like(fit.models[0].group) if fit.types is None else fit.types.of_model,
    )


def _cell_groups(data: Data, cells: Lineage, groupby: str, groups: Labels | None = None) -> tuple[Ints, Labels]:
    """Each cell's place in ``groups`` (by default those that have clones) or -1: its own value, else its clone's."""
    clone_group, with_clones = clone_groups(data, cells, groupby)
    groups = with_clones if groups is None else groups
    code, labels = encode(column(data, groupby))
    own, of_clone = (np.append(pd.Index(groups).get_indexer(names), -1) for names in (labels, with_clones))
    return np.where(code >= 0, own[code], of_clone[np.append(clone_group, -1)[cells.clone]]), groups


def _memberships(fit: RateFit, cells: Lineage) -> Floats:
    """Cells × shared types: those of the cell's clone, or zeros."""
    if fit.types is None:
        return np.zeros((len(cells.clone), 1), dtype=np.float32)
    rows = np.append(stored_rows(fit.data.clones, cells.counts()), -1)[cells.clone]
    return np.pad(np.nan_to_num(fit.types.memberships), ((0, 1), (0, 0))).astype(np.float32)[rows]


def _labels(group: Ints, n_groups: int, types: Floats | None) -> Floats:
    """Cells × groups. Where groups were made from ``types``, a type counts for those that its cells now carry."""
    labels = np.eye(n_groups + 1, n_groups, dtype=np.float32)[group]
    if types is not None and len(rows := np.flatnonzero((group >= 0) & types.any(axis=1))):
        moved = np.zeros((types.shape[1], n_groups), dtype=np.float32)
        np.add.at(moved, (types[rows].argmax(axis=1), group[rows]), 1)
        is_split = (moved > 0).sum(axis=1) > 1
        # A label that the user gave to a part of a type is sure.
        rows = rows[~is_split[types[rows].argmax(axis=1)]]
        shares = types[rows] @ (moved / moved.sum(axis=1, keepdims=True).clip(min=1))
        labels[rows] = shares / shares.sum(axis=1, keepdims=True)
    return labels


def _learn(
    data: Data, cells: Lineage, labels: list[Floats], use_rep: str | None, n_neighbors: int, rng: Seed
) -> tuple[str | None, list[membership.Learned]]:
    features = None
    if use_rep == "X":
        features = _genes(data)
    else:
        use_rep, features = find_embedding(data, use_rep)
    if features is None:
        with suppress(ValueError):
            features, use_rep = _genes(data), "X"
    known = [membership.Cells(one, cells.clone, cells.time, cells.state, features, use_rep != "X") for one in labels]
    with one_blas_thread():
        return use_rep, membership.learn(known, n_neighbors, np.random.default_rng(rng))


def _genes(data: Data) -> _matrices.Matrix:
    holder = expression(data)
    if not holder.n_vars or holder.X is None:
        raise ValueError('`use_rep="X"` needs genes in `X`. Name an embedding in `obsm` instead.')
    matrix = _matrices.as_matrix(holder.X)
    scale = _matrices.scale_of(matrix, "`X`")
    matrix = _matrices.transform(matrix, scale, "normalize" if scale == "counts" else "log")
    return matrix[:, _matrices.variable_genes(matrix, np.arange(matrix.shape[0]), N_GENES)]
