"""The ``clades`` command."""

from __future__ import annotations

import sys
import warnings
from collections.abc import Sequence
from typing import Any

from .arguments import as_options, parser


def main(argv: Sequence[str] | None = None) -> int:
    """Run a command, and return its exit status."""
    args = parser().parse_args(argv)
    try:
        with warnings.catch_warnings():
            warnings.showwarning = _show_warning
            from . import commands  # after parsing, so that --help and mistyped options answer at once

            getattr(commands, args.command)(args)
    except KeyboardInterrupt:
        print("clades: interrupted", file=sys.stderr)
        return 130
    except Exception as error:
        if args.debug:
            raise
        expected = isinstance(error, ValueError | OSError)
        message = str(error) if expected else f"{type(error).__name__}: {error} (--debug shows where)"
        print(f"clades: error: {as_options(message)}", file=sys.stderr)
        return 1
    return 0


def _show_warning(message: Warning | str, category: type[Warning], *_: Any, **__: Any) -> None:
    # Deprecations between libraries are nothing that the user of a command can mend.
    if not issubclass(category, DeprecationWarning | FutureWarning):
        print(f"clades: warning: {as_options(str(message))}", file=sys.stderr)
