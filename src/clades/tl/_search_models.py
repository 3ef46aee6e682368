from __future__ import annotations

from collections.abc import Mapping, Sequence
from numbers import Real
from typing import Any

import numpy as np

from .. import _matrices, _store
from .._checks import as_list, one_of, whole_number
from .._docs import documented
from .._parallel import seeds
from .._sequence.cross_fitting import Problem
from .._sequence.records import ACTIVATIONS, CELLS, Architecture, Source, Table
from .._sequence.search import draw_settings, expression_losses, fate_losses, run_search
from .._sequence.sequences import assign_folds
from .._store import layout
from .._torch import find_device
from .._types import Data, Seed
from ._encode import encoder_settings
from ._outcome import Question, read_outcome
from ._predict_expression import expression_problem, expression_times, predicted_columns
from ._sequence_inputs import read_sequences, read_source

N_FOLDS = 5  # one of them is the test set
MAX_VALUES = 10  # for each setting
SPACE: dict[str, Sequence[Any]] = {
    "preprocessing": _matrices.PREPROCESSING,
    "n_genes": (1000, 500, 2000),
    "network": CELLS,
    "depth": (1, 2),
    "width": (32, 16, 64),
    "activation": ACTIVATIONS,
}


@documented
def search_models(
    adata: Data,
    *,
    task: str = "fate",
    times: Any = None,
    time: Any = None,
    fates: Sequence[str] | None = None,
    fate_key: str | None = None,
    fate_time: Any = None,
    outcome: str | None = None,
    among: Mapping[str, Any] | None = None,
    use_rep: str | None = None,
    layer: str | None = None,
    tags: Sequence[str] | None = None,
    space: Mapping[str, Sequence[Any]] | None = None,
    n_trials: int = 20,
    max_seconds: float = 600.0,
    device: str = "cpu",
    n_jobs: int | None = None,
    rng: Seed = 0,
    key_added: str = "default",
    copy: bool = False,
) -> Data | None:
    """Search over preprocessing and the network's type, depth, width and activation.

    The defaults are tried first, then other settings at random. All trials use the same clones. They are ranked by
    their loss on validation clones (for fate, that of the networks alone), and a fifth of the clones is kept out of
    both training and ranking.

    Parameters
    ----------
    %(after_setup)s
    task
        ``"fate"``, or ``"expression"``, in which preprocessing is not searched because it changes what is predicted.
    times, fates, fate_key, fate_time, outcome, among, use_rep, layer, tags
        As in :func:`clades.tl.predict_fate`.
    time
        For ``"expression"``, the time to predict.
    space
        Values to try in place of the usual ones, for any of ``preprocessing``, ``n_genes``, ``network``, ``depth``,
        ``width`` and ``activation``.
    n_trials, max_seconds
        The budget: at most this many trials, and none started after this long.
    %(device)s
    n_jobs
        Trials to run at once through joblib; by default one for each core.
    %(rng)s
    %(key_added)s
    %(copy)s

    Notes
    -----
    Writes ``uns["clades"]["model_search"]``. Read it with :func:`clades.get.model_search`.
    """
    one_of("task", task, ("fate", "expression"))
    whole_number("n_trials", n_trials, 1, 10_000)
    if not isinstance(max_seconds, Real) or not max_seconds >= 0:
        raise ValueError(f"`max_seconds` must be a number of seconds, not {max_seconds!r}.")
    if any(given is not None for given in ([time] if task == "fate" else [fates, fate_key, fate_time, outcome, among])):
        raise ValueError(
            '`time` goes with `task="expression"`; `fates`, `fate_key`, `fate_time`, `outcome` and `among` with '
            '`task="fate"`.'
        )
    adata = adata.copy() if copy else adata
    _store.exists(adata, (layout.MODEL_SEARCH, key_added))  # refuses a bad key before the work
    if encoded := encoder_settings(adata, use_rep):
        use_rep, layer = None, encoded[0]
    where, (split_seed, draw_seed, fit_seed) = find_device(device), seeds(rng, 3)
    cells, sequences, tag_keys = read_sequences(adata, tags)
    source, raw = read_source(adata, use_rep, layer, "none")
    options = _options(space or {}, source, task)
    by_preprocessing = {name: _matrices.transform(raw, source.scale, name) for name in options["preprocessing"]}

    if task == "fate":
        question = Question(times, outcome, fates, fate_key, fate_time, among)
        asked = read_outcome(adata, cells, sequences, question, N_FOLDS)
        at, clones, is_genes = asked.times, asked.clones, source.use_rep is None
        fold = assign_folds(sequences.family[clones], asked.label, N_FOLDS, np.random.default_rng(split_seed))
        problems = {
            name: Problem(matrix, is_genes, sequences, at, sequences.profiles(matrix, at, clones), clones, fold)
            for name, matrix in by_preprocessing.items()
        }
    else:
        at, held_out = expression_times(adata, cells, time, times)
        ((name, matrix),) = by_preprocessing.items()
        columns = predicted_columns(source, matrix, None, Architecture.n_genes, len(sequences.names))
        problem, target = expression_problem(source, matrix, sequences, at, held_out, columns, N_FOLDS, split_seed)
        problems = {name: problem}

    def trial(settings: dict[str, Any]) -> tuple[float, float]:
        shape = Architecture(**{name: value for name, value in settings.items() if name != "preprocessing"})
        if task == "fate":
            return fate_losses(problems[settings["preprocessing"]], asked.label, shape, fit_seed, where)
        return expression_losses(problems[settings["preprocessing"]], target, shape, fit_seed, where)

    table = run_search(trial, draw_settings(options, n_trials, np.random.default_rng(draw_seed)), max_seconds, n_jobs)
    params = {"task": task, "times": cells.times[at], "time": time, "fates": fates, "fate_key": fate_key}
    params |= {"use_rep": use_rep, "layer": layer, "tags": tag_keys, "space": options, "n_trials": n_trials}
    params |= {"fate_time": fate_time, "outcome": outcome, "among": among, "max_seconds": max_seconds, "rng": rng}
    _store.save(adata, (layout.MODEL_SEARCH, key_added), Table(table), params=params, parents=[layout.SETUP])
    return adata if copy else None


def _options(space: Mapping[str, Any], source: Source, task: str) -> dict[str, list[Any]]:
    """The values to try, without those that cannot differ on this source."""
    options = {name: list(values) for name, values in SPACE.items()}
    if source.scale not in _matrices.UNLOGGED or task == "expression":
        options["preprocessing"] = ["log"]
    available = 0 if source.use_rep is not None else len(source.names)
    options["n_genes"] = list({min(n, available): n for n in reversed(options["n_genes"])}.values())
    options["n_genes"].sort(key=SPACE["n_genes"].index)
    for name, values in space.items():
        one_of("setting in `space`", name, SPACE)
        options[name] = list(dict.fromkeys(as_list(values)))
        most = 1 if (name, task) == ("preprocessing", "expression") else MAX_VALUES
        if not 1 <= len(options[name]) <= most:
            raise ValueError(f"`space[{name!r}]` must hold at least one value and at most {most}.")
        for value in options[name]:
            if name == "preprocessing":
                one_of(name, value, _matrices.PREPROCESSING)
            else:
                Architecture(**{name: value})
    return options
