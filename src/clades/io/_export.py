from __future__ import annotations

import inspect
import os
from collections.abc import Sequence
from contextlib import ExitStack
from pathlib import Path
from typing import Any

import pandas as pd

from .. import _store, get
from .._checks import as_list, listing, one_of, warn
from .._files import replacing
from .._store import layout
from .._types import Data

_FORMULA = r"[=@].|[+-].*[(|!]"


def write_csv(
    adata: Data,
    path: str | os.PathLike[str],
    *,
    tables: str | Sequence[str] | None = None,
    key: str = layout.DEFAULT_KEY,
    **options: Any,
) -> list[Path]:
    """Write result tables as CSV files, for R, Prism or a spreadsheet.

    A label that a spreadsheet would run as a formula, such as ``=A1``, is written with an apostrophe before it.

    Parameters
    ----------
    adata
        AnnData or MuData, after :func:`clades.pp.setup`.
    path
        A folder, which gets a file such as ``rates.csv`` for each table; or, for one table, a name ending in ``.csv``.
    tables
        Names of functions in ``clades.get``, such as ``"rates"``. By default every table that can be made from
        the stored results; a warning names the steps whose results are out of date.
    key
        The name under which the results were stored.
    options
        Passed on to the function of a single table, such as ``times=[1, 2, 3]``.

    Returns
    -------
    The files that were written.
    """
    path = Path(path).expanduser()
    is_file = path.name.lower().endswith((".csv", ".csv.gz"))
    names = _table_names() if tables is None else as_list(tables)
    if (is_file or options) and len(names) != 1:
        raise ValueError("A file name or options go with one table, such as `tables='rates'`. For more, give a folder.")
    _store.params(adata, layout.SETUP)
    made = {}
    for name in names:
        one_of("table", name, dir(get))
        function = getattr(get, name)
        chosen = {"key": key} if key != layout.DEFAULT_KEY and "key" in inspect.signature(function).parameters else {}
        try:
            made[name] = function(adata, **chosen, **options)
        except ValueError:
            if tables is not None:  # otherwise the step behind it has not been run
                raise
        if not isinstance(made.get(name, pd.DataFrame()), pd.DataFrame):
            raise ValueError(f"`cl.get.{name}` does not give a table. Leave it out of `tables`.")
    if tables is None and (calls := _store.outdated(adata)):
        left = [f"{name}.csv" for name in names if name not in made and (path / f"{name}.csv").exists()]
        earlier = f" The folder still holds {listing(left)} from before." if left else ""
        warn(f"Results that are out of date are not written. Run {listing(calls)} again to include them.{earlier}")
    files = [path if is_file else path / f"{name}.csv" for name in made]
    with ExitStack() as drafts:  # no file is replaced until all are written
        for file, table in zip(files, made.values(), strict=True):
            _as_text(table).to_csv(drafts.enter_context(replacing(file)), index=False)
    return files


def _table_names() -> list[str]:
    """The functions of ``get`` that give a table from the data alone."""
    signatures = {name: inspect.signature(getattr(get, name)) for name in dir(get)}
    return [
        name
        for name, signature in signatures.items()
        if signature.return_annotation == "pd.DataFrame"
        and sum(parameter.default is parameter.empty for parameter in signature.parameters.values()) == 1
    ]


def _as_text(table: pd.DataFrame) -> pd.DataFrame:
    """The table with its row labels as a column, and no label that reads as a formula."""
    if not pd.api.types.is_integer_dtype(table.index):
        table = table.reset_index(names=[name or "" for name in table.index.names])
    columns = [values if pd.api.types.is_numeric_dtype(values) else _escaped(values) for _, values in table.items()]
    return pd.concat(columns, axis=1).set_axis(_escaped(pd.Series(table.columns)), axis=1)


def _escaped(values: pd.Series) -> pd.Series:
    text = values.astype("string")
    return text.mask(text.str.match(_FORMULA, na=False), "'" + text)
