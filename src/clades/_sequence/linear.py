"""Ridge logistic regression, for every penalty and inner split in one batch."""

from __future__ import annotations

from dataclasses import dataclass

import torch
from torch import Tensor

from .screening import N_PARTS, Screen, Training

LOGIT_VARIANCES = (1.0, 12.0, 150.0)  # of the log odds, before the data are seen
SPARSE_COLUMNS = 150
MAX_ITERATIONS = 20  # only the lightest penalties need more, and stopping early is a penalty too


@dataclass(frozen=True)
class LinearFit:
    """A linear model's log odds beyond the prior."""

    validation: Tensor  # clones × fates, each from the fit that left the clone out
    loss: float
    weights: Tensor  # views × features × fates, from the fit to all clones
    bias: Tensor


def linear_members(
    data: Training, found: Screen, label: Tensor, log_prior: Tensor
) -> tuple[LinearFit, list[LinearFit]]:
    """The better plain ridge model on all genes, and every linear model that the blend may use."""
    n_views, n_clones, n_features = found.views.shape
    n_times, n_latent = data.values.shape[1], data.features.n_latent
    grid = torch.arange(n_views * n_features, device=label.device).reshape(n_views, n_features)
    sharpness = 2 ** torch.linspace(-2, 1, 7, device=label.device)
    unit = found.views.permute(1, 0, 2)

    def fit(columns: Tensor, relevance: Tensor) -> LinearFit:
        """``relevance`` is candidates × (N_PARTS + 1) × columns: each column's share of the prior variance."""
        view, feature = columns // n_features, columns % n_features
        x = torch.cat([unit[:, view, feature], unit.new_ones(n_clones, 1)], dim=1)
        share = relevance / (relevance.sum(dim=2, keepdim=True) + 1e-3)
        variance = torch.cat([share * total for total in LOGIT_VARIANCES])
        sd = torch.cat([variance, torch.full_like(variance[..., :1], 0.25)], dim=2).sqrt()
        rows = data.rows.repeat(len(sd), 1)
        weights, logits = (v.unflatten(0, sd.shape[:2]) for v in solve(x, label, log_prior, sd.flatten(0, 1), rows))
        validation = logits[:, data.part, :, torch.arange(n_clones)].transpose(0, 1)
        # A light penalty often ranks clones best while it is overconfident, so each is judged at its best sharpness.
        tempered = (sharpness[:, None, None, None] * validation + log_prior).log_softmax(dim=3)
        losses = -tempered[:, :, torch.arange(n_clones), label].mean(dim=2)
        factor, best = divmod(int(losses.argmin()), len(validation))
        weights, validation = weights * sharpness[factor], validation * sharpness[factor]
        full = x.new_zeros(n_views, n_features, len(log_prior))
        full[view, feature] = weights[best, N_PARTS, :, :-1].T / found.view_scale[view, feature, None]
        return LinearFit(validation[best], float(losses.min()), full, weights[best, N_PARTS, :, -1])

    def ridge(columns: Tensor) -> LinearFit:
        """On standardised features, and on them as they were measured: either can be much the better."""
        columns = columns.flatten()
        standard = found.view_scale.flatten()[columns]
        measured = standard * data.features.scale[columns % n_features]
        scales = torch.stack([standard, measured / (measured.mean() + 1e-12)])
        return fit(columns, scales.square()[:, None].expand(-1, N_PARTS + 1, -1))

    plain = [ridge(grid[:n_times, n_latent:])]
    if n_times > 1:
        plain.append(ridge(grid[n_times, n_latent:]))
    members = [*plain, ridge(grid[: n_times + 1, : n_latent + 1])] if n_latent else [*plain]

    # A column's prior variance follows the chance that it is not noise, if very few or if some more are not.
    excess = found.alone.flatten(1)
    top = excess.topk(min(SPARSE_COLUMNS, excess.shape[1]), dim=1).indices
    columns = top.unique()
    own = torch.zeros_like(excess).scatter_(1, top, 1.0)[:, columns]
    members.append(fit(columns, torch.stack([own * torch.sigmoid(0.4 * (excess[:, columns] + s)) for s in (-2, 5)])))
    return min(plain, key=lambda member: member.loss), members


def solve(x: Tensor, label: Tensor, log_prior: Tensor, sd: Tensor, rows: Tensor) -> tuple[Tensor, Tensor]:
    """Multinomial regressions on one matrix, by conjugate gradients with a Newton step along each direction.

    Model ``m`` learns from the clones marked in ``rows[m]``, with normal priors of deviation ``sd[m]`` on its weights.
    Returns weights (models × fates × columns) and log odds beyond the prior (models × fates × clones).
    """
    n_fates = len(log_prior)
    # Log odds sum to zero, so one dimension fewer does: for two fates, half the work.
    contrasts = torch.linalg.eigh(torch.eye(n_fates, device=x.device) - 1 / n_fates).eigenvectors[:, 1:]
    truth = torch.nn.functional.one_hot(label, n_fates).T.float()
    sd, rows = sd[:, None], rows[:, None]
    position = x.new_zeros(len(sd), n_fates - 1, x.shape[1])
    logits = x.new_zeros(len(sd), n_fates, len(x))

    def dot(a: Tensor, b: Tensor) -> Tensor:
        return (a * b).sum(dim=(1, 2), keepdim=True)

    direction, previous = torch.zeros_like(position), torch.ones_like(position)
    for iteration in range(MAX_ITERATIONS):
        probability = (logits + log_prior[:, None]).softmax(dim=1)
        gradient = (contrasts.T @ ((probability - truth) * rows)) @ x * sd + position
        size = dot(gradient, gradient)
        # The prior makes the loss strongly convex, so this bounds the distance to the optimum.
        if iteration and (size <= 1e-3 * dot(position, position) + 1e-4).all():
            break
        turn = (size - dot(gradient, previous)) / (dot(previous, previous) + 1e-20)
        direction, previous = direction * turn.clamp(min=0) - gradient, gradient
        change = contrasts @ ((direction * sd) @ x.T)
        spread = (change - (probability * change).sum(dim=1, keepdim=True)).square()
        step = -dot(gradient, direction) / (dot(probability * rows, spread) + dot(direction, direction) + 1e-20)
        # The curvature holds only nearby.
        step = step / (step.abs() * (change * rows).abs().amax(dim=(1, 2), keepdim=True) / 5).clamp(min=1)
        position, logits = position + step * direction, logits + step * change
    return contrasts @ (position * sd), logits
