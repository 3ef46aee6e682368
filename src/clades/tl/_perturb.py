from __future__ import annotations

from collections.abc import Sequence
from numbers import Real
from typing import Any

import numpy as np
import pandas as pd

from .. import _store
from .._checks import listing, positions, warn, whole_number
from .._docs import documented
from .._sequence.perturbation import Treatment, run_perturbation
from .._sequence.records import Source
from .._store import layout
from .._torch import find_device
from .._types import Data, Floats, Ints, Seed
from ._outcome import select_cells
from ._sequence_inputs import model_steps, single_time
from ._trained import read_trained

MAX_GENES = 200


@documented
def perturb(
    adata: Data,
    *,
    knock_out: str | Sequence[str] = (),
    overexpress: str | Sequence[str] = (),
    time: Any = None,
    factor: float = 5.0,
    fates: str | Sequence[str] | None = None,
    n_controls: int = 99,
    max_clones: int = 2000,
    key: str = "default",
    layer: str | None = None,
    device: str = "cpu",
    n_jobs: int | None = None,
    rng: Seed = 0,
    key_added: str | None = None,
    copy: bool = False,
) -> Data | None:
    """Knock out or over-express genes in silico, generate the later expression, and predict fate again.

    The result suggests hypotheses. It does not show cause: a gene that only marks a fate shifts the prediction too.

    Parameters
    ----------
    adata
        After :func:`clades.tl.predict_fate` on genes. Its expression is not changed.
    knock_out, overexpress
        The genes to set to zero, and those to multiply by ``factor``, all at once.
    time
        One of the model's input times; by default the first. Clones with cells at that time are perturbed.
    factor
        What over-expression multiplies each cell's amount by, before the logarithm.
    fates
        Perturb only the clones whose real fate is one of these.
    n_controls
        Sets of random genes of like expression that get the same treatment.
    max_clones
        Perturb a random sample of this many clones, if there are more. Every control set is run on each.
    key
        The name of the fate model.
    layer
        The layer that now holds the values that the model was trained on, if they have moved.
    %(device)s
    n_jobs
        Folds to work on at once; by default one for each core.
    %(rng)s
    key_added
        The name of this result; by default ``key``.
    %(copy)s

    Notes
    -----
    Writes ``uns["clades"]["perturbation"]``. Read it with :func:`clades.get.perturbation`,
    :func:`clades.get.perturbation_tests` and :func:`clades.get.perturbed_expression`.
    """
    whole_number("n_controls", n_controls, 1, 1000)
    whole_number("max_clones", max_clones, 1)
    adata = adata.copy() if copy else adata
    ref = (layout.PERTURBATION, key if key_added is None else key_added)
    _store.exists(adata, ref)  # refuses a bad key before the work
    trained = read_trained(adata, key, layer, find_device(device))
    record = trained.record
    genes, factors = _treatment(record.source, knock_out, overexpress, factor)
    when = float(record.times[0]) if time is None else single_time(adata, "time", time)
    if not np.isclose(when, record.times).any():
        raise ValueError(f"The model does not read time {when:g}. Choose `time` from: {listing(record.times)}.")
    step = int(np.abs(record.times - when).argmin())
    treated = trained.profiles.seen[trained.clones, step]
    if fates is not None:
        treated &= np.isin(trained.observed, positions("fate", fates, record.fates))
    if not treated.any():
        raise ValueError(f"None of these clones has cells at time {when:g}. Choose another `time` or other `fates`.")
    if len(unread := np.setdiff1d(genes, trained.genes)):
        warn(f"The model does not read {listing(record.source.names[unread])}, whose expression hardly varies.")

    later_times = np.append(record.times[step + 1 :], min(record.fate_time, trained.sampled[-1]))
    at = model_steps(np.append(when, later_times), trained.sampled)
    if later_times[-1] <= record.times[-1]:
        at[-1] = len(trained.sampled) + len(at)  # no cells were sampled after the inputs
    shows_outcome = select_cells(adata, _store.params(adata, (layout.FATE_PREDICTION, key)).get("among") or {})
    treatment = Treatment(genes, factors, treated, step, at, later_times, shows_outcome)
    result = run_perturbation(trained, treatment, n_controls=n_controls, max_clones=max_clones, rng=rng, n_jobs=n_jobs)
    if len(unlinked := np.setdiff1d(later_times[:-1], result.later_times)):
        warn(f"Too few clones link time {when:g} to {listing(unlinked)}, so expression there is left as seen.")
    names = record.source.names
    params = {"knock_out": names[genes[factors == 0]], "overexpress": names[genes[factors > 0]], "time": when}
    params |= {"factor": factor, "fates": fates, "n_controls": n_controls, "max_clones": max_clones}
    params |= {"key": key, "rng": rng}
    _store.save(adata, ref, result, params=params, parents=[(layout.FATE_PREDICTION, key)])
    return adata if copy else None


def _treatment(source: Source, knock_out: Any, overexpress: Any, factor: float) -> tuple[Ints, Floats]:
    """The genes, and what each is multiplied by."""
    if not isinstance(factor, Real) or not 0 < factor <= 1e6:
        raise ValueError(f"`factor` must be a number above 0 and at most a million, not {factor!r}.")
    if source.scale == "scaled":
        raise ValueError(
            "The model was trained on scaled values, in which zero is not the absence of a gene. "
            "Run `cl.tl.predict_fate` on counts or logged values."
        )
    off, up = (pd.unique(positions("gene", genes, source.names)) for genes in (knock_out, overexpress))
    if len(both := np.intersect1d(off, up)):
        raise ValueError(f"{listing(source.names[both])} cannot be both knocked out and over-expressed.")
    if not 1 <= len(off) + len(up) <= MAX_GENES:
        raise ValueError(f"Name from 1 to {MAX_GENES} genes in `knock_out` and `overexpress`.")
    return np.concatenate([off, up]), np.repeat([0.0, factor], [len(off), len(up)])
