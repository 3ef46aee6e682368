"""Clones as sequences over time, their outcomes, and folds that keep relatives together."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
from scipy import sparse
from scipy.sparse.csgraph import connected_components

from .._matrices import Matrix, dense
from .._types import Bools, Floats, Ints, Labels

MAX_PROFILES = 200_000


@dataclass(frozen=True)
class Profiles:
    """The mean of a clone's cells at each time. Row ``row[clone, time]`` of ``matrix`` holds it; -1 is missing."""

    matrix: Matrix
    row: Ints

    @property
    def seen(self) -> Bools:
        return self.row >= 0

    def dense(self, clones: Ints, genes: Ints) -> Floats:
        """Clones × times × genes, zero where a time is missing."""
        row = self.row[clones]
        block = self.matrix[row[row >= 0]]
        values = np.zeros((*row.shape, len(genes)), dtype=np.float32)
        values[row >= 0] = dense(block if np.array_equal(genes, np.arange(block.shape[1])) else block[:, genes])
        return values

    def shuffled(self, clones: Ints, rng: np.random.Generator) -> Profiles:
        """The paper's ablation: at each time, ``clones`` swap their cells at random."""
        row = self.row.copy()
        for at_time in row.T:
            seen = clones[at_time[clones] >= 0]
            at_time[seen] = rng.permutation(at_time[seen])
        return Profiles(self.matrix, row)

    @staticmethod
    def of_cells(matrix: Matrix, step: Ints, n_steps: int) -> Profiles:
        """Each cell as a clone of its own, seen at one step."""
        return Profiles(matrix, np.where(step[:, None] == np.arange(n_steps), np.arange(len(step))[:, None], -1))


@dataclass(frozen=True)
class Sequences:
    """One sequence for each combination of nested tags; with a single tag, one for each clone."""

    names: Labels
    family: Ints  # sequences that share any tag are one family, which no split may part
    cell_sequence: Ints  # -1 without a tag
    cell_time: Ints
    levels: Ints  # tags × cells, outermost first: the cell's clone at that level, -1 without that tag

    @property
    def cell_family(self) -> Ints:
        return np.append(self.family, -1)[self.cell_sequence]

    def steps(self, times: Ints) -> Ints:
        """Where each cell's time stands among ``times``, or -1."""
        lookup = np.full(max(self.cell_time.max(), times.max(initial=0)) + 2, -1)
        lookup[times] = np.arange(len(times))
        return lookup[self.cell_time]

    def pooling(self, times: Ints, only: Ints | None = None, *, inherit: bool = True) -> tuple[sparse.csr_array, Ints]:
        """A matrix that averages cells into profiles, and each sequence's row in it at each of ``times`` (or -1).

        With ``inherit``, a subclone without cells at some time takes those of the nearest clone that contains it.
        """
        levels = self.levels if inherit else self.cell_sequence[None]
        step = self.steps(times)
        a_cell = np.zeros(len(self.names), dtype=np.int64)
        a_cell[self.cell_sequence[self.cell_sequence >= 0]] = np.flatnonzero(self.cell_sequence >= 0)
        row = np.full((len(self.names), len(times)), -1)
        blocks: list[sparse.csr_array] = []
        for clone in levels:
            cells = np.flatnonzero((clone >= 0) & (step >= 0))
            slots, slot, sizes = np.unique(
                clone[cells] * len(times) + step[cells], return_inverse=True, return_counts=True
            )
            lookup = np.full((clone.max() + 2, len(times)), -1)
            lookup.flat[slots] = sum(block.shape[0] for block in blocks) + np.arange(len(slots))
            row = np.where(lookup[clone[a_cell]] >= 0, lookup[clone[a_cell]], row)
            # 64-bit indices here would make scipy copy those of the whole expression matrix.
            where = (slot.astype(np.int32), cells.astype(np.int32))
            blocks.append(sparse.csr_array(((1 / sizes[slot]).astype(np.float32), where), (len(slots), len(clone))))
        if only is not None:
            row[~np.isin(np.arange(len(row)), only)] = -1
        used, row[row >= 0] = np.unique(row[row >= 0], return_inverse=True)
        return sparse.vstack(blocks, format="csr")[used], row

    def profiles(self, matrix: Matrix, times: Ints, only: Ints | None = None, *, inherit: bool = True) -> Profiles:
        """The mean of each sequence's cells at each of ``times``; with ``only``, the others count as never seen."""
        pool, row = self.pooling(times, only, inherit=inherit)
        if (row >= 0).sum() > MAX_PROFILES:
            raise ValueError(
                f"There are {(row >= 0).sum():,} pairs of a clone and a time; at most {MAX_PROFILES:,} are "
                "supported. Keep a sample of the clones, or use fewer `times`."
            )
        return Profiles(pool @ matrix, row)

    def commonest(self, label: Ints, voters: Bools, n_labels: int) -> Ints:
        """Each sequence's commonest label among its ``voters``; -1 if there is none, or a tie."""
        voters = voters & (label >= 0) & (self.cell_sequence >= 0)
        slots = self.cell_sequence[voters] * n_labels + label[voters]
        votes = np.bincount(slots, minlength=len(self.names) * n_labels).reshape(-1, n_labels)
        most = votes.max(axis=1, keepdims=True)
        return np.where((most[:, 0] > 0) & ((votes == most).sum(axis=1) == 1), votes.argmax(axis=1), -1)


def build_sequences(tags: list[tuple[Ints, Labels]], cell_time: Ints) -> Sequences:
    """Sequences from each cell's tags (codes and their labels), outermost first."""
    codes = np.stack([code for code, _ in tags])
    tagged = (codes >= 0).any(axis=0)
    path, levels = np.zeros(len(cell_time), dtype=np.int64), []
    for code, labels in tags:
        _, first, path[tagged] = np.unique(
            (path * (len(labels) + 1) + code + 1)[tagged], return_index=True, return_inverse=True
        )
        levels.append(np.where(code >= 0, path, -1))
    paths = codes[:, tagged][:, first]
    parts = [np.append(labels, "-")[code] for code, (_, labels) in zip(paths, tags, strict=True)]
    names = np.array(["|".join(part) for part in zip(*parts, strict=True)], dtype=object)

    # Real tags are not perfectly nested, so families are the components of the graph of sequences and their tags.
    level, sequence = np.nonzero(paths >= 0)
    starts = len(names) + np.cumsum([0, *(len(labels) for _, labels in tags)])
    links = (np.ones(len(level)), (sequence, starts[level] + paths[level, sequence]))
    family = connected_components(sparse.csr_array(links, (starts[-1], starts[-1])), directed=False)[1][: len(names)]
    return Sequences(names, family, np.where(tagged, path, -1), cell_time, np.stack(levels))


def assign_folds(family: Ints, label: Ints, n_folds: int, rng: np.random.Generator) -> Ints:
    """A fold for each sequence, with families kept whole and labels spread evenly."""
    family = np.unique(family, return_inverse=True)[1]
    counts = np.zeros((family.max() + 1, label.max() + 1))
    np.add.at(counts, (family, label), 1)
    order = rng.permutation(len(counts))
    order = order[np.argsort(-counts.sum(axis=1)[order], kind="stable")]
    shares = counts / np.maximum(counts.sum(axis=0), 1)
    load, size, fold = np.zeros((n_folds, counts.shape[1])), np.zeros(n_folds), np.zeros(len(counts), dtype=np.int64)
    for one in order:
        fold[one] = emptiest = (load @ shares[one] + 1e-15 * size).argmin()
        load[emptiest] += shares[one]
        size[emptiest] += 1
    return fold[family]
