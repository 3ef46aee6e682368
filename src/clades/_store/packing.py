"""An encoded result as one text and one array of bytes.

zarr gives every array and scalar its own folder, which takes as long to write as a megabyte of data.
"""

from __future__ import annotations

import json
from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np

ALIGNMENT = 16  # bytes


def pack(encoded: Mapping[str, Any]) -> dict[str, Any]:
    """``contents`` is the nested dict as JSON, with ``[dtype, shape, first byte, end]`` in the place of each array."""
    pieces, end = [np.empty(0, dtype=np.uint8)], 0

    def place(array: Any) -> list[Any]:
        nonlocal end
        if not isinstance(array, np.ndarray):
            raise TypeError(f"A result cannot hold a {type(array).__name__}.")
        is_text = array.dtype == object
        flat = np.frombuffer(json.dumps(array.ravel().tolist()).encode(), np.uint8) if is_text else array.ravel()
        pieces.extend([flat.view(np.uint8), np.zeros(-flat.nbytes % ALIGNMENT, dtype=np.uint8)])
        first, end = end, end + flat.nbytes + len(pieces[-1])
        return ["text" if is_text else array.dtype.str, array.shape, first, first + flat.nbytes]

    return {"contents": json.dumps(encoded, default=place), "bytes": np.concatenate(pieces)}


class Packed(Mapping[str, Any]):
    """What ``pack`` was given. Each item is unpacked when it is asked for, and numbers are not copied."""

    def __init__(self, stored: Mapping[str, Any]) -> None:
        self._contents, self._bytes = json.loads(stored["contents"]), stored["bytes"]

    def __getitem__(self, name: str) -> Any:
        return self._unpacked(self._contents[name])

    def __iter__(self) -> Iterator[str]:
        return iter(self._contents)

    def __len__(self) -> int:
        return len(self._contents)

    def _unpacked(self, item: Any) -> Any:
        if isinstance(item, dict):
            return {name: self._unpacked(inner) for name, inner in item.items()}
        if not isinstance(item, list):
            return item
        dtype, shape, first, end = item
        raw = np.asarray(self._bytes[first:end])
        return (np.array(json.loads(raw.tobytes()), dtype=object) if dtype == "text" else raw.view(dtype)).reshape(
            shape
        )
