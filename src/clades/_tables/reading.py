"""The one reader for every table that users save."""

from __future__ import annotations

import csv
import gzip
import os
import re
import unicodedata
from collections import Counter
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from fnmatch import fnmatch
from itertools import islice
from pathlib import Path
from typing import IO, Any, NamedTuple, TypeAlias

import numpy as np
import pandas as pd

from .._checks import as_list, listing, say, unknown
from .._clones.labels import as_text, is_no_value, unit_named, words
from .._types import Floats, Labels
from .decimals import with_decimal_points

Source: TypeAlias = str | os.PathLike[str] | pd.DataFrame

_HEAD_LINES = 200
_CHUNK_ROWS = 25_000  # few enough that their text stays in the processor's cache
_CHUNK_VALUES = 10_000_000
_LOWER_DNA = re.compile(r"[acgtn]{6,}")
_WHOLE_FLOAT = re.compile(r"-?\d+\.0")
NUMBER = re.compile(r"[-+−]?[\d\s.,']+(?:[eE][+-]?\d+)?")
TOTAL = re.compile(r"(?:grand |sub-?)?totals?:?|sum:?", re.IGNORECASE)
# Columns whose values are cultures or sequencing runs, within which a barcode or a cell's name may recur.
CULTURES = (
    *("sample", "sample_id", "sample_name", "orig.ident", "replicate", "rep", "library", "library_id", "experiment"),
    *("mouse", "mouse_id", "animal", "donor", "patient", "subject", "culture", "dish", "batch", "run", "SourceBAMFile"),
)


class _Layout(NamedTuple):
    separator: str
    skip: int  # lines above the first row of values
    names: list[str]
    n_fields: int  # of the longest row near the top


def read_table(source: Source, *, header: bool = True) -> pd.DataFrame:
    """A file or a DataFrame as a table without stray spaces, empty rows or a title.

    Every value of a file stays text, and an empty one is ``""``; ``numbers`` converts a column. Row labels become
    the first column, named ``""`` if they have no name. Without ``header``, the columns are ``"0"``, ``"1"``, ...
    """
    table = pd.concat(list(read_chunks(source, header=header)), ignore_index=True)
    for label in map(str, table.iloc[[0, -1], 0]):
        if TOTAL.fullmatch(label):
            raise ValueError(f"A row of {describe(source)} is a total ({label!r}). Delete that row.")
    return table


def column_names(source: Source) -> list[str]:
    """The names of a table's columns, without reading its values."""
    if isinstance(source, pd.DataFrame):
        return list(_flat(source.head(0) if source.index.dtype != object else source.head(1)).columns)
    return _layout(source, header=True).names


def read_chunks(source: Source, columns: Sequence[str] | None = None, *, header: bool = True) -> Iterator[pd.DataFrame]:
    """What ``read_table`` gives, a piece at a time and only ``columns``, for tables too long to hold as text."""
    is_empty = True
    pieces = (
        _frame_chunks(source, columns) if isinstance(source, pd.DataFrame) else _file_chunks(source, columns, header)
    )
    for piece in pieces:
        if len(piece):
            is_empty = False
            yield piece
    if is_empty:
        raise ValueError(f"There are no rows of values in {describe(source)}.")


def describe(source: Source) -> str:
    """What to call a table in a message."""
    return "the table" if isinstance(source, pd.DataFrame) else repr(Path(source).name)


def one_file(folder: str | os.PathLike[str], pattern: str) -> Path:
    """The one file in a folder whose name fits ``pattern``, in any case."""
    found = sorted(p for p in Path(folder).expanduser().glob("[!.]*") if fnmatch(p.name.lower(), pattern.lower()))
    if len(found) != 1:
        has = listing(path.name for path in found) or "none"
        raise ValueError(f"The folder {str(folder)!r} must hold one file named {pattern!r}, but has {has}.")
    return found[0]


