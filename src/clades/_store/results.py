"""Saving results with what they rest on, and refusing those that no longer fit it."""

from __future__ import annotations

import json
import re
import warnings
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from functools import cache, partial
from typing import Any, TypeVar

import numpy as np

from .. import __version__
from .._checks import listing
from .._types import Data
from . import codec, layout, packing
from .columns import MissingColumnError, fingerprint, is_within, modalities
from .layout import DEFAULT_KEY, Slot
from .reading import remembered

Record = TypeVar("Record")
Ref = Slot | tuple[Slot, str]  # a slot alone means its default key
Shelf = Mapping[str, Any]


class NoResultError(ValueError):
    """A step has not been run, or its result is out of date."""


def save(
    data: Data,
    ref: Ref,
    record: Any,
    *,
    params: Mapping[str, Any],
    parents: Iterable[Ref] = (),
    columns: Sequence[str] = (),
    obs: Mapping[str, Any] | None = None,
    obsm: Mapping[str, Any] | None = None,
) -> None:
    """Store a dataclass and its per-cell fields. Call it last, so that an error or interrupt changes nothing.

    The result goes out of date when one of its ``parents`` changes (or appears), or when labels in ``columns`` do.
    With ``layout.SETUP`` among the parents, the clone, time and state columns are watched too.
    """
    slot, key = _split(ref)
    shelf, obs, obsm = _shelf(data), obs or {}, obsm or {}
    refs = [_split(parent) for parent in parents]
    if (layout.SETUP, DEFAULT_KEY) in refs:
        setup = _entry(shelf, layout.SETUP.name, DEFAULT_KEY)["record"]
        columns = [*(setup[name] for name in sorted(setup) if name.endswith("_key")), *columns]
    entry = {"record": codec.encode(record), "cells": fingerprint(data, columns)}
    links = {
        "parents": [[s.name, k, _entry(shelf, s.name, k).get("id")] for s, k in refs],
        "columns": list(columns),
        "obs": list(obs),
        "obsm": list(obsm),
    }
    identity = codec.digest(
        [codec.digest(entry["record"]), links["parents"], codec.digest(entry["cells"]) * bool(columns)]
    )
    entry |= {"id": identity, "links": json.dumps(links), "params": json.dumps(params, default=_plain)}
    entry["version"] = __version__
    _commit(data, {**shelf, slot.name: {**shelf.get(slot.name, {}), key: packing.pack(entry)}}, obs, obsm)


def discard(data: Data, ref: Ref) -> None:
    """Remove a result and its per-cell fields."""
    if _entry(shelf := _shelf(data), (pair := _split(ref))[0].name, pair[1]):
        _commit(data, _without(shelf, pair[0].name, pair[1]), {}, {})


@contextmanager
def all_or_nothing(data: Data) -> Iterator[None]:
    """Undo the results and per-cell fields stored inside this block, if it fails or is interrupted."""
    _check_writable(data)
    shelf, obs, obsm = _shelf(data), data.obs.copy(deep=False), dict(data.obsm)
    try:
        yield
    except BaseException:
        if _shelf(data) is not shelf and _shelf(data):
            data.obs, data.obsm = obs, obsm
            data.uns[layout.UNS] = shelf
            if not shelf:
                del data.uns[layout.UNS]
        raise


def load(data: Data, ref: Ref, kind: type[Record]) -> Record:
    """A stored result, or an error that says which call to run. Treat its arrays as read-only."""
    return codec.decode(_current(data, ref)["record"], kind)


def params(data: Data, ref: Ref) -> dict[str, Any]:
    """The arguments that a result was made with."""
    return json.loads(_current(data, ref)["params"])


def exists(data: Data, ref: Ref) -> bool:
    """Whether a result is stored and up to date."""
    slot, key = _split(ref)
    return bool(_entry(_shelf(data), slot.name, key)) and _outdated(data, slot.name, key) is None


def keys(data: Data, slot: Slot) -> list[str]:
    """The keys under which a slot holds up-to-date results."""
    return [key for key in sorted(_shelf(data).get(slot.name, {})) if exists(data, (slot, key))]


def outdated(data: Data) -> list[str]:
    """The calls whose stored results no longer fit the data or the steps before them."""
    stale = (name for name, key, _ in _entries(_shelf(data)) if _outdated(data, name, key))
    return list(dict.fromkeys(layout.SLOTS[name].made_by for name in stale))


def is_subset(data: Data, ref: Ref) -> bool:
    """Whether cells have been dropped since a result was made."""
    slot, key = _split(ref)
    return data.n_obs < _entry(_shelf(data), slot.name, key)["cells"]["cells"].sum()


def _split(ref: Ref) -> tuple[Slot, str]:
    slot, key = (ref, DEFAULT_KEY) if isinstance(ref, Slot) else ref
    if not isinstance(key, str) or not re.fullmatch(r"\w[\w .+-]*", key):
        raise ValueError(f"{key!r} cannot name a stored result. Use letters, digits, spaces and `_ . + -`.")
    return slot, key


