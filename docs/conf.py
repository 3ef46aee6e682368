"""Sphinx settings. The build needs no network."""

import shutil
import sys
from pathlib import Path

import clades

DOCS = Path(__file__).parent
sys.path.insert(0, str(DOCS / "_ext"))

project = "clades"
author = "The clades developers"
release = clades.__version__

extensions = ["gallery", "myst_nb", "sphinx.ext.autodoc", "sphinx.ext.autosummary", "sphinx.ext.napoleon"]
nitpicky = True  # a link to a function that does not exist is a warning
templates_path = ["_templates"]
exclude_patterns = ["_build", "_templates", "benchmarks/*"]  # the fragments are included in benchmarks.md

myst_enable_extensions = ["amsmath", "colon_fence", "dollarmath"]
myst_heading_anchors = 3

# Sphinx reads nothing outside this folder. The tutorials come with their outputs, from `make tutorials`.
shutil.copytree(DOCS.parent / "tutorials", DOCS / "generated" / "tutorials", dirs_exist_ok=True)
nb_execution_mode = "off"

autodoc_typehints = "none"
autodoc_default_options = {"members": True}
napoleon_google_docstring = False
napoleon_custom_sections = ["Returns"]  # ours are prose, not a type and its description

html_theme = "furo"
html_title = f"clades {release}"
html_show_copyright = False
html_static_path = ["_static"]
html_css_files = ["manual.css"]
