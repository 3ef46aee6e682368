"""The user's choices for the neural mode."""

from __future__ import annotations

import json
from collections.abc import Mapping
from dataclasses import asdict, dataclass, fields
from numbers import Real
from typing import Any

import numpy as np

from .._checks import as_list, listing, one_of, whole_number

FIXED_STEP_SOLVERS = ("rk4", "midpoint")
ADAPTIVE_SOLVERS = ("dopri5", "dopri8", "bosh3", "adaptive_heun")
MAX_HIDDEN = 256

ONLY_ADAMW = ("learning_rate", "decay_at", "decay", "adjoint", "patience")
ADAMW = {"epochs": 1500}
PAPER = {
    "optimiser": "adamw",
    "start": "random",
    "inputs": "layer_norm",
    "time_input": False,
    "loss": "paper",
    "solver": "dopri5",
    "rtol": 1e-4,
    "atol": 1e-4,
    "patience": None,
}
# A random start has far to go. From the smooth fit, steps of that size would only undo it.
LEARNING_RATE = {"random": 1e-3, "smooth": 1e-6}


@dataclass(frozen=True)
class Settings:
    """See the page on the neural mode. A fit stores these by name, so names are part of the file format."""

    hidden: int = 32
    inputs: str = "log"
    time_input: bool = True
    start: str = "smooth"
    loss: str = "tethered"
    freedom: float = 0.5
    optimiser: str = "gauss_newton"
    epochs: int = 100
    tolerance: float = 0.1
    solver: str = "rk4"
    rtol: float = 1e-6
    atol: float = 1e-6
    adjoint: bool = False
    learning_rate: float = LEARNING_RATE["random"]
    decay_at: tuple[int, ...] = (200, 400, 600, 800, 1000)
    decay: float = 0.5
    patience: int | None = 50

    def __post_init__(self) -> None:
        one_of("kind of inputs", self.inputs, ("log", "layer_norm"))
        one_of("start", self.start, ("smooth", "random"))
        one_of("loss", self.loss, ("tethered", "paper"))
        one_of("optimiser", self.optimiser, ("gauss_newton", "adamw"))
        one_of("solver", self.solver, (*FIXED_STEP_SOLVERS, *ADAPTIVE_SOLVERS))
        whole_number("hidden", self.hidden, 1, MAX_HIDDEN)
        whole_number("epochs", self.epochs, 1)
        for epoch in self.decay_at:
            whole_number("decay_at", epoch, 1)
        if self.patience is not None:
            whole_number("patience", self.patience, 1)
        for name in ("freedom", "tolerance", "rtol", "atol", "learning_rate", "decay"):
            value = getattr(self, name)
            if not (isinstance(value, Real) and 0 < float(value) < np.inf):
                raise ValueError(f"The neural setting {name!r} must be a number above zero, not {value!r}.")
        for name in ("time_input", "adjoint"):
            if (value := getattr(self, name)) not in (True, False):
                raise ValueError(f"The neural setting {name!r} must be True or False, not {value!r}.")
        if self.optimiser == "gauss_newton" and (self.start == "random" or self.loss == "paper"):
            raise ValueError(
                "Gauss-Newton steps only refine the smooth fit. For a random start or the paper's loss, add "
                '`"optimiser": "adamw"` to `neural`.'
            )

    @classmethod
    def read(cls, given: Mapping[str, Any] | str | None) -> Settings:
        """The defaults, or the paper's recipe, with the user's changes."""
        if not (given is None or isinstance(given, str | Mapping)):
            raise TypeError(f'`neural` must be "paper" or a dict such as {{"hidden": 16}}, not {given!r}.')
        changes: dict[str, Any] = {"recipe": given} if isinstance(given, str) else dict(given or {})
        for name in changes:
            one_of("neural setting", name, ["recipe", *(field.name for field in fields(cls))])
        recipe = changes.pop("recipe", "default")
        one_of("neural recipe", recipe, ("default", "paper"))
        chosen: dict[str, Any] = (PAPER if recipe == "paper" else {}) | changes
        if chosen.get("optimiser") == "adamw":
            chosen = ADAMW | {"learning_rate": LEARNING_RATE.get(chosen.get("start", cls.start))} | chosen
        if "decay_at" in chosen:
            chosen["decay_at"] = () if chosen["decay_at"] is None else tuple(as_list(chosen["decay_at"]))
        self = cls(**chosen)
        if self.optimiser != "adamw" and (idle := [name for name in ONLY_ADAMW if changes.get(name)]):
            raise ValueError(f'Only AdamW uses {listing(idle)}. Add `"optimiser": "adamw"` to `neural`.')
        if self.solver in FIXED_STEP_SOLVERS and (idle := [name for name in ("rtol", "atol") if name in changes]):
            raise ValueError(f'Only adaptive solvers use {listing(idle)}. Add `"solver": "dopri5"` to `neural`.')
        return self

    def as_array(self) -> np.ndarray:
        """One JSON text, to be stored beside the weights."""
        return np.array([json.dumps(asdict(self), default=lambda number: number.item())])

    @classmethod
    def from_array(cls, stored: np.ndarray) -> Settings:
        chosen = json.loads(stored[0])
        return cls(**chosen | {"decay_at": tuple(chosen["decay_at"])})
