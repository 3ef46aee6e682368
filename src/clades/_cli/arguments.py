"""The options of the command line. They bear the names of the Python arguments that they set."""

from __future__ import annotations

import argparse
import re
from collections.abc import Callable
from pathlib import Path
from typing import NoReturn

from .. import __version__

BY_TIME = {
    "scale_factors": "cells in the culture for each sequenced cell",
    "total_cells": "cells counted in the dish",
    "fold_expansion": "size of the culture over its size at barcoding",
    "replated": "cells put back after counting, with --total-cells",
}
MIN_NULL = 40  # with fewer, the overall test cannot reach p < 0.05
SYNONYMS = {"factors": "scale_factors", "cl.pp.scale_factors": "scale_factors", "times": "time_labels"}


class Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        self.exit(2, f"clades: error: {' '.join(message.split())} (see `{self.prog} --help`)\n")


def parser() -> Parser:
    main = Parser(prog="clades", description="Rates and fates from clonal lineage tracing.")
    main.add_argument("--version", action="version", version=f"clades {__version__}")
    commands = main.add_subparsers(dest="command", required=True)
    run, demo, report = (
        commands.add_parser(name, help=text, description=f"{text.capitalize()}.")
        for name, text in (
            ("run", "analyse a data set, and write the annotated data and a report"),
            ("demo", "do the same on simulated data, into the current folder"),
            ("report", "write a report of the results that a file already holds"),
        )
    )
    for command in (run, report):
        command.add_argument("data", type=Path, help="an .h5ad, .h5mu or .zarr; it is never changed")
    _add_columns(run)
    _add_arms(run)
    _add_graph(run)
    _add_scale(run)
    _add_analysis(run)
    for command in (run, report):
        _add_files(command, writes_data=command is run)
    for command in (run, demo, report):
        command.add_argument("--debug", action="store_true", help="show the traceback of an error")
    return main


def defaults(data: str, *options: str) -> argparse.Namespace:
    """The arguments of ``clades run``."""
    return parser().parse_args(["run", data, *options])


def flag(name: str) -> str:
    return "--" + name.replace("_", "-")


def as_options(message: str) -> str:
    """A message of the library on one line, naming the options of the command instead of Python's arguments."""
    known = vars(defaults("data"))

    def option(match: re.Match[str]) -> str:
        name = match["inner"] or match["name"]
        name = "arm_key" if match[0].startswith("`cl.pp.arms") else SYNONYMS.get(name, name)
        return flag(name) if name in known and name != "data" else match[0]

    pattern = r"`(?:[\w.]+\([^`]*?(?P<inner>\w+)=\.\.\.\)|(?P<name>[\w.]+)=?)`"
    return " ".join(re.sub(pattern, option, message).split())


def _add_columns(run: argparse.ArgumentParser) -> None:
    group = run.add_argument_group("columns of obs", "Usual names, such as clone, day and cell_type, are found.")
    for name, text in (
        ("clone", "each cell's clone"),
        ("time", "when it was sampled, such as 4 or D4"),
        ("state", "its state or cell type"),
        ("sample", "separate cultures, if there are several"),
        ("count", "the cells in each row, if rows are counts"),
    ):
        group.add_argument(f"--{name}-key", f"--{name}", metavar="COLUMN", help=text)
    group.add_argument("--time-labels", nargs="+", metavar="LABEL=TIME", help="numbers for labels: early=2 late=6")
    group.add_argument("--time-unit", metavar="UNIT", help="hour, day, week or the like, if the labels do not say it")
    group.add_argument("--reads", action="store_const", const=True, help="the counts are bulk reads, not cells")
    for name, text in (
        ("no_clone", "labels of cells without a barcode"),
        ("real_clones", "giant clones that are real"),
    ):
        group.add_argument(flag(name), nargs="+", action="extend", metavar="LABEL", help=text)
    group.add_argument("--modality", help="the modality of a MuData that holds the genes")


def _add_arms(run: argparse.ArgumentParser) -> None:
    add = run.add_argument_group("arms", "For one culture that was split, such as into drug and control.").add_argument
    add("--arm-key", "--arm", "--arms", metavar="COLUMN", help="each cell's arm")
    add("--split-time", metavar="TIME", help="when the culture was split")
    add("--shares", nargs="+", action="extend", metavar="ARM=SHARE", help="of the replated cells (equal)")


