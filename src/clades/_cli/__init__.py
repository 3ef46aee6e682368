"""The ``clades`` command."""

from __future__ import annotations

import signal
import sys
import warnings
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any

from .arguments import as_options, parser


def main(argv: Sequence[str] | None = None) -> int:
    """Run a command, and return its exit status."""
    args = parser().parse_args(argv)
    try:
        with warnings.catch_warnings(), _ending_in_order():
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


@contextmanager
def _ending_in_order() -> Iterator[None]:
    """Let `kill`, a scheduler or a closed terminal end the command by an exception, so that its drafts are removed."""
    endings = [number for number in signal.Signals if number.name in ("SIGTERM", "SIGHUP")]
    handled = [number for number in endings if signal.getsignal(number) is signal.SIG_DFL]  # nohup ignores one
    for number in handled:
        signal.signal(number, lambda number, _: sys.exit(128 + number))
    try:
        yield
    finally:
        for number in handled:
            signal.signal(number, signal.SIG_DFL)


def _show_warning(message: Warning | str, category: type[Warning], *_: Any, **__: Any) -> None:
    # Deprecations between libraries are nothing that the user of a command can mend.
    if not issubclass(category, DeprecationWarning | FutureWarning):
        print(f"clades: warning: {as_options(str(message))}", file=sys.stderr)
