"""What each command does."""

from __future__ import annotations

from argparse import Namespace
from pathlib import Path
from typing import Any

import matplotlib

from .. import datasets, pl
from .._types import Data
from ..pl._report import html_path
from . import files
from .analysis import analyse, prepare, step
from .arguments import defaults

DEMO = "clades_demo"
REALISTIC: dict[str, Any] = {"death": 0.1, "pace": 0.15, "cycle_stages": 3, "replated": {4: 0.5}}


def run(args: Namespace) -> None:
    _run(files.read(args.data), args)


def demo(_: Namespace) -> None:
    with step("Simulated data"):
        adata = datasets.simulate(n_clones=600, **REALISTIC)
    options = ["--output", f"{DEMO}.h5ad", "--figures", f"{DEMO}_figures", "--overwrite"]
    quick = ["--n-boot", "100", "--n-null", "49", "--n-jobs", "1"]  # too little work to be worth starting processes
    _run(adata, defaults(DEMO, *options, *quick, "--title", "Simulated blood stem cells"))


def report(args: Namespace) -> None:
    args.report = args.report or Path(f"{args.data.stem}_clades.html")
    _check_report(args)
    _write_report(files.read(args.data), args)


def _run(adata: Data, args: Namespace) -> None:
    suffix = files.suffix_for(adata)
    args.output = args.output or Path(f"{args.data.stem}_clades{suffix}")
    if args.output.suffix.lower() != suffix:
        raise ValueError(f"--output must be a file whose name ends in {suffix}, not {str(args.output)!r}.")
    files.check_output(args.output, args.data, overwrite=args.overwrite)
    args.report = args.report or args.output.with_suffix(".html")
    _check_report(args)
    prepare(adata, args)
    analyse(adata, args)
    files.write(adata, args.output)
    print(f"Wrote {args.output}", flush=True)
    _write_report(adata, args)


def _check_report(args: Namespace) -> None:
    files.check_output(html_path(args.report), args.data, overwrite=args.overwrite)
    if args.figures:
        files.check_output(args.figures, args.data, overwrite=args.overwrite, folder=True)


def _write_report(adata: Data, args: Namespace) -> None:
    matplotlib.use("Agg")  # no window, whatever the screen
    with step("Report"):
        pl.report(adata, args.report, title=args.title or args.data.name, figures=args.figures)
    print(f"Wrote {args.report}" + (f" and {args.figures}/" if args.figures else ""))