def find_column(
    names: Iterable[str], *usual: Iterable[str], given: str | None = None, argument: str | None = None
) -> str | None:
    """The column ``given``, or else the one with a usual name; case, spaces and punctuation do not count.

    Each list of ``usual`` names counts only if those before it found nothing, and two columns from one list are
    refused. Where none is found the result is None, or, with ``argument``, an error that says to pass that argument.
    """
    names, lists = list(names), [list(one) for one in usual] if given is None else [[given]]
    if given in names:
        return given
    rename = "" if argument is None else f", or pass the name as `{argument}=`"
    for one in lists:
        if len(found := named_like(names, one)) > 1:
            raise ValueError(f"The columns {listing(found)} could each be the {one[0]!r}. Keep only one{rename}.")
        if found:
            return found[0]
    if given is not None:
        raise ValueError(unknown("column", given, names))
    if argument is not None:
        raise ValueError(
            f"The table has no column named {lists[0][0]!r} or the like. Its header row reads {listing(names)}. "
            f"Rename the column{rename}."
        )
    return None


def named_like(names: Iterable[str], usual: Iterable[str]) -> list[str]:
    """Every name that is spelled like one of ``usual``."""
    spellings = set(map(spelling, usual))
    return [name for name in names if spelling(name) in spellings]


def time_names(names: Collection[str]) -> list[str]:
    """The usual names of a column of times, and those among ``names`` that spell a unit, such as ``Age (weeks)``."""
    units = [name for name in names if unit_named(name) and not re.search(r"\d", name)]
    usual = ["time", "timepoint", "time_info", *(name for name in units if len(words(name)) == 1)]
    return usual if named_like(names, usual) else usual + units


def holds_numbers(table: pd.DataFrame, column: str) -> bool:
    """Whether a column has numbers and no words. Remarks have."""
    values = {str(value) for value in table[column].to_numpy()[:1000].tolist()} - {"", "nan", "None", "<NA>"}
    return bool(values) and all(map(NUMBER.fullmatch, values))


def refuse_merged(column: pd.Series, others: pd.DataFrame | None = None) -> None:
    """Refuse a column that looks saved from merged spreadsheet cells: a label stands once, with blanks below it.

    Blanks do mean "none" if filling them in would repeat a row of this column and the ``others``.
    """
    code, labels = pd.factorize(column.mask(column == ""))
    blank, filled = code < 0, pd.Series(code).mask(code < 0).ffill().to_numpy()
    if not blank.any() or blank[0] or (code[1:] == code[:-1])[~blank[1:]].any():
        return
    if others is None or not others.assign(**{str(column.name): filled}).duplicated().any():
        above = labels[int(filled[blank][0])]
        raise ValueError(
            f"The column {column.name!r} is blank below {as_text(above)!r}. That may mean the same again, as under "
            "merged cells of a spreadsheet, or none. Fill in every row, with 'NA' for none."
        )


def say_read(source: Source, meanings: Mapping[str, Any]) -> None:
    """Show what a table was taken to hold."""
    parts = "; ".join(f"{what} {listing(as_list(found))}" for what, found in meanings.items())
    say(f"Read {describe(source)}: {parts}.")


def numbers(table: pd.DataFrame, column: str, *, empty: float | None = None) -> Floats:
    """A column as finite numbers, or an error that names the bad value. An empty value is ``empty``, if given.

    Where that is NaN, so is ``NA``.
    """
    values = table[column]
    if pd.api.types.is_numeric_dtype(values):
        result = values.to_numpy(dtype=float, na_value=np.nan)
        blank = np.isnan(result)
    else:
        codes, distinct = pd.factorize(values.astype(str))
        texts = pd.Series(distinct, dtype=object).str.normalize("NFKC").str.replace("−", "-")
        plain = with_decimal_points(texts, column, table.attrs.get("separator"))
        result = pd.to_numeric(plain, errors="coerce").to_numpy(dtype=float)[codes]
        blank = (texts.map(is_no_value) if empty is not None and np.isnan(empty) else texts == "").to_numpy()[codes]
    if empty is not None:
        result = np.where(blank, empty, result)
    if len(bad := np.flatnonzero(~np.isfinite(result) & (~blank | (empty is None)))):
        found = "no value" if blank[bad[0]] else repr(str(values.iloc[bad[0]]))
        raise ValueError(
            f"The column {column!r} must hold a number in every row, but has {found} in the row that starts "
            f"{listing(table.iloc[bad[0], :3])}. Correct or delete that row."
        )
    return result


