"""The rate equation solved exactly, with its derivatives.

Between knots ``A(t)`` is linear, so the Taylor terms of ``x' = x A`` obey a two-term recurrence. It is summed until
a bound on the next term is negligible; derivatives with respect to the rates obey the same recurrence with a source.
"""

from __future__ import annotations

import numba
import numpy as np

from .._types import Floats, Ints
from .model import Network, RateCurves, knot_weights

MAX_STEP_NORM = 6.0  # larger steps need fewer terms in all, but lose digits to cancellation
TOLERANCE = 1e-10


class Propagator:
    """Carries cells from ``start_time`` to ``times`` under rates given at ``knots``."""

    def __init__(self, network: Network, knots: Floats, start_time: float, times: Floats) -> None:
        inner = knots[(knots > start_time) & (knots < times.max())]
        self._stops = np.unique(np.concatenate([[start_time], inner, times])).astype(float)
        self._weights = knot_weights(knots, self._stops)
        self._wanted = np.searchsorted(self._stops, times)
        self._source, self._target = network.source.astype(np.int64), network.target.astype(np.int64)

    def __call__(self, values: Floats, initial: Floats, *, derivatives: bool = False) -> Floats:
        """Batch × times × states × columns, from ``values`` (batch × knots × rates) and ``initial``.

        ``initial`` is batch × states × columns. With ``derivatives``, one more column follows for each knot and
        rate: the derivative of the first column.
        """
        batch, n_states, width = initial.shape
        columns = width + (values[0].size if derivatives else 0)
        out = np.zeros((batch, len(self._stops), n_states, columns))
        out[:, 0, :, :width] = initial
        rates = np.ascontiguousarray(self._weights @ values)
        _advance(rates, self._stops, self._weights, self._source, self._target, width, out, np.empty((3, n_states, columns)))
        return out[:, self._wanted]


def trajectories(network: Network, curves: RateCurves, initial: Floats, start_time: float, times: Floats) -> Floats:
    """Cells as ... × times × states, from ``initial`` (... × states) at ``start_time``."""
    n_states = initial.shape[-1]
    values = curves.values.reshape(-1, *curves.values.shape[-2:])
    cells = Propagator(network, curves.knots, start_time, times)(values, initial.reshape(-1, n_states, 1))
    return cells.reshape(*initial.shape[:-1], len(times), n_states).clip(min=0)


@numba.njit(cache=True, nogil=True, fastmath={"contract", "reassoc"}, error_model="numpy")
def _advance(
    rates: Floats, stops: Floats, weights: Floats, source: Ints, target: Ints, width: int, out: Floats, terms: Floats
) -> None:
    n_edges, n_states, n_rates, n_knots = len(source), out.shape[2], rates.shape[2], weights.shape[1]
    # Each rate is one entry of A off or on the diagonal; `now` holds them at the start of a step, `slope` their change.
    now, slope, norms = np.empty(n_rates), np.empty(n_rates), np.empty(n_states)
    for b in range(out.shape[0]):
        for stop in range(1, len(stops)):
            first, last = n_knots, 0
            for knot in range(n_knots):
                if weights[stop - 1, knot] > 0 or weights[stop, knot] > 0:
                    first, last = min(first, knot), knot
            active = min(out.shape[3], width + (last + 1) * n_rates)  # later knots have had no effect yet
            before, after, total = rates[b, stop - 1], rates[b, stop], out[b, stop]
            for s in range(n_states):
                norms[s] = max(abs(before[n_edges + s]), abs(after[n_edges + s]))
                for c in range(active):
                    total[s, c] = out[b, stop - 1, s, c]
            for e in range(n_edges):
                norms[source[e]] += 2 * max(abs(before[e]), abs(after[e]))
            norm = 0.0
            for s in range(n_states):
                norm = max(norm, norms[s] * (stops[stop] - stops[stop - 1]))
            n_steps = 1 + int(min(norm / MAX_STEP_NORM, 1e5))
            h = (stops[stop] - stops[stop - 1]) / n_steps
            for step in range(n_steps):
                for r in range(n_rates):
                    slope[r] = h * (after[r] - before[r]) / n_steps
                    now[r] = h * before[r] + step * slope[r]
                drift = 0.0
                for r in range(n_rates):
                    drift = max(drift, 2 * abs(slope[r]))
                for e in range(n_edges):
                    now[n_edges + source[e]] -= now[e]
                    slope[n_edges + source[e]] -= slope[e]
                for s in range(n_states):
                    for c in range(active):
                        terms[0, s, c], terms[2, s, c] = total[s, c], 0.0
                n, bound, previous_bound = 0, 1.0, 0.0
                while n < 4 or (bound + previous_bound > TOLERANCE and n < 100):
                    current, new, previous = terms[n % 3], terms[(n + 1) % 3], terms[(n + 2) % 3]
                    n += 1
                    for s in range(n_states):
                        a0, a1 = now[n_edges + s] / n, slope[n_edges + s] / n
                        for c in range(active):
                            new[s, c] = a0 * current[s, c] + a1 * previous[s, c]
                    for e in range(n_edges):
                        a0, a1, into, x0, x1 = now[e] / n, slope[e] / n, new[target[e]], current[source[e]], previous[source[e]]
                        for c in range(active):
                            into[c] += a0 * x0[c] + a1 * x1[c]
                    for knot in range(first, last + 1 if active > width else 0):
                        w1 = h * (weights[stop, knot] - weights[stop - 1, knot]) / n_steps
                        w0 = h * weights[stop - 1, knot] + step * w1
                        column = width + knot * n_rates
                        for e in range(n_edges):
                            flow = (w0 * current[source[e], 0] + w1 * previous[source[e], 0]) / n
                            new[source[e], column + e] -= flow
                            new[target[e], column + e] += flow
                        for s in range(n_states):
                            new[s, column + n_edges + s] += (w0 * current[s, 0] + w1 * previous[s, 0]) / n
                    for s in range(n_states):
                        for c in range(active):
                            total[s, c] += new[s, c]
                    bound, previous_bound = (norm / n_steps * bound + drift * previous_bound) / n, bound