def _add_graph(run: argparse.ArgumentParser) -> None:
    group = run.add_argument_group("state graph", "Give edges, or only --root to have them proposed from the data.")
    edges = group.add_mutually_exclusive_group()
    edges.add_argument("--edges", "--graph", type=Path, metavar="FILE", help="a table of edges, or an adjacency table")
    edges.add_argument("--edge", nargs=2, action="append", metavar=("SOURCE", "TARGET"), help="one edge; repeat it")
    for name, text in (
        ("root", "where barcoded cells start"),
        ("terminal", "states that are not expected to grow"),
        ("progenitors", "states that are not expected to shrink"),
    ):
        group.add_argument(flag(name), nargs="+", action="extend", metavar="STATE", help=text)


def _add_scale(run: argparse.ArgumentParser) -> None:
    group = run.add_argument_group(
        "scale factors",
        "Each is a list such as 2=1.08 4=3.16, with drug:6=9.5 for one arm, sample or state; or the name of a table. "
        "Without them growth is only relative, and no fates are simulated.",
    )
    for name, text in BY_TIME.items():
        group.add_argument(flag(name), nargs="+", action="extend", metavar="TIME=N", help=text)
    group.add_argument("--initial-cells", type=float, metavar="N", help="size at barcoding, with --fold-expansion")
    group.add_argument("--sequenced", choices=("all", "barcoded"), help="the cells that were counted (all)")


def _add_analysis(run: argparse.ArgumentParser) -> None:
    group = run.add_argument_group("analysis")
    add = group.add_argument
    add("--groupby", default="meta_clone", metavar="COLUMN", help="a clone-level column (meta-clones)")
    add("--likelihood", choices=("clones", "totals"), help="fit single clones, or each group's totals (clones)")
    add("--n-types", type=_at_least(1), metavar="N", help="types of clones (chosen from the data)")
    add("--n-founders", type=float, metavar="N", help="barcoded cells, if you know how many")
    add("--resolution", type=float, metavar="X", help="find meta-clones by Leiden clustering; higher gives more")
    add("--against", "--reference", metavar="NAME", help="the control group or arm (all pairs)")
    add("--mode", choices=("smooth", "constant", "neural"), default="smooth", help="how rates vary in time (smooth)")
    add("--start-time", default="0", metavar="TIME", help="the time of barcoding (0)")
    add("--replicate-key", metavar="COLUMN", help="mice or wells, to resample instead of clones")
    add("--n-boot", type=_at_least(2), default=200, metavar="N", help="bootstrap replicates (200)")
    add(
        "--n-null", type=_at_least(MIN_NULL), default=100, metavar="N", help="simulated experiments for the tests (100)"
    )
    add("--n-trials", type=_at_least(1), default=1000, metavar="N", help="simulated clones for each group (1000)")
    add("--n-jobs", type=_at_least(1), metavar="N", help="workers (every core)")
    add("--seed", type=_at_least(0), default=0, metavar="N", help="the seed of every random step (0)")


def _add_files(command: argparse.ArgumentParser, writes_data: bool) -> None:
    add = command.add_argument_group("output", "By default NAME_clades.*, in the current folder.").add_argument
    if writes_data:
        add("-o", "--output", type=Path, metavar="FILE", help="the annotated .h5ad, or .h5mu for a MuData")
        add("--report", type=Path, metavar="FILE", help="the .html page (beside the output)")
    else:
        add("-o", "--output", dest="report", type=Path, metavar="FILE", help="the .html page")
    add("--figures", type=Path, metavar="FOLDER", help="also write each figure there")
    add("--title", help="the heading of the page")
    add("--overwrite", action="store_true", help="replace earlier output")


def _at_least(low: int) -> Callable[[str], int]:
    def whole_number(text: str) -> int:
        if not text.isdecimal() or int(text) < low:
            raise argparse.ArgumentTypeError(f"must be a whole number of at least {low}, not {text!r}")
        return int(text)

    return whole_number