def _shelf(data: Data) -> Shelf:
    modalities(data)
    shelf = data.uns.get(layout.UNS, {})
    version = shelf.get("format_version") if isinstance(shelf, Mapping) else None
    if version is None and (not isinstance(shelf, Mapping) or shelf):
        raise ValueError(f"`uns[{layout.UNS!r}]` holds something that clades did not write. Rename or delete it.")
    if version is not None and version > layout.FORMAT_VERSION:
        raise ValueError(f"These results are in format {version}, from a newer clades. Upgrade clades to read them.")
    return shelf


def _entry(shelf: Shelf, name: str, key: str) -> Mapping[str, Any]:
    entry = shelf.get(name, {}).get(key, {})
    return packing.Packed(entry) if "contents" in entry else entry  # format 1 is not packed


def _entries(shelf: Shelf) -> Iterator[tuple[str, str, dict[str, Any]]]:
    for name in layout.SLOTS:
        for key in shelf.get(name, {}):
            yield name, key, json.loads(_entry(shelf, name, key)["links"])


def _without(shelf: Shelf, name: str, key: str) -> Shelf:
    return {**shelf, name: {k: entry for k, entry in shelf[name].items() if k != key}}


def _current(data: Data, ref: Ref) -> Mapping[str, Any]:
    slot, key = _split(ref)
    entry = _entry(_shelf(data), slot.name, key)
    if not entry:
        others = keys(data, slot)
        under = f" under the key {key!r}" if others or key != DEFAULT_KEY else ""
        choose = f", or pass `key=` one of {listing(others)}" if others else ""
        raise NoResultError(f"There is no result of `{slot.made_by}`{under}. Run `{slot.made_by}` first{choose}.")
    if reason := _outdated(data, slot.name, key):
        raise NoResultError(f"The result of `{slot.made_by}` is out of date: {reason}. Run `{slot.made_by}` again.")
    return entry


def _ancestry(shelf: Shelf, name: str, key: str) -> Iterator[tuple[Mapping[str, Any], dict[str, Any]]]:
    """A result and all that it rests on, each with its links."""
    if entry := _entry(shelf, name, key):
        links = json.loads(entry["links"])
        yield entry, links
        for parent, parent_key, _ in links["parents"]:
            yield from _ancestry(shelf, parent, parent_key)


def _changed_parent(shelf: Shelf, name: str, key: str) -> str | None:
    for _, links in _ancestry(shelf, name, key):
        for parent, parent_key, identity in links["parents"]:
            if _entry(shelf, parent, parent_key).get("id") != identity:
                return f"`{layout.SLOTS[parent].made_by}` has since given another result"
    return None


@remembered
def _outdated(data: Data, name: str, key: str) -> str | None:
    shelf = _shelf(data)
    if reason := _changed_parent(shelf, name, key):
        return reason
    fingerprints = cache(partial(fingerprint, data))
    for entry, links in _ancestry(shelf, name, key):
        columns = tuple(links["columns"])
        try:
            if columns and not is_within(fingerprints(columns), entry["cells"]):
                return f"cells were added, or labels changed, in the columns {listing(columns)}"
        except MissingColumnError:
            return f"one of the columns {listing(columns)} is gone"
    return None


def _check_writable(data: Data) -> None:
    if any(holder.is_view and holder.isbacked for holder in (*modalities(data).values(), data)):
        raise ValueError(
            "These cells are a selection from a backed file, which cannot hold results. "
            "Load them first, as in `adata = adata[chosen].to_memory()`."
        )


def _commit(data: Data, shelf: Shelf, obs: Mapping[str, Any], obsm: Mapping[str, Any]) -> None:
    _check_writable(data)
    # scanpy would plot an outdated per-cell field without asking us, so such results go at once.
    # The others stay, and count again if their parents come back.
    for name, key, links in list(_entries(shelf)):
        if (links["obs"] or links["obsm"]) and _changed_parent(shelf, name, key):
            shelf = _without(shelf, name, key)
    before = _shelf(data)
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", message=".*initializing view as actual")
        # A new dict at the top level makes a view independent; a nested write would reach its parent.
        data.uns[layout.UNS] = {**shelf, "format_version": layout.FORMAT_VERSION}
    for attribute, fields in (("obs", obs), ("obsm", obsm)):
        table = getattr(data, attribute)
        old, new = ({f for _, _, links in _entries(s) for f in links[attribute]} for s in (before, shelf))
        for field in old - new:
            if field in table:
                del table[field]
        for field, values in fields.items():
            table[field] = values


def _plain(value: Any) -> Any:
    """Arguments that JSON does not know, as lists, numbers or text."""
    if isinstance(value, np.random.Generator | np.random.SeedSequence):
        return type(value).__name__
    return value.tolist() if hasattr(value, "tolist") else str(value)
