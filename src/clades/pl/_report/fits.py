"""The sections on one fit's fates, its rates and its counts."""

from __future__ import annotations

from collections.abc import Iterator

import pandas as pd

from ... import _store, get, pl
from ..._checks import counted
from ..._clones.labels import BACKGROUND
from ..._rates.fit import MIN_SUPPORT
from ..._store import layout
from .._commitment import with_a_choice
from .._fitted import Fitted, rate_name
from .page import Block, Note, Picture, Section, Table

MAX_GROUP_ROWS = 20
MAX_GROUP_PANELS = 8
MAX_RATE_PANELS = 12
MAX_STATE_PANELS = 12
MAX_GROUP_TABLES = 100


def sections(fitted: Fitted) -> Iterator[Section]:
    keys = simulations(fitted)
    for key in keys:
        yield Section("Fates", list(_fates(fitted, key)), key)
    if not keys:
        reason = (
            "Fates cannot be simulated without scale factors, since how often cells divide is unknown."
            if fitted.fit.relative
            else "No fates were simulated. cl.tl.simulate adds each group's fates, and each cell's."
        )
        yield Section("Fates", [Note(reason)], fitted.key)
    if states := with_a_choice(fitted):
        yield Section("Commitment", list(_commitment(fitted, states)), fitted.key)
    yield Section("Rates", list(_rates(fitted)), fitted.key)
    yield Section("Fit", list(_fit(fitted)), fitted.key)


def simulations(fitted: Fitted) -> list[str]:
    """The keys of the simulations that rest on this fit."""
    stored = _store.keys(fitted.adata, layout.SIMULATION)
    return [key for key in stored if _store.params(fitted.adata, (layout.SIMULATION, key))["key"] == fitted.key]


