from __future__ import annotations

import warnings
from numbers import Real
from typing import Any

import numpy as np
from anndata import AnnData, ImplicitModificationWarning
from cellrank.kernels import UnidirectionalKernel
from cellrank.kernels.mixins import ConnectivityMixin

from .. import _store
from .._checks import listing, warn
from .._store import layout
from .._store.fits import load_fit
from .._store.memberships import stored_assignment, typed_cells
from .._types import Data
from .._walk.matrix import transition_matrix
from .._walk.regimes import regimes


class RateKernel(ConnectivityMixin, UnidirectionalKernel):
    """A CellRank kernel whose flow between states follows the fitted rates of each cell's type and time.

    Within a state the walk follows the neighbour graph. Only differentiation rates are used, so scale factors are
    not needed. A cell's type comes from its clone or, without a barcode, from its expression: see
    :func:`clades.tl.assign_meta_clones`, whose stored result is used if there is one.

    Parameters
    ----------
    adata
        Data after :func:`clades.tl.fit_rates` and ``sc.pp.neighbors``. Of a MuData, CellRank is given the
        modality that holds the genes. Data without genes get an ``X`` of no columns, which CellRank needs.
    key
        The name of the fit.
    conn_key
        The neighbour graph in ``obsp``.

    Examples
    --------
    >>> kernel = cl.kernels.RateKernel(adata).compute_transition_matrix()
    >>> estimator = cellrank.estimators.GPCCA(kernel)
    """

    transition_matrix: Any

    def __init__(self, adata: Data, key: str = layout.DEFAULT_KEY, conn_key: str = "connectivities") -> None:
        fit = load_fit(adata, key)[0]
        holder = _store.expression(adata)
        if conn_key not in holder.obsp and f"{conn_key}_connectivities" not in holder.obsp:
            others = f", or pass `conn_key=` one of {listing(holder.obsp)}" if len(holder.obsp) else ""
            raise ValueError(f"There is no neighbour graph `obsp[{conn_key!r}]`. Run `sc.pp.neighbors` first{others}.")
        super().__init__(_with_x(holder), key=key, conn_key=conn_key)

        cells = typed_cells(adata, _store.lineage(adata), fit, stored_assignment(adata, fit.groupby, key))
        self._network, self._state = fit.network, cells.state
        self._rates, self._regime = regimes(fit, cells)
        ends = np.setdiff1d(np.arange(len(fit.network.states)), fit.network.source)
        if len(empty := np.setdiff1d(ends, self._state)):
            warn(f"No cell is in {listing(fit.network.states[empty])}, so the kernel leaves out the flow there.")

    def compute_transition_matrix(self, step: float = 0.2) -> RateKernel:
        """Compute the sparse cell-to-cell transition matrix.

        Parameters
        ----------
        step
            The chance that the fastest cells change state in one step. It sets how far a walk roams within a state,
            and has no effect on where it ends.
        """
        if not isinstance(step, Real) or not 0 < step < 1:
            raise ValueError(f"`step` is a chance above 0 and below 1, not {step!r}.")
        params = {"step": float(step)}
        if self._transition_matrix is None or params != self._params:
            self.transition_matrix = transition_matrix(
                self.connectivities, self._network, self._rates, self._state, self._regime, params["step"]
            )
            self._params: dict[str, Any] = params
        return self

    @classmethod
    def from_adata(cls, adata: Data, key: str, copy: bool = False) -> RateKernel:
        """Read the kernel that ``write_to_adata`` stored under ``key``, such as ``"T_fwd"``."""
        if isinstance(adata, AnnData):
            return super().from_adata(adata, key=key, copy=copy)
        holder = _store.expression(adata)
        stored = holder.uns[f"{key}_params"]
        kernel = cls(adata, **stored["init"])
        kernel.transition_matrix = holder.obsp[key].copy() if copy else holder.obsp[key]
        kernel._params = dict(stored["params"])
        return kernel


def _with_x(adata: AnnData) -> AnnData:
    """CellRank's estimators read the dtype of ``X``, and fail where there is none."""
    if adata.n_vars:
        if not adata.isbacked and adata.X is None:
            warn("CellRank's estimators need an `X`. Set it first, as in `adata.X = adata.layers['counts']`.")
        return adata
    if adata.isbacked:  # setting `X` would write to the file, and `to_memory` fails without one
        adata = AnnData(obs=adata.obs.copy(), uns=dict(adata.uns), obsm=dict(adata.obsm), obsp=dict(adata.obsp))
    if adata.X is None:
        with warnings.catch_warnings(action="ignore", category=ImplicitModificationWarning):
            adata.uns = dict(adata.uns)  # makes a view independent
        adata.X = np.empty(adata.shape, dtype=np.float32)
    return adata