def clone_label(value: Any) -> str:
    """A clone's or barcode's name, whether its column was saved as floats (``7.0``) or its DNA in lower case."""
    text = "" if pd.isna(value) else as_text(value)
    return text.upper() if _LOWER_DNA.fullmatch(text) else text[:-2] if _WHOLE_FLOAT.fullmatch(text) else text


def spelling(name: Any) -> str:
    """A name without its case, spaces and punctuation."""
    return re.sub(r"[\W_]+", "", str(name)).lower()


def _clean(text: str) -> str:
    return unicodedata.normalize("NFC", text.strip())


def _texts(values: pd.Series) -> Labels:
    if values.dtype == object and pd.api.types.infer_dtype(values, skipna=False) == "string":
        joined = "".join(values.tolist())
        if joined.isascii() and not any(space in joined for space in " \t\r\n"):  # as in long tables of reads
            return values.to_numpy()
    codes, distinct = pd.factorize(values)
    return np.array([*(_clean(as_text(value)) for value in distinct.tolist()), ""], dtype=object)[codes]


def _tidy(table: pd.DataFrame) -> pd.DataFrame:
    """Text without stray spaces, and no empty rows."""
    columns, filled = {}, np.zeros(len(table), dtype=bool)
    for name, values in table.items():
        if pd.api.types.is_numeric_dtype(values):
            columns[name] = values
            filled |= values.notna().to_numpy()
            continue
        texts = _texts(values)
        columns[name] = pd.Series(texts, index=table.index, dtype=object)
        filled[~filled] = texts[~filled] != ""
    tidy = pd.DataFrame(columns, copy=False)
    return tidy if filled.all() else tidy[filled]


def _flat(frame: pd.DataFrame) -> pd.DataFrame:
    """A DataFrame with text for column names and its row labels as a column."""
    names = ["_".join(map(as_text, name)) if isinstance(name, tuple) else as_text(name) for name in frame.columns]
    frame = frame.set_axis(["" if name == "Unnamed: 0" else _clean(name) for name in names], axis=1)
    levels = ["" if name is None else str(name) for name in frame.index.names]
    is_row_number = levels == [""] and pd.api.types.is_integer_dtype(frame.index)
    if not is_row_number and not set(levels) & set(frame.columns):
        frame = frame.reset_index(names=levels)
    _refuse_repeats(list(frame.columns), "the table")
    return frame


def _refuse_repeats(names: list[str], where: str) -> None:
    if repeated := [name for name, n in Counter(names).items() if n > 1]:
        raise ValueError(
            f"Several columns of {where} are named {listing(repeated)}. Keep one header row of distinct names."
        )


def _frame_chunks(frame: pd.DataFrame, columns: Sequence[str] | None) -> Iterator[pd.DataFrame]:
    for start in range(0, len(frame), _CHUNK_ROWS):
        piece = _flat(frame.iloc[start : start + _CHUNK_ROWS])
        yield _tidy(piece if columns is None else piece[list(columns)])