def _commitment(fitted: Fitted, states: list[str]) -> Iterator[Block]:
    adata, key = fitted.adata, fitted.key
    cells = pd.Series(fitted.fit.observed[-1].sum(axis=0), fitted.fit.network.states)[states]
    kept = cells.nlargest(max(MAX_STATE_PANELS // len(fitted.arms), 1)).index
    yield Note(
        "When is fate decided? A progenitor counts as committed to the fewest fates in which 90% of its lines of "
        "descent will end, under the rates of its type. A choice that no clone reveals is missed, so cells may be "
        "more committed than this."
    )
    caption = "The fates to which the cells of each progenitor state are committed, in all groups together."
    caption += f" The {len(kept)} largest states are shown." if len(kept) < len(cells) else ""
    states = [state for state in states if state in kept]
    yield Picture(pl.commitment, adata, caption, states=states, by_fate=True, key=key)
    table = get.commitment(adata, key=key).query("group == @BACKGROUND and state in @states")
    yield Table(
        "Shares that are committed to one fate, two or more",
        table.drop(columns=["group", "description"], errors="ignore"),
    )


def _fit(fitted: Fitted) -> Iterator[Block]:
    adata, key = fitted.adata, fitted.key
    groups, which = _largest_groups(fitted, MAX_GROUP_PANELS)
    caption = f"Observed (dots) and fitted (lines) cells of each state.{which}"
    yield Picture(pl.trajectories, adata, caption, groups=groups, key=key)
    if fitted.fit.types is None:  # in a mixture, all cells have the mean of the types by construction
        caption = "The groups' mean rates against those of all cells. Off the diagonal, grouped clones are atypical."
        yield Picture(pl.mean_vs_background, adata, caption, key=key)
    if _store.exists(adata, (layout.CROSS_VALIDATION, key)):
        yield Picture(pl.cross_validation, adata, "Deviance on held-out data, above the best model's.", key=key)
        yield Table("Scores on held-out data", get.cross_validation(adata, key=key))
    yield Table("Recovery (%), correlation and deviance on the fitted counts", get.metrics(adata, key=key))
    yield Table("Convergence and founders", get.convergence(adata, key=key))
    if not fitted.fit.relative:
        yield Table("Scale factors: cells in the culture for each sequenced cell", get.scale_factors(adata))


def _rates(fitted: Fitted) -> Iterator[Block]:
    adata, key, growth = fitted.adata, fitted.key, fitted.growth.lower()
    rates, (groups, which) = fitted.sampled_rates, _largest_groups(fitted, MAX_GROUP_ROWS)
    yield Note(
        f"Rates are per cell and {fitted.clock.per}: differentiation along each edge, and {growth} in each state. "
        f"A value in square brackets rests on fewer than {MIN_SUPPORT} sequenced cells, and should not be interpreted."
    )
    if fitted.fit.network.n_edges:
        caption = f"All cells together: {growth} in the states, differentiation on the arrows."
        yield Picture(pl.rate_graph, adata, caption, key=key)
        caption = f"Every rate of every group. A cross marks too few cells.{which}"
        yield Picture(pl.rate_matrix, adata, caption, groups=groups, key=key)

    # The rates in which the groups lie farthest apart, edges and growth in turn.
    backed = rates["rate"].where(rates["supported"]).groupby([rates["source"], rates["target"]], sort=False)
    spread = (backed.max() - backed.min()).fillna(-1)
    rank = spread.groupby([a == b for a, b in spread.index]).rank(method="first", ascending=False)
    best = spread.index[rank.rank(method="first") <= MAX_RATE_PANELS // min(len(fitted.arms), 4)]
    caption = "Each rate over time" + (", with its interval." if "ci_low" in rates else ".")
    caption += f" The {len(best)} rates that vary most are shown." if len(best) < len(spread) else ""
    yield Picture(pl.rates_over_time, adata, caption, rates=list(best), key=key)
    if fitted.fit.types is not None and not fitted.fit.relative:
        if fitted.fit.data.arms is None:  # or else it is shown among their differences
            cells = pd.Series(fitted.fit.observed[-1].sum(axis=0), fitted.fit.network.states)
            states = [state for state in fitted.states(None) if state in cells.nlargest(MAX_STATE_PANELS).index]
            caption = f"Division, death and net growth. Hollow bars are decided by the prior, not by the data.{which}"
            yield Picture(pl.turnover, adata, caption, groups=groups, states=states, key=key)
        yield Table(f"Division and death, {fitted.clock.per}", get.turnover(adata, key=key))

    details = f", {fitted.clock.per}"
    if "ci_low" in rates:
        details += f", with {_store.params(adata, (layout.BOOTSTRAP, key))['level'] * 100:g}% intervals"
    by_group, (groups, which) = rates.groupby(["group", "arm"]), _largest_groups(fitted, MAX_GROUP_TABLES)
    for row in fitted.rows([BACKGROUND, *groups]):
        yield Table(f"Rates of “{fitted.label(*row)}”{details}", _by_time(fitted, by_group.get_group(row)))
    if which:
        yield Note(f"{which} cl.get.rates has them all.")


def _by_time(fitted: Fitted, rates: pd.DataFrame) -> pd.DataFrame:
    """One group's rates, with a column for each time."""
    entry = rates["rate"].map(_decimal)
    if "ci_low" in rates:
        entry += " (" + rates["ci_low"].map(_decimal) + " to " + rates["ci_high"].map(_decimal) + ")"
    entry = entry.where(rates["supported"], "[" + entry + "]")
    first = rates[rates["time"] == rates["time"].iloc[0]]
    names = [
        f"{source} relative growth" if relative else rate_name(source, target)
        for source, target, relative in first[["source", "target", "relative"]].to_numpy()
    ]
    return pd.DataFrame(
        {"rate": names} | {fitted.clock.at(time): list(at) for time, at in entry.groupby(rates["time"])}
    )


def _decimal(rate: float) -> str:
    return f"{rate:z.3f}".replace("-", "−")


def _fates(fitted: Fitted, key: str) -> Iterator[Block]:
    adata, params = fitted.adata, _store.params(fitted.adata, (layout.SIMULATION, key))
    fates, (groups, which) = get.fates(adata, key=key), _largest_groups(fitted, MAX_GROUP_ROWS)
    shown = {"groups": groups, "key": key}
    if not fitted.fit.network.n_edges:
        yield Note("With one state there are no fates to tell apart. These are the chances that a clone grows large.")
    elif "observed" in fates and fates["observed"].notna().any():
        caption = f"The share of each group's clones that have each fate, among the clones that were seen.{which}"
        yield Picture(pl.realisation, adata, caption, **shown)
    caption = (
        f"The chance that any founder, seen or not, ever holds {counted(params['min_cells'], 'cell')} of a fate at "
        f"once, from {counted(params['n_trials'], 'simulated clone')}. "
        f"It cannot be checked against the real clones.{which}"
    )
    yield Picture(pl.realisation, adata, caption, among="founders", **shown)
    if fitted.fit.network.n_edges:
        caption = f"Divisions before the first cell of each fate.{which}"
        yield Picture(pl.divisions, adata, caption, **(shown if which else {"key": key}))
        first = _store.lineage(adata).times[0]
        caption = f"What the progenitors of {fitted.clock.at(first)} are expected to become. Other cells are grey."
        yield Picture(pl.fate_probabilities, adata, caption, time=first, key=key)
        yield Table(
            f"Potency of each group, counting fates that reach {counted(params['min_cells'], 'cell')}",
            get.potency(adata, key=key),
        )
    yield Table("Fates, divisions and arrival times", fates)


def _largest_groups(fitted: Fitted, limit: int) -> tuple[list[str], str]:
    """Up to ``limit`` groups in their order, then the background; and a sentence if some are left out."""
    kept = {*fitted.largest(limit), BACKGROUND}
    groups = [group for group in fitted.groups(None) if group in kept]
    return groups, f" The {limit} largest groups are shown." if len(fitted.words) > limit else ""
