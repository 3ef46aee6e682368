"""The standard analysis, from the options of ``clades run``."""

from __future__ import annotations

import time
from argparse import Namespace
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from .. import _store, get, pp, tl
from .._store import layout
from .._types import Data
from .arguments import BY_TIME, as_options, flag

MAX_PAIRED_GROUPS = 30  # beyond this, each group is compared with the background


@contextmanager
def step(label: str) -> Iterator[None]:
    """Say what was done and how long it took. Long steps show the library's progress bars meanwhile."""
    start = time.perf_counter()
    yield
    print(f"{label:<24}{time.perf_counter() - start:5.1f} s", flush=True)


def prepare(adata: Data, args: Namespace) -> None:
    """Set the columns, scale factors and graph. What the file holds already stays, unless an option replaces it."""
    _set_columns(adata, args)
    amounts = {name: _by_time(name, items) for name, items in _given(args, *BY_TIME).items()}
    if others := amounts | _given(args, "initial_cells", "sequenced"):
        pp.scale_factors(adata, others.pop("scale_factors", None), **others)
    _set_graph(adata, args)


def analyse(adata: Data, args: Namespace) -> None:
    shared = {"n_jobs": args.n_jobs, "rng": args.seed}
    if args.groupby == layout.META_CLONE and args.resolution is not None:
        with step("Meta-clones"):
            tl.meta_clones(adata, rng=args.seed, resolution=args.resolution)
    with step("Rates"):
        tl.fit_rates(adata, groupby=args.groupby, mode=args.mode, start_time=args.start_time, **shared)
    with step("Intervals"):
        tl.bootstrap(adata, n_boot=args.n_boot, replicate_key=args.replicate_key, **shared)

    scaled = _store.exists(adata, layout.SCALE_FACTORS)
    if scaled or args.groupby != layout.META_CLONE:
        n_groups = len(get.convergence(adata)) - 1
        with _if_possible("Comparisons"):
            against: Any = "pairs" if 2 <= n_groups <= MAX_PAIRED_GROUPS else "background"
            tl.compare_rates(adata, against=against, n_null=args.n_null, **shared)
    if scaled:
        with _if_possible("Fates"):
            tl.simulate(adata, n_trials=args.n_trials, **shared)
    else:
        print("No scale factors: growth is relative, and nothing that needs simulated clones was run.")


@contextmanager
def _if_possible(label: str) -> Iterator[None]:
    """A late step that these data do not allow must not cost the user the rates."""
    try:
        with step(label):
            yield
    except ValueError as error:
        print(f"{label} skipped: {as_options(str(error))}")


def _set_columns(adata: Data, args: Namespace) -> None:
    given = _given(args, "clone_key", "time_key", "state_key", "sample_key", "count_key", "modality", "time_unit")
    if args.time_labels:
        given["times"] = _pairs("time_labels", args.time_labels)
    if not _store.exists(adata, layout.SETUP):
        pp.setup(adata, **given)
    elif given:
        stored = _store.load(adata, layout.SETUP, _store.Setup)
        kept = {name: value for name, value in vars(stored).items() if name.endswith("_key") or name == "modality"}
        kept["time_unit"] = _store.params(adata, layout.SETUP).get("time_unit")
        pp.setup(adata, **{**kept, "times": stored.time_mapping, **given})


def _set_graph(adata: Data, args: Namespace) -> None:
    given, edges = _given(args, "root", "terminal", "progenitors"), args.edges or args.edge
    if edges is None and _store.exists(adata, layout.STATE_GRAPH):
        if given:
            pp.state_graph(adata, **get.params(adata, "state_graph") | given)
    else:
        pp.state_graph(adata, edges=edges, **given)


def _given(args: Namespace, *names: str) -> dict[str, Any]:
    return {name: getattr(args, name) for name in names if getattr(args, name) is not None}


def _by_time(name: str, items: list[str]) -> Any:
    return Path(items[0]) if len(items) == 1 and Path(items[0]).is_file() else _pairs(name, items)


def _pairs(name: str, items: list[str]) -> dict[str, str]:
    """``2=1.08 4=3.16``, or the same with commas between."""
    pairs = {}
    for item in items:
        for part in filter(str.strip, item.split(",")):
            label, _, number = (text.strip() for text in part.rpartition("="))
            if not label or not number:
                forms = "early=2 late=6" if name == "time_labels" else "2=1.08 4=3160, or a table that exists"
                raise ValueError(f"{flag(name)} cannot read {item!r}. Give pairs such as {forms}.")
            if label in pairs:
                raise ValueError(f"{flag(name)} gives {label!r} more than once. Keep one value.")
            pairs[label] = number
    return pairs
