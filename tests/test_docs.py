"""The manual leaves out no public name, plot or page."""

import inspect
import operator
import re
from pathlib import Path

import clades as cl

ROOT = Path(__file__).parents[1]
DOCS = ROOT / "docs"
PUBLIC = {f"{module}.{name}" for module in cl.__all__ for name in getattr(getattr(cl, module), "__all__", [])}


def found(pattern, path):
    return re.findall(pattern, path.read_text("utf-8"), flags=re.M)


def test_reference_lists_every_public_name_once():
    assert sorted(found(r"^   (\w+\.\w+)$", DOCS / "api.md")) == sorted(PUBLIC)


def test_every_plot_has_an_example_that_calls_it():
    plots = {name for name in PUBLIC if name.startswith("pl.")} - {"pl.report"}  # a page, not a picture
    assert sorted(found(r"^# %% (pl\.\w+)\n(?:(?!# %%).*\n)*?cl\.\1\(", DOCS / "plot_examples.py")) == sorted(plots)


def test_benchmarks_page_includes_every_fragment():
    fragments = {path.name for path in (DOCS / "benchmarks").glob("*.md")}
    assert set(found(r"\{include\} benchmarks/(\S+)", DOCS / "benchmarks.md")) == fragments


def test_readme_links_every_page():
    pages = {path.name for path in DOCS.glob("*.md")} - {"index.md", "changelog.md"}
    assert set(found(r"\(docs/(\w+\.md)\)", ROOT / "README.md")) == pages


def test_pages_name_only_functions_that_exist():
    for page in [ROOT / "README.md", *DOCS.glob("*.md"), *DOCS.glob("benchmarks/*.md")]:
        named = found(r"(?:\bcl\.|\bclades\.|`)((?:pp|tl|get|pl|io|datasets|kernels)\.\w+)", page)
        assert set(named) <= PUBLIC, page.name


def test_shared_parameters_are_filled_in():
    assert "copy\n    Return a changed copy" in inspect.getdoc(cl.tl.fit_rates)
    for name in (name for name in PUBLIC if not name.startswith("tl.")):
        assert "%(" not in inspect.getdoc(operator.attrgetter(name)(cl)), name
