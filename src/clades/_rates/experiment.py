"""An experiment set up for fitting: its groups, and all its cells as the background."""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from .._checks import listing
from .._clones.labels import BACKGROUND
from .._clones.lineage import CloneCounts
from .._parallel import one_blas_thread
from .._types import Floats, Ints, Labels
from .design import Design, Estimate
from .detection import ROUGH_ERROR, barcoded_shares, detection, dropped_by_size
from .fit import RateFit
from .fitting import Optimum, fit_groups
from .graph import check_graph
from .handling import Handling, Sampling
from .model import Model, RateCurves, StateGraph
from .options import FitOptions
from .tally import Tally, tally_background, tally_groups

MAX_PARAMETERS = 2_500  # of one group
MAX_MATRIX_ENTRIES = 10**8  # groups × parameters², which sets the solver's memory
MAX_STRAY_AT_START = 0.05


@dataclass(frozen=True)
class Experiment:
    """Everything that a fit starts from."""

    graph: StateGraph
    data: CloneCounts  # its states are the graph's
    scale: Floats | None  # by library
    groupby: str
    groups: Labels  # without the background
    clone_group: Ints
    options: FitOptions
    handling: Handling
    held_out_time: float | None = None  # its counts are ignored

    @classmethod
    def checked(
        cls,
        graph: StateGraph,
        data: CloneCounts,
        scale: Floats | None,
        groupby: str,
        groups: Labels,
        clone_group: Ints,
        options: FitOptions,
        handling: Handling | None = None,
    ) -> Experiment:
        """Match the counts to the graph, and refuse what cannot be fitted."""
        check_times(data.times, options)
        check_graph(graph, data.states)
        if BACKGROUND in groups:
            raise ValueError(f"{BACKGROUND!r} names all cells together. Rename that value of {groupby!r}.")
        counted = (data.sizes > 0) & (clone_group >= 0)
        if not counted.any():
            raise ValueError(
                f"No barcoded cell has a time, a state and a value in {groupby!r}. Choose another `groupby`."
            )
        if (unfounded := counted & (data.founders <= 0)).any():
            raise ValueError(
                f"{listing(data.clones[unfounded])} has cells but no founders. Give its number of barcodes."
            )
        used = np.unique(clone_group[counted])
        clone_group = np.where(counted, np.searchsorted(used, clone_group), -1)
        data = data.on_states(graph.network.states)
        self = cls(graph, data, scale, groupby, groups[used], clone_group, options, handling or Handling.unknown(data))
        self._check_start()
        return self

    @classmethod
    def of(cls, fit: RateFit) -> Experiment:
        """The experiment that was fitted."""
        groups = (fit.groupby, fit.groups[:-1], fit.clone_group)
        return cls(fit.graph, fit.data, fit.given_scale, *groups, fit.options, fit.handling)

    @cached_property
    def design(self) -> Design:
        return Design(self.graph, self.data, self.scale, self.options, self.handling.measured)

    @cached_property
    def tallies(self) -> list[Tally]:
        """The groups, then the background."""
        data, groups = self.data, tally_groups(self.data, self.clone_group, len(self.groups))
        everyone, barcoded = tally_background(data), data.barcoded.sum(axis=1) + 1e-9
        read, whole = (np.bincount(data.library_sample, barcoded / d, len(data.samples)) for d in (1, self.detection))
        tallies = [
            replace(groups, read=groups.read * self.detection),
            replace(everyone, seen=everyone.seen * np.divide(read, whole, out=np.ones(len(read)), where=whole > 0)),
        ]
        kept = (data.library_time != self.held_out_time)[:, None] & (self.handling.measured > 0)
        return [replace(tally, counts=tally.counts * kept, weight=tally.weight * kept) for tally in tallies]

    @cached_property
    def detection(self) -> Floats:
        """By library, for the fit to totals. Totals that were given as such do not tell which cells had a barcode."""
        if self.scale is None or self.handling.barcoded_only or self.data.totals:
            return np.ones(len(self.data.background))
        return detection(self.data, barcoded_shares(self.data, dropped_by_size(self.data), ROUGH_ERROR))

    @cached_property
    def barcoded(self) -> Floats:
        """Libraries × states: the cells of all clones."""
        return self.data.barcoded

    @cached_property
    def strata(self) -> Ints:
        """By clone: its group and sample. Clones without a counted cell are set apart."""
        return np.where(
            self.data.sizes > 0, (self.clone_group + 1) * len(self.data.samples) + self.data.clone_sample + 1, 0
        )

    def deal(self, n_folds: int, rng: np.random.Generator) -> list[Ints]:
        """The clones of each fold, dealt in turn within each group and sample."""
        order = np.lexsort((rng.random(len(self.strata)), self.strata))
        order = order[np.bincount(self.strata)[self.strata[order]] > 1]  # a lone clone is always trained on
        return [order[fold::n_folds] for fold in range(n_folds)]

    @cached_property
    def optima(self) -> list[Optimum]:
        """The fit to totals of the groups together, then of the background."""
        groups, everyone = self.tallies
        with one_blas_thread():
            background = fit_groups(self.design, everyone)
            return [fit_groups(self.design, groups, self.curves_of(background)), background]

    @cached_property
    def estimate(self) -> Estimate:
        return self.join([optimum.theta for optimum in self.optima], self.tallies)

    def fit(self) -> RateFit:
        """The fit to totals."""
        self.check_size()
        sampling = Sampling.of_totals(self.data, self.design.scale)
        return RateFit(
            graph=self.graph,
            groupby=self.groupby,
            groups=np.array([*self.groups, BACKGROUND], dtype=object),
            models=[self.model_of(self.estimate)],
            relative=self.scale is None,
            sampling=None if self.scale is None else sampling.only_of(self.handling.measured, self.detection),
            given_scale=self.scale,
            handling=self.handling,
            data=self.data,
            clone_group=self.clone_group,
            observed=np.concatenate([tally.counts for tally in self.tallies]) * ~self.design.absent,
            options=self.options,
            converged=np.concatenate([optimum.converged for optimum in self.optima]),
            iterations=np.concatenate([np.full(len(o.converged), o.iterations) for o in self.optima]),
        )

    def model_of(self, estimate: Estimate) -> Model:
        return Model.of_groups(self.graph.network, self.options.start_time, **vars(estimate))

    def curves_of(self, background: Optimum) -> RateCurves:
        """The background's rates, as the penalty on the groups' mean needs them."""
        return RateCurves(self.design.knots, self.design.rate_values(background.theta)[0])

    def join(self, thetas: list[Floats], tallies: list[Tally]) -> Estimate:
        """The groups' and the background's parameters as one estimate."""
        parts = [self.design.estimate(theta, tally) for theta, tally in zip(thetas, tallies, strict=True)]
        values, *rest = map(
            np.concatenate, zip(*((p.curves.values, p.initial, p.founders, p.scale) for p in parts), strict=True)
        )
        return Estimate(RateCurves(self.design.knots, values), *rest)

    def check_size(self) -> None:
        size = self.design.size
        if size > MAX_PARAMETERS:
            raise ValueError(
                f"Each group would have {size:,} parameters; the limit is {MAX_PARAMETERS:,}. "
                'Merge states, drop edges or use `mode="constant"`.'
            )
        if len(self.groups) > (most := MAX_MATRIX_ENTRIES // size**2):
            raise ValueError(
                f"{self.groupby!r} has {len(self.groups):,} groups; the limit for this graph and mode is {most:,}. "
                "Choose a coarser `groupby`."
            )

    def _check_start(self) -> None:
        at_start = self.data.background[self.data.library_time == self.options.start_time].sum(axis=0)
        stray = at_start.sum() - at_start[self.graph.roots].sum()
        if (self.options.likelihood, self.options.initial) == (
            "totals",
            "root",
        ) and stray > MAX_STRAY_AT_START * at_start.sum():
            raise ValueError(
                f"{stray / at_start.sum():.0%} of the cells sampled at `start_time` ({self.options.start_time:g}) are "
                'outside the root. Pass `initial="first_time"` or `initial="fit"`, or an earlier `start_time`.'
            )


def check_times(times: Floats, options: FitOptions) -> None:
    """Refuse sampling times from which no rates follow."""
    start_time = options.start_time
    if len(times) < 2 and (options.likelihood == "totals" or not times.max(initial=start_time) > start_time):
        raise ValueError(
            f"There is only time {listing(times)}. Totals need cells from at least two times, and single clones from "
            f"one time after barcoding (`start_time`, now {start_time:g}). Check `time_key` in `cl.pp.setup`."
        )
    if not start_time <= times[0]:
        raise ValueError(
            f"Cells were sampled at time {times[0]:g}, before `start_time` ({start_time:g}). "
            "Set `start_time` to the time of barcoding."
        )
