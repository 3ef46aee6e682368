"""The standard analysis, from the options of ``clades run``."""

from __future__ import annotations

import time
from argparse import Namespace
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import pandas as pd

from .. import _store, get, pp, tl
from .._checks import one_of
from .._clones.labels import BACKGROUND, encode
from .._store import layout
from .._types import Data
from .arguments import BY_TIME, as_options, flag

MAX_PAIRED_GROUPS = 30  # beyond this, each group is compared with the background
EXAMPLES = {"time_labels": "early=2 late=6", "shares": "control=0.2 drug=0.8"}


@contextmanager
def step(label: str) -> Iterator[None]:
    """Say what was done and how long it took. Long steps show the library's progress bars meanwhile."""
    start = time.perf_counter()
    yield
    print(f"{label:<24}{time.perf_counter() - start:5.1f} s", flush=True)


def prepare(adata: Data, args: Namespace) -> None:
    """Set the columns, scale factors and graph. What the file holds already stays, unless an option replaces it."""
    _set_columns(adata, args)
    _set_arms(adata, args)
    amounts = {name: _by_time(name, items) for name, items in _given(args, *BY_TIME).items()}
    if others := amounts | _given(args, "initial_cells", "sequenced"):
        pp.scale_factors(adata, others.pop("scale_factors", None), **others)
    _set_graph(adata, args)


def analyse(adata: Data, args: Namespace) -> None:
    shared, arms = {"n_jobs": args.n_jobs, "rng": args.seed}, _store.lineage(adata).arms
    _check_against(adata, args, [] if arms is None else list(arms.names))
    if args.n_types is not None or (args.groupby == layout.META_CLONE and args.resolution is not None):
        with step("Meta-clones"):
            start = {} if args.n_types is None else {"start_time": args.start_time}
            tl.meta_clones(adata, **_given(args, "n_types", "resolution"), **start, **shared)
    with step("Rates"):
        tl.fit_rates(adata, **_given(args, "groupby", "likelihood", "mode", "start_time", "n_founders"), **shared)
    with step("Intervals"):
        tl.bootstrap(adata, n_boot=args.n_boot, replicate_key=args.replicate_key, **shared)
    with _if_possible("Comparisons"):
        n_groups = len(get.convergence(adata)) - 1
        usual = "pairs" if (2 if arms is None else 1) <= n_groups <= MAX_PAIRED_GROUPS else BACKGROUND
        tl.compare_rates(adata, against=args.against or usual, n_null=args.n_null, **shared)
    if arms is not None and args.against in arms.names:
        with _if_possible("Enriched clones"):
            tl.clone_enrichment(adata, reference=args.against, **shared)
    elif arms is not None:
        print("Name the control arm with --against to have each clone tested between the arms.")
    if _store.exists(adata, layout.SCALE_FACTORS):
        with _if_possible("Fates"):
            tl.simulate(adata, n_trials=args.n_trials, **shared)
    else:
        print("No scale factors: growth is relative, and no fates were simulated.")


def _check_against(adata: Data, args: Namespace, arms: list[str]) -> None:
    """Before the work starts. Meta-clones that are still to be found are numbers."""
    known = ["pairs", BACKGROUND, *arms]
    if args.against in (None, *known) or (args.groupby == layout.META_CLONE and args.against.isdecimal()):
        return
    if _store.has_column(adata, args.groupby):
        known += list(encode(_store.column(adata, args.groupby))[1])
    one_of("value of --against", args.against, known)


@contextmanager
def _if_possible(label: str) -> Iterator[None]:
    """A late step that these data do not allow must not cost the user the rates."""
    try:
        with step(label):
            yield
    except ValueError as error:
        print(f"{label} skipped: {as_options(str(error))}")


def _set_columns(adata: Data, args: Namespace) -> None:
    columns = ("clone_key", "time_key", "state_key", "sample_key", "count_key", "modality")
    given = _given(args, *columns, "time_unit", "reads", "no_clone", "real_clones")
    if args.time_labels:
        given["times"] = _pairs("time_labels", args.time_labels)
    if not _store.exists(adata, layout.SETUP):
        pp.setup(adata, **given)
    elif given:
        stored, asked = _store.load(adata, layout.SETUP, _store.Setup), _store.params(adata, layout.SETUP)
        kept = {name: getattr(stored, name) for name in (*columns, "founders_key", "no_clone", "reads")}
        kept |= {name: asked.get(name) for name in ("time_unit", "real_clones")}
        pp.setup(adata, **{**kept, "times": stored.time_mapping, **given})


def _set_arms(adata: Data, args: Namespace) -> None:
    if not _given(args, "arm_key", "split_time", "shares"):
        return
    stored, options = _store.load(adata, layout.SETUP, _store.Setup).arms, _given(args, "split_time")
    if stored is not None and args.arm_key in (None, stored.key):
        shares = dict(zip(stored.names, stored.shares, strict=True))
        options = {"key": stored.key, "split_time": stored.split_time, "shares": shares} | options
    elif args.arm_key is None:
        raise ValueError("--split-time and --shares need the column of the arms in --arm-key.")
    if args.shares:
        options["shares"] = pd.to_numeric(pd.Series(_pairs("shares", args.shares)), errors="coerce")
    pp.arms(adata, **{"key": args.arm_key} | options)


def _set_graph(adata: Data, args: Namespace) -> None:
    given, edges = _given(args, "root", "terminal", "progenitors"), args.edges or args.edge
    if edges is None and _store.exists(adata, layout.STATE_GRAPH):
        if given:
            pp.state_graph(adata, **get.params(adata, "state_graph") | given)
    else:
        is_alone = edges is None and len(_store.lineage(adata).states) == 1
        pp.state_graph(adata, edges=[] if is_alone else edges, **given)


def _given(args: Namespace, *names: str) -> dict[str, Any]:
    return {name: getattr(args, name) for name in names if getattr(args, name) is not None}


def _by_time(name: str, items: list[str]) -> Any:
    if len(items) == 1 and Path(items[0]).is_file():
        return Path(items[0])
    return {tuple(label.split(":")): number for label, number in _pairs(name, items).items()}


def _pairs(name: str, items: list[str]) -> dict[str, str]:
    """``2=1.08 4=3.16``, or the same with commas between."""
    pairs = {}
    for item in items:
        for part in filter(str.strip, item.split(",")):
            label, _, number = (text.strip() for text in part.rpartition("="))
            if not label or not number:
                forms = EXAMPLES.get(name, "2=1.08 4=3160, or a table that exists")
                raise ValueError(f"{flag(name)} cannot read {item!r}. Give pairs such as {forms}.")
            if label in pairs:
                raise ValueError(f"{flag(name)} gives {label!r} more than once. Keep one value.")
            pairs[label] = number
    return pairs
