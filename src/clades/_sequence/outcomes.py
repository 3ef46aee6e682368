"""What became of each clone, as a class that can be predicted. A label of -1 leaves a clone out."""

from __future__ import annotations

import numpy as np

from .._types import Bools, Ints, Labels

OTHER = "other"
CLASSES = {"survival": ("survived", "lost"), "expansion": ("expanded", "not expanded")}


def growth_labels(outcome: str, early: Ints, late: Ints, sample: Ints) -> Ints:
    """Each clone's place in ``CLASSES[outcome]``, from its numbers of early and of late cells.

    A clone has expanded if it grew more than the clones of its sample together, so sequencing depth cancels.
    """
    followed = early > 0
    all_early, all_late = (np.bincount(sample, cells * followed)[sample] for cells in (early, late))
    did = late > 0 if outcome == "survival" else late * all_early > early * all_late
    # A sample that was not sequenced again has not lost its clones.
    return np.where(followed & (np.bincount(sample, late)[sample] > 0), ~did, -1)


def count_families(label: Ints, family: Ints, n_labels: int) -> Ints:
    """The unrelated clones that have each label."""
    pairs = np.unique(np.stack([label, family])[:, label >= 0], axis=1)
    return np.bincount(pairs[0], minlength=n_labels)


def pool_rare(label: Ints, names: Labels, family: Ints, counted: Bools, enough: int) -> tuple[Ints, Labels, Bools]:
    """Labels and their names, with those of too few ``counted`` families as one last class; and which were rare.

    If even that class is too small to learn, its clones are left out.
    """
    rare = count_families(label[counted], family[counted], len(names)) < enough
    recode, kept = np.append(np.cumsum(~rare) - 1, -1), names[~rare]
    in_pool = np.append(rare, False)[label]
    if len(np.unique(family[in_pool & counted])) < enough:
        return np.where(in_pool, -1, recode[label]), kept, rare
    name = f"{OTHER} (pooled)" if OTHER in kept else OTHER
    return np.where(in_pool, len(kept), recode[label]), np.append(kept, name), rare
