"""Finding the cells of a barcode table among the cells of the data."""

from __future__ import annotations

import re
from collections.abc import Hashable, Iterable, Iterator, Sequence
from typing import Any

import numpy as np

from .._checks import listing
from .._types import Ints

_SEPARATORS = re.compile(r"[\s_:.#|/-]+")
_DNA = re.compile(r"[ACGTN]{6,}")
_LETTER = re.compile(r"[^\W\d_]")

Name = tuple[str, str]  # the batch ("" if there are none) and the cell's name in it
_Words = tuple[str, tuple[str, ...], str]  # the batch, the words of the name, and the name
_Owners = dict[Any, tuple[int, ...]]


def match_cells(wanted: Sequence[Name], known: Sequence[Name]) -> Ints:
    """Where each wanted cell stands among the known, or -1.

    Equal names match. Of the rest, two match if they differ only by a prefix or suffix that one of them lacks. A
    bare number is a position and not a name, so ``cell_7`` does not match ``7``.
    """
    places: _Owners = {}
    for place, name in enumerate(known):
        _add(places, name, place)
    found = {i: places[name] for i, name in enumerate(wanted) if name in places}
    taken = {place for options in found.values() for place in options}
    if len(found) < len(wanted) and len(taken) < len(known):
        rest = {i: _words(name) for i, name in enumerate(wanted) if i not in found}
        free = {place: _words(name) for place, name in enumerate(known) if place not in taken}
        for i, place in _inside(rest, free):
            _add(found, i, place)
        for place, i in _inside(free, rest):
            _add(found, i, place)
    if not found:
        raise ValueError(
            f"No cell of the barcode table is in the data. The table has names such as {_examples(wanted)}; the data "
            f"has {_examples(known)}. Rename the cells of one, or name the table's column of cells with `cell_key=`."
        )
    owner: dict[int, int] = {}
    for i, options in found.items():
        if len(options) > 1:
            raise _unclear(wanted[i], [known[place] for place in options], "of the barcode table", "the data")
        if (first := owner.setdefault(options[0], i)) != i:
            raise _unclear(known[options[0]], [wanted[first], wanted[i]], "of the data", "the barcode table")
    index = np.full(len(wanted), -1)
    index[list(owner.values())] = list(owner)
    return index


def count_known(names: Sequence[str], known: Iterable[str]) -> int:
    """How many of some names look like known cells: they are one, or have the same cell barcode."""
    known = set(known)
    if (equal := sum(name in known for name in names)) == len(names) or not any(map(_DNA.search, names)):
        return equal
    barcodes = set(_DNA.findall(" ".join(known)))
    return sum(name in known or not barcodes.isdisjoint(_DNA.findall(name)) for name in names)


def _add(owners: _Owners, key: Hashable, owner: int) -> None:
    """Two owners are enough to show that a name is unclear."""
    earlier = owners.get(key, ())
    if len(earlier) < 2 and owner not in earlier:
        owners[key] = (*earlier, owner)


def _words(name: Name) -> _Words:
    return name[0], tuple(_SEPARATORS.split(name[1])), name[1]


def _inside(short: dict[int, _Words], long: dict[int, _Words]) -> Iterator[tuple[int, int]]:
    """Pairs in which the first name is a run of the second's words."""
    whole: _Owners = {}
    without_number: _Owners = {}
    longest = max(len(words) for _, words, _ in long.values())
    for i, (batch, words, name) in short.items():
        if _LETTER.search(name):
            if len(words) <= longest:
                _add(whole, (batch, words), i)
            if len(words) > 1 and words[-1].isdigit() and name[-len(words[-1]) - 1] == "-":
                _add(without_number, (batch, words[:-1]), i)
    lengths = {len(words) for _, words in (*whole, *without_number)}
    for j, (batch, words, _) in long.items():
        for length in lengths:
            for end in range(length, len(words) + 1):
                key = (batch, words[end - length : end])
                matches = whole.get(key, ())
                # "ACGT-1" is "day3_ACGT". It is "ACGT-2" only within a batch, which pooling has renumbered.
                if end == len(words) or (batch and _DNA.fullmatch(words[end - 1])):
                    matches += without_number.get(key, ())
                for i in matches:
                    yield i, j


def _examples(names: Sequence[Name]) -> str:
    return ", ".join(f"{name!r} (in {batch!r})" if batch else repr(name) for batch, name in names[:3])


def _unclear(name: Name, options: list[Name], whose: str, where: str) -> ValueError:
    return ValueError(
        f"The cell {name[1]!r} {whose} matches several cells of {where}: {listing(n for _, n in options)}. "
        "Use the same unique names in both, or pass `batch_key=`, a column of both that names the sequencing run."
    )
