"""One way to reach the columns and genes of an AnnData or a MuData."""

from __future__ import annotations

import weakref
import zlib
from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd

from .._checks import listing, unknown
from .._clones.labels import as_text, is_no_value
from .._types import Data

# Every read of a result hashes the clone labels again. Categories cannot change, so theirs are kept while they live.
_known_hashes: dict[int, np.ndarray] = {}


def modalities(data: Data) -> dict[str, Any]:
    """The AnnData objects of a MuData; none for an AnnData."""
    if not hasattr(data, "obs") or not hasattr(data, "uns"):
        raise TypeError(f"Expected an AnnData or a MuData as the first argument, not {type(data).__name__}.")
    if not isinstance(data.obs, pd.DataFrame):
        raise ValueError(
            "The labels of the cells are still on disk. Load them, which leaves the expression there: "
            "`adata.obs, adata.var = adata.obs.to_memory(), adata.var.to_memory()`."
        )
    return dict(getattr(data, "mod", {}))


def column(data: Data, key: str) -> pd.Series:
    """A column of ``obs``, with a value for every cell. In a MuData, ``"rna:day"`` or just ``"day"``."""
    inner = {f"{name}:{col}": (mod, col) for name, mod in modalities(data).items() for col in mod.obs}
    if key not in inner and key in data.obs:
        return data.obs[key]
    matches = [name for name, (_, col) in inner.items() if key in (name, col)]
    if len(matches) > 1:
        raise ValueError(f"Several modalities have a column {key!r}. Name one of {listing(matches)}.")
    if not matches:
        raise MissingColumnError(unknown("`obs` column", key, dict.fromkeys([*data.obs, *inner])))
    mod, col = inner[matches[0]]
    return mod.obs[col] if mod.obs_names.equals(data.obs_names) else mod.obs[col].reindex(data.obs_names)


def has_column(data: Data, key: str) -> bool:
    """Whether ``column`` would find ``key``."""
    inner = modalities(data).items()
    return key in data.obs or any(key in (col, f"{name}:{col}") for name, mod in inner for col in mod.obs)


class MissingColumnError(KeyError, ValueError):
    """A column is not in ``obs``. Unlike a plain KeyError, it prints its message without quotes."""

    def __str__(self) -> str:
        return str(self.args[0])


def fingerprint(data: Data, keys: Sequence[str]) -> dict[str, np.ndarray]:
    """How many cells have each combination of labels, hashed: blind to the order of cells and to dtypes."""
    mixed = np.zeros(data.n_obs, dtype=np.uint64)
    for key in keys:
        codes, hashes = _hashed(column(data, key))
        mixed = (mixed ^ hashes[codes]) * np.uint64(0x9E3779B97F4A7C15)
        mixed ^= mixed >> np.uint64(29)
    combinations, cells = np.unique(mixed.astype(np.uint32), return_counts=True)
    return {"combinations": combinations, "cells": cells.astype(np.uint32)}


def _hashed(values: pd.Series) -> tuple[np.ndarray, np.ndarray]:
    """Codes, and a hash for each; code -1 and other missing values get 0."""
    if not isinstance(values.dtype, pd.CategoricalDtype):
        codes, labels = pd.factorize(values)
        return codes, _label_hashes(labels)
    labels = values.cat.categories
    if id(labels) not in _known_hashes:
        _known_hashes[id(labels)] = _label_hashes(labels)
        weakref.finalize(labels, _known_hashes.pop, id(labels), None)
    return values.cat.codes.to_numpy(), _known_hashes[id(labels)]


def _label_hashes(labels: pd.Index) -> np.ndarray:
    texts = map(as_text, labels.tolist())
    return np.array(
        [*(0 if is_no_value(text) else zlib.crc32(text.encode()) + 1 for text in texts), 0], dtype=np.uint64
    )


def is_within(now: dict[str, np.ndarray], then: dict[str, np.ndarray]) -> bool:
    """Whether the cells of one fingerprint can all be cells of the other."""
    at = np.searchsorted(then["combinations"], now["combinations"]).clip(max=len(then["cells"]) - 1)
    return bool(((then["combinations"][at] == now["combinations"]) & (then["cells"][at] >= now["cells"])).all())
