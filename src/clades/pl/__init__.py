"""Plots of the tables that ``get`` returns."""

from typing import Any

import lazy_loader

_find, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)


def __getattr__(name: str) -> Any:
    """Every plot is handed out in the shared style."""
    plot = _find(name)
    from ._style import styled

    globals()[name] = styled(plot)  # in place of the bare plot, which lazy_loader keeps here
    return globals()[name]
