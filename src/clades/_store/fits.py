"""Loading fits, their draws and their simulations, from this format and from earlier ones."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass, replace

from .._branching.study import Simulation
from .._checks import listing, say, warn
from .._rates.fit import RateFit
from .._rates.handling import Handling, Sampling
from .._rates.model import Model, RateCurves
from .._rates.uncertainty import Draws
from .._types import Data, Floats
from . import layout
from .cells import read_times
from .results import exists, is_subset, load

_NOTED: ContextVar[list[str] | None] = ContextVar("noted", default=None)


@dataclass(frozen=True)
class _Format1:
    """What format 1 holds in place of a model, for a fit and for its draws."""

    curves: RateCurves
    initial: Floats
    founders: Floats
    scale: Floats


def stored_fit(data: Data, key: str) -> RateFit:
    """A fit, whether or not cells have been dropped since."""
    fit = load(data, (layout.RATES, key), RateFit)
    if fit.models is not None:
        return fit
    old = load(data, (layout.RATES, key), _Format1)
    return replace(
        fit,
        models=[Model.of_groups(fit.network, fit.options.start_time, **vars(old))],
        relative=fit.given_scale is None,
        sampling=None if fit.given_scale is None else Sampling.of_totals(fit.data, old.scale[-1]),
        handling=Handling.unknown(fit.data),
        options=replace(fit.options, likelihood="totals"),
    )


def stored_draws(data: Data, key: str, fit: RateFit) -> Draws:
    """The bootstrap draws of ``fit``."""
    draws = load(data, (layout.BOOTSTRAP, key), Draws)
    if draws.models is not None:
        return draws
    old = load(data, (layout.BOOTSTRAP, key), _Format1)
    return replace(draws, models=[Model.of_groups(fit.network, fit.start_time, **vars(old))], times=fit.times)


@contextmanager
def subsets_welcome() -> Iterator[None]:
    """Inside, a result that was made from more cells gives no warning. One line at the end says what is shown."""
    if _NOTED.get() is not None:
        yield
        return
    noted: list[str] = []
    token = _NOTED.set(noted)
    try:
        yield
    finally:
        _NOTED.reset(token)
    if noted:
        say("This shows the fit to all the cells. For this subset's own rates, run `cl.tl.fit_rates` on it.")


def _note_subset(message: str) -> None:
    if (noted := _NOTED.get()) is None:
        warn(message)
    else:
        noted.append(message)


def load_fit(data: Data, key: str) -> tuple[RateFit, Draws | None]:
    """A fit, and its bootstrap draws if there are any."""
    fit = stored_fit(data, key)
    if is_subset(data, (layout.RATES, key)):
        _note_subset(
            "These rates were fitted before cells were dropped. Run `cl.tl.fit_rates` again for this subset's own."
        )
    return fit, stored_draws(data, key, fit) if exists(data, (layout.BOOTSTRAP, key)) else None


def load_whole_fit(data: Data, key: str) -> RateFit:
    """A fit, provided that ``data`` still holds all the cells that it was made from."""
    fit = stored_fit(data, key)
    if is_subset(data, (layout.RATES, key)):
        raise ValueError(
            "Cells have been dropped since the rates were fitted. Run `cl.tl.fit_rates` on this subset first."
        )
    return fit


def load_simulation(data: Data, key: str) -> Simulation:
    """The stored trials."""
    result = load(data, (layout.SIMULATION, key), Simulation)
    if is_subset(data, (layout.SIMULATION, key)):
        _note_subset(
            "These fates were simulated before cells were dropped. Fit and simulate again for this subset's own."
        )
    return result


def fit_times(data: Data, fit: RateFit, times: object) -> Floats:
    """The times that a user asks for, within the range that was fitted."""
    if times is None:
        return fit.times
    wanted, slack = read_times(data, times), 1e-9 * (fit.times[-1] - fit.start_time)
    outside = (wanted < fit.start_time - slack) | (wanted > fit.times[-1] + slack)
    if outside.any() or not len(wanted):
        raise ValueError(
            f"The fit covers the times from {fit.start_time:g} to {fit.times[-1]:g}, "
            f"not {listing(wanted[outside]) or 'none'}. Ask for times in that range."
        )
    return wanted.clip(fit.start_time, fit.times[-1])
