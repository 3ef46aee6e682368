from __future__ import annotations

from typing import Any

from .. import _store
from .._checks import unknown
from .._store import layout
from .._types import Data


def params(adata: Data, step: str, *, key: str = layout.DEFAULT_KEY) -> dict[str, Any]:
    """The arguments with which a step, such as ``"fit_rates"``, was run."""
    slots = {slot.made_by.rpartition(".")[2]: slot for slot in reversed(layout.SLOTS.values())}
    if step not in slots:
        raise ValueError(unknown("step", step, sorted(slots)))
    return _store.params(adata, (slots[step], key))
