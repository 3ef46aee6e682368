"""Finding the cells of a barcode table among the cells of the data."""

from __future__ import annotations

import re
from collections import defaultdict
from collections.abc import Sequence

import numpy as np

from .._checks import listing
from .._types import Ints

_SEPARATORS = re.compile(r"[\s_:.#|/-]+")
_DNA = re.compile(r"[ACGTN]{6,}")
_LETTER = re.compile(r"[^\W\d_]")

Name = tuple[str, str]  # the batch ("" if there are none) and the cell's name in it


def match_cells(wanted: Sequence[Name], known: Sequence[Name]) -> Ints:
    """Where each wanted cell stands among the known, or -1.

    Equal names match. Of the rest, two match if they differ only by a prefix or suffix that one of them lacks. A
    bare number is a position and not a name, so ``cell_7`` does not match ``7``.
    """
    places = defaultdict(list)
    for place, name in enumerate(known):
        places[name].append(place)
    found = {i: places[name] for i, name in enumerate(wanted) if name in places}
    taken = {place for options in found.values() for place in options}
    rest = {i: name for i, name in enumerate(wanted) if i not in found}
    free = {place: name for place, name in enumerate(known) if place not in taken}
    if rest and free:
        for i, place in {*_inside(rest, free), *((i, place) for place, i in _inside(free, rest))}:
            found.setdefault(i, []).append(place)

    index = np.full(len(wanted), -1)
    owner: dict[int, int] = {}
    for i, options in sorted(found.items()):
        if len(options) > 1:
            raise _unclear(wanted[i], [known[place] for place in sorted(options)], "of the barcode table", "the data")
        if (place := options[0]) in owner:
            raise _unclear(known[place], [wanted[owner[place]], wanted[i]], "of the data", "the barcode table")
        index[i], owner[place] = place, i
    if not found:
        raise ValueError(
            f"No cell of the barcode table is in the data. The table has names such as {_examples(wanted)}; the data "
            f"has {_examples(known)}. Rename the cells of one, or name the table's column of cells with `cell_key=`."
        )
    return index


def _inside(short: dict[int, Name], long: dict[int, Name]) -> list[tuple[int, int]]:
    """Pairs in which the first name is a run of the second's words."""
    whole, without_number = defaultdict(list), defaultdict(list)
    for i, (batch, name) in short.items():
        words = tuple(_SEPARATORS.split(name))
        if _LETTER.search(name):
            whole[batch, words].append(i)
            if len(words) > 1 and re.search(r"-\d+$", name):
                without_number[batch, words[:-1]].append(i)
    lengths = {len(words) for _, words in (*whole, *without_number)}
    pairs = []
    for j, (batch, name) in long.items():
        words = tuple(_SEPARATORS.split(name))
        for length in lengths:
            for start in range(len(words) - length + 1):
                key = (batch, words[start : start + length])
                pairs += [(i, j) for i in whole.get(key, ())]
                # "ACGT-1" is "day3_ACGT". It is "ACGT-2" only within a batch, which pooling has renumbered.
                if start + length == len(words) or (batch and _DNA.fullmatch(words[start + length - 1])):
                    pairs += [(i, j) for i in without_number.get(key, ())]
    return pairs


def _examples(names: Sequence[Name]) -> str:
    return ", ".join(f"{name!r} (in {batch!r})" if batch else repr(name) for batch, name in names[:3])


def _unclear(name: Name, options: list[Name], whose: str, where: str) -> ValueError:
    return ValueError(
        f"The cell {name[1]!r} {whose} matches several cells of {where}: {listing(n for _, n in options)}. "
        "Use the same unique names in both, or pass `batch_key=`, a column of both that names the sequencing run."
    )
