"""Frozen dataclasses to and from the plain dicts that survive h5ad, zarr and h5mu.

A field holds a number, bool, str, None, array, CSR array, DataFrame, dataclass, ``dict[str, ...]`` whose keys are
ours (never users' labels), or ``list`` of any of these. Changing a stored dataclass changes the file format.
"""

from __future__ import annotations

import dataclasses
import hashlib
import types
from collections.abc import Mapping
from functools import cache
from typing import Any, Union, get_args, get_origin, get_type_hints

import numpy as np
import pandas as pd
from scipy import sparse


def encode(value: Any) -> Any:
    """``value`` as nested dicts of arrays and scalars."""
    if dataclasses.is_dataclass(value):
        return encode({field.name: getattr(value, field.name) for field in dataclasses.fields(value)})
    if isinstance(value, pd.DataFrame):
        return encode({"names": value.columns.to_numpy(), "columns": [c.to_numpy() for _, c in value.items()]})
    if sparse.issparse(value):
        return {name: np.asarray(getattr(value, name)) for name in ("data", "indices", "indptr", "shape")}
    if isinstance(value, Mapping):
        return {name: encode(item) for name, item in value.items() if item is not None}
    if isinstance(value, list | tuple):
        return {str(i): encode(item) for i, item in enumerate(value)}
    if isinstance(value, np.ndarray):
        return value.astype(str).astype(object) if value.dtype.kind in "OUT" else value
    return value.item() if isinstance(value, np.generic) else value


def decode(stored: Any, kind: Any) -> Any:
    """The value of type ``kind`` that ``encode`` turned into ``stored``."""
    if stored is None:
        return None
    origin, args = get_origin(kind), get_args(kind)
    if origin in (Union, types.UnionType):
        return decode(stored, args[0])
    if isinstance(kind, type) and dataclasses.is_dataclass(kind):
        return kind(**{name: decode(stored.get(name), hint) for name, hint in _fields(kind).items()})
    if kind is pd.DataFrame:
        return pd.DataFrame(
            dict(zip(_array(stored["names"]), decode(stored["columns"], list[np.ndarray]), strict=True))
        )
    if kind is sparse.csr_array:
        return sparse.csr_array((stored["data"], stored["indices"], stored["indptr"]), tuple(stored["shape"]))
    if origin is dict:
        return {name: decode(item, args[1]) for name, item in stored.items()}
    if origin is list:
        return [decode(stored[str(i)], args[0]) for i in range(len(stored))]
    return kind(stored) if kind in (bool, int, float, str) else _array(stored)


def digest(stored: Any) -> str:
    """A name for encoded content: equal content has an equal name."""
    hasher = hashlib.blake2b(digest_size=8)
    if isinstance(stored, Mapping):
        hasher.update(repr([(name, digest(stored[name])) for name in sorted(stored)]).encode())
    elif isinstance(stored, np.ndarray) and stored.dtype != object:
        hasher.update(np.ascontiguousarray(stored).data)
    else:
        hasher.update(repr(stored.tolist() if isinstance(stored, np.ndarray) else stored).encode())
    return hasher.hexdigest()


@cache
def _fields(kind: Any) -> dict[str, Any]:
    hints = get_type_hints(kind)
    return {field.name: hints[field.name] for field in dataclasses.fields(kind)}


def _array(stored: Any) -> np.ndarray:
    array = np.asarray(stored)
    return array.astype(object) if array.dtype.kind in "UT" else array
