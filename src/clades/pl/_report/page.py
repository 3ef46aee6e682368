"""The parts that a report is made of, and how they become HTML."""

from __future__ import annotations

import base64
import io
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from functools import partial
from typing import Any, ClassVar

import jinja2
import matplotlib.pyplot as plt
import numpy as np
import pandas as pd

from ... import __version__
from ..._parallel import progress
from ..._store import layout
from ..._types import Data
from ...get._described import DESCRIBED

DPI = 170
MAX_PIXELS = 4000  # along a picture's longer side
TINY = 0.0001
MAX_ROWS = 300
CSS_PIXELS_PER_INCH = 118


@dataclass(frozen=True)
class Note:
    """A paragraph. One with a ``lead`` is a warning, and stands out."""

    kind: ClassVar[str] = "note"
    text: str
    lead: str = ""


@dataclass(frozen=True)
class Table:
    kind: ClassVar[str] = "table"
    caption: str
    data: pd.DataFrame
    folded: bool = True
    max_rows: int = MAX_ROWS

    def __post_init__(self) -> None:
        """A description stands beside its group, where a reader looks for it."""
        names = list(self.data)
        for group, words in DESCRIBED.items():
            if group in names and words in names:
                names.remove(words)
                names.insert(names.index(group) + 1, words)
        object.__setattr__(self, "data", self.data[names])

    def columns(self) -> list[tuple[str, bool]]:
        """Each column's heading, and whether it holds numbers."""
        return [(str(name), values.dtype.kind in "fiu") for name, values in self.data.items()]

    def rows(self) -> list[list[str]]:
        return [[shown(value) for value in row] for row in self.data.head(self.max_rows).itertuples(index=False)]


class Picture:
    """A call of a ``pl`` function, kept until ``draw``."""

    kind = "picture"

    def __init__(self, plot: Callable[..., Any], adata: Data, caption: str, **options: Any) -> None:
        self.plot, self.caption = plot, caption
        self.name, self.png, self.width, self.problem = plot.__name__, b"", 0, ""
        self.call: Callable[[], Any] = partial(plot, adata, **options)

    def through(self, call: Callable[[], Any]) -> Picture:
        """The same picture, from a call that reuses what the report has computed."""
        self.call = call
        return self

    def draw(self) -> None:
        """A plot that these data do not allow, such as one on a missing embedding, gives its reason instead."""
        before = set(plt.get_fignums())
        try:
            with plt.ioff():
                self.call()
            figure, file = plt.gcf(), io.BytesIO()
            inches = figure.get_size_inches()
            figure.set_dpi(min(DPI, MAX_PIXELS / inches.max()))
            if engine := figure.get_layout_engine():  # left to `savefig`, the layout would cost a second drawing
                engine.execute(figure)
                figure.set_layout_engine(None)
            figure.savefig(file, format="png", dpi=figure.dpi, facecolor="white")
            self.png, self.width = file.getvalue(), round(inches[0] * CSS_PIXELS_PER_INCH)
        except ValueError as error:
            self.problem = str(error)
        finally:
            for number in set(plt.get_fignums()) - before:
                plt.close(number)

    @property
    def source(self) -> str:
        return "data:image/png;base64," + base64.b64encode(self.png).decode()


Block = Note | Table | Picture


@dataclass(frozen=True)
class Section:
    title: str
    blocks: list[Block]
    key: str = layout.DEFAULT_KEY
    findings: list[str] = field(default_factory=list)  # for the top of the page

    @property
    def heading(self) -> str:
        return self.title if self.key == layout.DEFAULT_KEY else f"{self.title} ({self.key})"


def shown(value: Any) -> str:
    """A table's entry: whole numbers in full, other numbers to three digits."""
    if isinstance(value, bool | np.bool_):
        return "yes" if value else "no"
    if pd.isna(value):
        return "–"
    if isinstance(value, int | float | np.number):
        if 0 < abs(number := float(value)) < TINY:
            return f"< {TINY}" if number > 0 else f"> −{TINY}"
        return f"{number:,.0f}" if number.is_integer() or abs(number) >= 100 else f"{number:.3g}"
    return str(value)


def series(items: Any, limit: int = 12) -> str:
    """Items for a sentence: "a, b and c"."""
    words = [shown(item) for item in items]
    if len(words) > limit:
        words = [*words[:limit], f"{len(words) - limit:,} more"]
    return " and ".join(filter(None, [", ".join(words[:-1]), *words[-1:]]))


def draw_pictures(sections: Sequence[Section]) -> list[Picture]:
    """Draw every picture, and return those that came out, each under a name of its own."""
    pictures = [block for section in sections for block in section.blocks if isinstance(block, Picture)]
    names: list[str] = []
    for picture in progress(pictures, "Drawing figures"):
        picture.draw()
        names.append(picture.name)
        if (count := names.count(picture.name)) > 1:
            picture.name += f"_{count}"
    return [picture for picture in pictures if picture.png]


def render(title: str, numbers: dict[str, str], sections: Sequence[Section]) -> str:
    """The page. Every value is escaped by the template."""
    templates = jinja2.Environment(
        loader=jinja2.PackageLoader(__package__ or "", "templates"),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    findings = [
        (number, text if section.key == layout.DEFAULT_KEY else f"{section.key}: {text}")
        for number, section in enumerate(sections, 1)
        for text in section.findings
    ]
    warnings = [
        (number, block.lead)
        for number, section in enumerate(sections, 1)
        for block in section.blocks
        if isinstance(block, Note) and block.lead
    ]
    return templates.get_template("report.html").render(
        title=title, numbers=numbers, findings=findings, warnings=warnings, sections=sections, version=__version__
    )
