"""One clone for each cell from several rounds of tagging."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np
from scipy import sparse

from .._types import Bools, Ints


def outermost_clones(rounds: Sequence[Ints], founds: Bools, sample: Ints) -> Ints:
    """Each cell's clone among the clones of all rounds, numbered on from the outermost, or -1.

    A cell without a clone takes the one that more than half of the placed cells of its inner clone have. An inner
    clone with no placed cell is a clone of its own, if its round ``founds`` clones.
    """
    clone, offset = np.full(len(sample), -1), 0
    for tag, can_found in zip(rounds, founds, strict=True):
        tagged = np.flatnonzero(tag >= 0)
        if not len(tagged):
            continue
        inner = np.unique(tag[tagged] * (sample.max() + 2) + sample[tagged], return_inverse=True)[1]
        placed = clone[tagged] >= 0
        entries = (np.ones(placed.sum()), (inner[placed], clone[tagged][placed]))
        votes = sparse.csr_array(entries, (inner.max() + 1, offset + 1))
        total = votes.sum(axis=1)
        choice = np.where(2 * votes.max(axis=1).toarray().ravel() > total, np.ravel(votes.argmax(axis=1)), -1)[inner]
        if can_found:
            choice = np.where(total[inner] == 0, offset + tag[tagged], choice)
        clone[tagged] = np.where(placed, clone[tagged], choice)
        offset += tag.max() + 1
    return clone
