"""Which features bear on the outcome, alone, in change over time or in pairs.

Unsupervised selection and a bottleneck both lose a few weak genes among thousands. These scores find them. They are
computed once for each inner split, without its validation clones, so validation stays honest.
"""

from __future__ import annotations

import math
from dataclasses import dataclass

import torch
from torch import Tensor

from .features import Features, mixing
from .training import tensor

N_PARTS = 4
MOST_CHOSEN = 20  # for each of the two kinds of evidence
PAIR_BUDGET = 4e9  # about a third of a second
PAIR_FEATURES = (200, 2_500)


@dataclass(frozen=True)
class Training:
    """The training clones of one fit, in ``N_PARTS`` parts that take turns as validation."""

    features: Features
    values: Tensor  # clones × times × features
    seen: Tensor
    part: Tensor

    @property
    def rows(self) -> Tensor:
        """(``N_PARTS`` + 1) × clones: the clones outside each part, then all."""
        return (self.part != torch.arange(N_PARTS + 1, device=self.part.device)[:, None]).float()


@dataclass(frozen=True)
class Screen:
    """Squared z-scores less what the largest would be by chance, so about zero at the edge of significance."""

    views: Tensor  # views × clones × features, each with a variance of one
    view_scale: Tensor  # views × features
    alone: Tensor  # (N_PARTS + 1) × views × features
    paired: Tensor  # N_PARTS × features, each with its best partner in any view

    def chosen(self) -> Tensor:
        """``N_PARTS`` × features to give a network, -1 where too few stand out."""
        picks = []
        for excess in (self.alone[:N_PARTS].amax(dim=1), self.paired):
            score, column = excess.topk(min(MOST_CHOSEN, excess.shape[1]), dim=1)
            picks.append(torch.where(score > -4, column, -1))
        alone, paired = picks
        twice = (paired[:, :, None] == alone[:, None, :]).any(dim=2)
        chosen = torch.cat([alone, torch.where(twice, -1, paired)], dim=1).sort(dim=1, descending=True).values
        return chosen[:, : max(int((chosen >= 0).sum(dim=1).max()), 1)]


def screen(data: Training, outcome: Tensor) -> Screen:
    """Score every feature against the columns of ``outcome``."""
    mix = mixing(data.seen).transpose(0, 1)
    views = torch.stack([torch.bmm(weights[:, None], data.values)[:, 0] for weights in mix])
    present = mix.abs().sum(dim=2) > 0
    view_scale = (torch.linalg.vector_norm(views, dim=1) / present.sum(dim=1, keepdim=True).clamp(min=1).sqrt()) + 1e-3
    views /= view_scale[:, None]

    n_views, n_clones, n_features = views.shape
    affordable = math.sqrt(PAIR_BUDGET / (n_views * outcome.shape[1] * (n_clones / 2 + 600)))
    n_candidates = min(max(affordable, PAIR_FEATURES[0]), PAIR_FEATURES[1], 10 * n_clones)
    candidates = tensor(data.features.reader.order[: int(n_candidates)], views.device)
    alone = views.new_zeros(N_PARTS + 1, n_views, n_features)
    paired = views.new_zeros(N_PARTS, len(candidates))
    for v, view in enumerate(views):
        parts = [torch.nonzero(present[v] & (data.part == part))[:, 0] for part in range(N_PARTS)]
        # Clipping keeps one outlying clone from making a gene, or a pair, look significant.
        x = [view[rows].clamp_(-3, 3) for rows in parts]
        y = [_standard(outcome[rows]) for rows in parts]
        alone[:, v] = _alone(x, y)
        paired = torch.maximum(paired, _paired([block[:, candidates] for block in x], y))
    n_tests = n_views * outcome.shape[1]
    everywhere = views.new_full((N_PARTS, n_features), -torch.inf)
    everywhere[:, candidates] = paired - 2 * math.log(n_tests * len(candidates) ** 2)
    return Screen(views, view_scale, alone - 2 * math.log(n_tests * n_features), everywhere)


def _standard(outcome: Tensor) -> Tensor:
    centred = outcome - outcome.mean(dim=0)
    return centred / (centred.square().mean(dim=0).sqrt() + 1e-6)


def _alone(x: list[Tensor], y: list[Tensor]) -> Tensor:
    def without_each(by_part: list[Tensor]) -> Tensor:
        stacked = torch.stack([*by_part, torch.zeros_like(by_part[0])])
        return stacked.sum(dim=0) - stacked

    products = without_each([b.T @ a for a, b in zip(x, y, strict=True)])
    return products.square().amax(dim=1) / (without_each([a.square().sum(dim=0) for a in x]) + 1)


def _paired(x: list[Tensor], y: list[Tensor]) -> Tensor:
    """The largest squared z-score of the product of each feature with any other, or itself."""
    squares = torch.cat(x).square_()
    precision = (squares.T @ squares).mul_(1 - 1 / N_PARTS).add_(1).reciprocal_()
    best = squares.new_zeros(N_PARTS, squares.shape[1])
    for column in range(y[0].shape[1]):
        by_part = [(a * b[:, column, None]).T @ a for a, b in zip(x, y, strict=True)]
        total = by_part[0].clone()
        for products in by_part[1:]:
            total += products
        for part, products in enumerate(by_part):
            best[part] = torch.maximum(best[part], products.sub_(total).square_().mul_(precision).amax(dim=1))
    return best
