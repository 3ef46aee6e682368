"""The parameters that many functions share, described once. A docstring's line ``%(name)s`` stands for one."""

from __future__ import annotations

import re
from collections.abc import Callable
from typing import TypeVar

Function = TypeVar("Function", bound=Callable)

PARAMETERS = {
    "after_setup": ("adata", "AnnData or MuData, after :func:`clades.pp.setup`."),
    "after_fit": ("adata", "AnnData or MuData, after :func:`clades.tl.fit_rates`."),
    "arm": ("arm", "An arm of a split culture, or several. By default all."),
    "ax": ("ax", "Axes to draw in."),
    "copy": ("copy", "Return a changed copy instead of writing in place."),
    "device": ("device", '``"cpu"`` or ``"cuda"``.'),
    "fit_key": ("key", "The name of the fit."),
    "key": ("key", "The name of the result."),
    "key_added": ("key_added", "The name of this result."),
    "rng": ("rng", "Seed or generator."),
    "threads": ("n_jobs", "Threads; by default one for each core. The result does not depend on it."),
}


def documented(function: Function) -> Function:
    """Fill in the shared parameters of a docstring."""

    def entry(match: re.Match[str]) -> str:
        return "{0}{1}\n{0}    {2}".format(match[1], *PARAMETERS[match[2]])

    function.__doc__ = re.sub(r"^( *)%\((\w+)\)s$", entry, function.__doc__ or "", flags=re.MULTILINE)
    return function
