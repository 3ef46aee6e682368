"""Draws the plots of ``plot_examples.py``, for the gallery, the reference and any page that asks for one."""

import re
from dataclasses import dataclass
from functools import cache
from pathlib import Path

from docutils.parsers.rst.directives.images import Figure

DOCS = Path(__file__).parents[1]
EXAMPLES = DOCS / "plot_examples.py"
PICTURES = DOCS / "generated" / "plots"


@dataclass(frozen=True)
class Example:
    name: str  # such as "pl.rate_graph"
    section: str
    steps: tuple[str, str]  # the code that all plots share, and that of the section
    code: str

    @property
    def picture(self):
        return PICTURES / f"{self.name}.png"


@cache
def examples():
    _, _, shared, *cells = (part.strip() for part in re.split(r"^# %% (.+)$", EXAMPLES.read_text("utf-8"), flags=re.M))
    found = {}
    for title, code in zip(cells[::2], cells[1::2], strict=True):
        if not title.startswith("pl."):
            section, steps = title, (shared, code)
        else:
            found[f"clades.{title}"] = Example(title, section, steps, code)
    return found


def draw():
    import matplotlib.pyplot as plt

    plt.switch_backend("agg")
    names, done = {}, set()
    for example in examples().values():
        for step in example.steps:
            if step not in done:
                exec(step, names)
                done.add(step)
        exec(example.code, names)
        plt.gcf().savefig(example.picture, dpi=130)
        plt.close("all")


def gallery():
    """Markdown for the gallery page: a card for each plot, by section."""
    lines, section = [], None
    for name, example in examples().items():
        if example.section != section:
            lines += [f"## {(section := example.section)}", ""]
        lines += [
            ":::{container} plot-card",
            f"[![{example.name}](/{example.picture.relative_to(DOCS).as_posix()})](/generated/{name}.rst)",
            "",
            f"{{func}}`{example.name} <{name}>`",
            ":::",
            "",
        ]
    return "\n".join(lines)


def build(app):
    """Draw the pictures again if the examples or the package have changed since they were drawn."""
    import clades

    page = PICTURES / "gallery.txt"
    sources = [EXAMPLES, Path(__file__), *Path(clades.__file__).parent.rglob("*.py")]
    if not page.exists() or page.stat().st_mtime < max(source.stat().st_mtime for source in sources):
        PICTURES.mkdir(parents=True, exist_ok=True)
        draw()
        page.write_text(gallery(), "utf-8")


def add_example(app, what, name, obj, options, lines):
    if example := examples().get(name):
        code = "\n".join(part for part in (*example.steps, example.code) if part)
        lines += ["", ".. rubric:: Example", "", ".. code-block:: python", ""]
        lines += [f"   {line}" for line in code.splitlines()]
        lines += ["", f".. image:: /{example.picture.relative_to(DOCS).as_posix()}", "   :class: plot", ""]


class Plot(Figure):
    """``{plot} pl.name`` shows that plot's picture from the gallery. The directive's text is the caption."""

    def run(self):
        example = examples().get(f"clades.{self.arguments[0]}")
        if example is None:
            raise self.error(f"{EXAMPLES.name} has no example of {self.arguments[0]}.")
        self.arguments = [f"/{example.picture.relative_to(DOCS).as_posix()}"]
        self.options = {"alt": example.name, "class": ["plot"]} | self.options
        return super().run()


def setup(app):
    app.add_directive("plot", Plot)
    app.setup_extension("sphinx.ext.autodoc")
    app.connect("builder-inited", build)
    app.connect("autodoc-process-docstring", add_example, priority=600)  # after napoleon
    return {"parallel_read_safe": True}
