"""Tools: each computes one result and stores it in the AnnData."""

from typing import Any

import lazy_loader

_load, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)


def __getattr__(name: str) -> Any:
    try:
        return _load(name)
    except ModuleNotFoundError as error:
        if error.name != "torch":
            raise
    from .. import _torch  # noqa: F401  (it fails too, and says what to do)

    return _load(name)
