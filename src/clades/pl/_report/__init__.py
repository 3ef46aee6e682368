"""One HTML page of everything that is stored."""

from __future__ import annotations

import os
from pathlib import Path

from ... import _store
from ..._files import replacing
from ..._store import layout
from ..._types import Data
from .._fitted import Fitted
from . import differences, fits, limits, methods, other_results, overview, types
from .page import draw_pictures, render


def report(
    adata: Data,
    path: str | os.PathLike[str] = "clades_report.html",
    *,
    title: str = "Clonal lineage report",
    figures: str | os.PathLike[str] | None = None,
    key: str | None = None,
) -> Path:
    """Write one self-contained HTML page of the stored results. Nothing is fitted, and ``adata`` is not changed.

    The page leads with the kinds of clone, what each makes and how fast, what differs between groups or arms, and
    whether the model reproduces the clones. Then come fates, rates, what the data cannot support, quality, any other
    stored result, and a methods paragraph. It needs no network and runs no script.

    Parameters
    ----------
    adata
        AnnData or MuData, after :func:`clades.pp.setup` and any further steps.
    path
        The file to write, ending in ``.html``. An existing one is replaced once the new page is complete.
    title
        The page's heading.
    figures
        A folder that also gets each figure as a PNG file.
    key
        The name of the one fit to show. By default every fit.

    Returns
    -------
    The path of the page.
    """
    path = html_path(path)
    cells = _store.lineage(adata)
    fitted = [Fitted(adata, name) for name in (_store.keys(adata, layout.RATES) if key is None else [key])]
    sections = [
        *(
            section
            for one in fitted
            for section in (types.kinds(one), *differences.sections(one), types.check(one), *fits.sections(one))
        ),
        *([limits.section(adata, cells, fitted)] if fitted else []),
        *overview.meta_clones(adata, fitted),
        *overview.state_graph(adata),
        overview.quality(adata, cells),
        *other_results.sections(adata),
        *([] if fitted else [limits.section(adata, cells, fitted)]),
        methods.section(adata, cells, fitted),
    ]
    pictures = draw_pictures(sections)
    page = render(title, overview.numbers(cells), sections)
    if figures is not None:
        for picture in pictures:
            with replacing(Path(figures).expanduser() / f"{picture.name}.png") as draft:
                draft.write_bytes(picture.png)
    with replacing(path) as draft:
        draft.write_text(page, encoding="utf-8")
    return path


def html_path(path: str | os.PathLike[str]) -> Path:
    """The path of a report. Insisting on the suffix keeps a slip from replacing a data file."""
    path = Path(path).expanduser()
    if path.suffix.lower() not in (".html", ".htm") or path.is_dir():
        raise ValueError(f"The report must be a file whose name ends in .html, not {str(path)!r}.")
    return path
