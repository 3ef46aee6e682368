"""The rate equation solved exactly, with its derivatives.

Between knots ``A(t)`` is linear, so the Taylor terms of ``x' = x A`` obey a two-term recurrence. It is summed until
the terms are negligible; derivatives with respect to the rates obey the same recurrence with a source.
"""

from __future__ import annotations

import numba
import numpy as np
from numba.extending import register_jitable

from .._parallel import over_rows
from .._types import Floats, Ints
from .model import Network, RateCurves, knot_weights

MAX_STEP_NORM = 12.0  # larger steps need fewer terms in all, but lose digits to cancellation
TOLERANCE = 1e-9  # of the first column; the others are its derivatives, and converge with it
LANES = 4  # columns are padded to whole vector registers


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
        out = np.zeros((batch, len(self._stops), n_states, _padded(columns) if columns > 1 else 1))
        out[:, 0, :, :width] = initial
        rates = np.ascontiguousarray(self._weights @ values)
        flat = out.reshape(batch, len(self._stops), -1)
        fixed = (self._stops, self._weights, self._source, self._target, width, derivatives)
        over_rows(lambda rows: _advance(rates[rows], *fixed, flat[rows]), flat)
        return out[:, self._wanted, :, :columns]


def trajectories(network: Network, curves: RateCurves, initial: Floats, start_time: float, times: Floats) -> Floats:
    """Cells as ... × times × states, from ``initial`` (... × states) at ``start_time``."""
    n_states = initial.shape[-1]
    values = curves.values.reshape(-1, *curves.values.shape[-2:])
    cells = Propagator(network, curves.knots, start_time, times)(values, initial.reshape(-1, n_states, 1))
    return cells.reshape(*initial.shape[:-1], len(times), n_states).clip(min=0)


@register_jitable
def _padded(columns: int) -> int:
    return -(-columns // LANES) * LANES


@numba.njit(cache=True, nogil=True, fastmath={"contract", "reassoc"}, error_model="numpy")
def _advance(
    rates: Floats,
    stops: Floats,
    weights: Floats,
    source: Ints,
    target: Ints,
    width: int,
    derivatives: bool,
    out: Floats,
) -> None:
    """Fill ``out`` (batch × stops × flattened states × columns) from its first stop.

    Indices are unsigned because numba's handling of negative ones would keep the inner loops from vectorising. A
    single column, as in most calls, has loops of its own, since entering a vector loop costs more than the sum.
    """
    u = np.uint64
    n_edges, n_rates, n_knots, size = len(source), rates.shape[2], weights.shape[1], out.shape[2]
    n_states = n_rates - n_edges
    row = size // n_states
    # The entries of h·A at the start of a step (`now`) and their change over it, edges first, then the diagonal.
    now, slope, outflow = np.empty(n_rates), np.empty(n_rates), np.empty(n_states)
    terms, total = np.empty(3 * size), np.empty(size)
    for b in range(out.shape[0]):
        for i in range(size):
            total[i] = out[b, 0, i]
        for stop in range(1, len(stops)):
            first, last = n_knots, 0
            for knot in range(n_knots if derivatives else 0):
                if weights[stop - 1, knot] > 0 or weights[stop, knot] > 0:
                    first, last = min(first, knot), knot
            reached = width + (last + 1) * n_rates  # later knots have had no effect yet
            active = u(min(row, _padded(reached)))
            span, norm, varies = stops[stop] - stops[stop - 1], 0.0, False
            for end in range(stop - 1, stop + 1):  # the largest row sum of |A|
                outflow[:] = 0
                for e in range(n_edges):
                    outflow[source[e]] += abs(rates[b, end, e])
                for s in range(n_states):
                    norm = max(norm, span * (abs(rates[b, end, n_edges + s] - outflow[s]) + outflow[s]))
            n_steps = 1 + int(min(norm / MAX_STEP_NORM, 1e5))
            h = span / n_steps
            for step in range(n_steps):
                for r in range(n_rates):
                    slope[r] = h * (rates[b, stop, r] - rates[b, stop - 1, r]) / n_steps
                    now[r] = h * rates[b, stop - 1, r] + step * slope[r]
                    varies |= slope[r] != 0
                for e in range(n_edges):
                    now[n_edges + source[e]] -= now[e]
                    slope[n_edges + source[e]] -= slope[e]
                for i in range(size):
                    terms[i], terms[size + i], terms[2 * size + i], total[i] = total[i], 0.0, 0.0, 0.0
                small = 0
                for n in range(1, 100):
                    current, new, previous, share = u((n - 1) % 3 * size), u(n % 3 * size), u((n + 1) % 3 * size), 1 / n
                    added, so_far = 0.0, 0.0
                    for s in range(n_states):
                        added += abs(terms[current + u(s * row)])
                        so_far += abs(total[u(s * row)])
                    small = 0 if added > TOLERANCE * so_far else small + 1
                    if small > varies:  # with a slope, a term depends on the two before it
                        break
                    if row == 1:
                        for i in range(u(size)):
                            total[i] += terms[current + i]
                            at = u(n_edges) + i
                            terms[new + i] = share * (now[at] * terms[current + i] + slope[at] * terms[previous + i])
                        for e in range(n_edges):
                            origin = u(source[e])
                            flow = now[e] * terms[current + origin] + slope[e] * terms[previous + origin]
                            terms[new + u(target[e])] += share * flow
                        continue
                    for s in range(n_states):
                        a0, a1, at = share * now[n_edges + s], share * slope[n_edges + s], u(s * row)
                        for i in range(at, at + active):
                            total[i] += terms[current + i]
                            terms[new + i] = a0 * terms[current + i] + a1 * terms[previous + i]
                    for e in range(n_edges):
                        a0, a1, origin, into = share * now[e], share * slope[e], u(source[e] * row), u(target[e] * row)
                        for c in range(active):
                            terms[new + into + c] += (
                                a0 * terms[current + origin + c] + a1 * terms[previous + origin + c]
                            )
                    for knot in range(first, last + 1):
                        w1 = share * h * (weights[stop, knot] - weights[stop - 1, knot]) / n_steps
                        w0 = share * h * weights[stop - 1, knot] + step * w1
                        column = new + u(width + knot * n_rates)
                        for r in range(n_rates):
                            origin = u((source[r] if r < n_edges else r - n_edges) * row)
                            flow = w0 * terms[current + origin] + w1 * terms[previous + origin]
                            if r < n_edges:
                                terms[column + u(target[r] * row + r)] += flow
                                flow = -flow
                            terms[column + origin + u(r)] += flow
            for i in range(size):
                out[b, stop, i] = total[i]