def _file_chunks(path: str | os.PathLike[str], columns: Sequence[str] | None, header: bool) -> Iterator[pd.DataFrame]:
    separator, skip, names, n_fields = _layout(path, header)
    keep = list(range(len(names))) if columns is None else [names.index(name) for name in columns]
    # One field more than any row should have shows rows that are too long. Columns that nobody asked for are cut
    # to one byte, which saves making their text.
    kinds = {i: object if i in keep or i >= len(names) else "S1" for i in range(n_fields + 1)}
    options = {"sep": separator, "na_filter": False, "skipinitialspace": True, "index_col": False}
    rows = min(_CHUNK_ROWS, _CHUNK_VALUES // len(kinds) + 1)
    with open_text(path) as file:
        for _ in range(skip):
            next(file)
        for raw in pd.read_csv(file, names=list(kinds), dtype=kinds, chunksize=rows, **options):
            spare = raw.iloc[:, len(names) :]
            if spare.to_numpy().any() and len(spare := _tidy(spare)):
                values = listing(value for value in raw.loc[spare.index[0]] if value and isinstance(value, str))
                raise ValueError(
                    f"The row {values} of {describe(path)} has more values than the header row, {listing(names)}. "
                    f"Name every column in one header row, and quote values that contain {separator!r}."
                )
            piece = _tidy(raw[keep].set_axis([names[i] for i in keep], axis=1))
            piece.attrs["separator"] = separator
            yield piece


@contextmanager
def open_text(path: str | os.PathLike[str]) -> Iterator[IO[str]]:
    """A text file, gzipped if its name says so. Failures while it is read name the file."""
    if not isinstance(path, str | os.PathLike):
        raise TypeError(f"Expected the path of a table or a DataFrame, not {type(path).__name__}.")
    path = Path(path).expanduser()
    opener: Any = gzip.open if path.suffix.lower() == ".gz" else open
    try:
        with opener(path, "rt", encoding="utf-8-sig") as file:
            yield file
    except UnicodeDecodeError:
        raise ValueError(
            f"{path.name!r} is not UTF-8 text. Save it as 'CSV UTF-8'; if it is gzipped, end its name in '.gz'."
        ) from None
    except (pd.errors.ParserError, csv.Error, gzip.BadGzipFile, EOFError) as error:
        raise ValueError(f"Cannot read {path.name!r} as a table: {str(error).strip()}") from None


def _rows(lines: Iterable[str], separator: str) -> list[list[str]]:
    return [next(csv.reader([line], delimiter=separator, skipinitialspace=True), []) for line in lines]


def _extent(row: list[str]) -> int:
    """The number of fields up to the last that holds a value."""
    return max((i + 1 for i, value in enumerate(row) if value.strip()), default=0)


def _separator(lines: list[str]) -> str:
    """The separator that splits the most lines; spaces only where they split all of them alike."""
    lines = [re.sub(r'"[^"]*"', "x", line) for line in lines if line.strip()]
    split = {mark: sum(len(row) > 1 for row in _rows(lines, mark)) for mark in "\t;,"}
    best = max(split, key=lambda mark: split[mark])
    by_space = {_extent(row) for row in _rows(lines[1:] or lines, " ")}
    return " " if not split[best] and len(by_space) == 1 and by_space != {1} else best


def _layout(path: str | os.PathLike[str], header: bool) -> _Layout:
    with open_text(path) as file:
        lines = list(islice(file, _HEAD_LINES))
        separator = _separator(lines)
        rows = _rows(lines, separator)
    extents = [_extent(row) for row in rows]
    if not any(extents):
        raise ValueError(f"{describe(path)} is empty. Save the table again.")
    width = max(Counter(filter(None, extents)).items(), key=lambda item: item[::-1])[0]
    first_full = next(i for i, extent in enumerate(extents) if extent >= min(width, 3))
    # A title or export details stand above: single values, comments, or short rows that an empty row sets apart.
    start = max((i + 1 for i in range(first_full) if not extents[i]), default=0)
    start = next(
        i
        for i in range(start, len(rows))
        if extents[i] >= width or (extents[i] > 1 and not lines[i].startswith(("#", "sep=")))
    )
    if not header:
        return _Layout(separator, start, [str(i) for i in range(max(extents[start:]))], max(map(len, rows)))
    if (
        start
        and width == 2
        and len(rows[start - 1]) == 2
        and extents[start - 1]
        and not re.search(r"[^\W\d_]", lines[start])
    ):
        start -= 1  # above a row of numbers, "leiden," is a header whose last column has no name, and no title
    names = [_clean(name) for name in rows[start][: extents[start]]]
    if len(rows[start]) == width == len(names) + 1 and "" not in names:
        names.append("")  # the row labels, moved to the end
    if separator != "," and {len(row) for row in rows[start + 1 :] if row} == {len(rows[start]) + 1}:
        names.insert(0, "")  # R's write.table gives the column of row labels no field in the header
    _refuse_repeats(names, describe(path))
    return _Layout(separator, start + 1, names, max(map(len, rows)))
