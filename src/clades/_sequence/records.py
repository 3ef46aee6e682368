"""Trained models and their results as plain arrays. These dataclasses are a file format."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
import pandas as pd

from .._checks import one_of, whole_number
from .._types import Floats, Ints, Labels

CELLS = ("bilstm", "lstm", "gru")
ACTIVATIONS = ("leaky_relu", "relu", "tanh")
FATE_MODELS = ("final", "network", "linear", "majority", "shuffled")


@dataclass(frozen=True)
class Architecture:
    """The shape of the encoder and of the recurrent network."""

    network: str = "bilstm"
    depth: int = 1
    width: int = 32
    activation: str = "leaky_relu"
    n_genes: int = 1000
    n_latent: int = 32

    def __post_init__(self) -> None:
        one_of("network", self.network, CELLS)
        one_of("activation", self.activation, ACTIVATIONS)
        whole_number("depth", self.depth, 1, 4)
        whole_number("width", self.width, 2, 512)
        whole_number("n_genes", self.n_genes, 1, 10_000)
        whole_number("n_latent", self.n_latent, 1, 256)


@dataclass(frozen=True)
class Source:
    """Which matrix a model reads, and what its values were like in training."""

    names: Labels  # of the columns
    use_rep: str | None
    layer: str | None
    scale: str  # "counts", "normalised", "logged", "scaled" or "embedding"
    preprocessing: str


@dataclass(frozen=True)
class Encoder:
    """An autoencoder of some of a source's columns."""

    genes: Ints
    mean: Floats
    spread: float
    weights: dict[str, np.ndarray]
    losses: Floats  # on validation cells: that of PCA, then the lowest so far at each check of the training

    @property
    def is_pca(self) -> bool:
        return not self.weights["encode_out"].any()


@dataclass(frozen=True)
class Reader:
    """Turns a clone's mean profiles into standardised features: latent values, depth, then each gene."""

    genes: Ints  # ascending columns of the source
    mean: Floats  # times × genes
    encoder: Encoder | None  # None for an embedding, whose features are its own columns
    latent_mean: Floats  # times × latent values
    depth_slope: Floats  # how each gene follows the profile's overall level
    scale: Floats  # of each feature
    order: Ints  # features, the most promising first


@dataclass(frozen=True)
class Networks:
    """Several recurrent networks; every array has one row for each."""

    architecture: Architecture
    columns: Ints  # the features that each reads, -1 for none
    weights: dict[str, np.ndarray]


@dataclass(frozen=True)
class Smoother:
    """Log odds as a sum of kernels, ``exp(-distance / width)``, about landmarks in an embedding."""

    landmarks: Floats  # landmarks × the reader's summary columns
    widths: Floats
    weights: Floats  # widths × landmarks × fates


@dataclass(frozen=True)
class Classifier:
    """Log odds as the sum of a prior, a linear model, a weighted sum of networks and a smoother."""

    reader: Reader
    log_prior: Floats
    bias: Floats
    linear: Floats  # views × features × fates
    networks: Networks | None
    network_weights: Floats
    smoother: Smoother | None = None


@dataclass(frozen=True)
class Generator:
    """Expression at one time from the features at others."""

    genes: Ints  # those predicted, as positions among the reader's genes
    mean: Floats
    networks: Networks
    readout: Floats  # (network outputs, summary features at each time, which times were seen) × genes
    carry: Floats  # times × genes: how much of a gene's own deviation lasts


@dataclass(frozen=True)
class EncoderFit:
    source: Source
    encoder: Encoder


@dataclass(frozen=True)
class FatePrediction:
    source: Source
    architecture: Architecture
    tags: Labels
    times: Floats
    fate_time: float
    fates: Labels
    clones: Labels
    observed: Ints
    fold: Ints
    probabilities: dict[str, np.ndarray]  # clones × fates, out of fold, for each of FATE_MODELS
    metrics: pd.DataFrame
    fold_models: list[Classifier]  # each trained without the clones of its fold
    model: Classifier  # trained on all clones
    cell_sharpness: Floats  # by time: the factor on the log odds that calibrates them for single cells


@dataclass(frozen=True)
class AppliedPrediction:
    fates: Labels
    clones: Labels
    probabilities: Floats


@dataclass(frozen=True)
class ExpressionPrediction:
    source: Source
    tags: Labels
    times: Floats
    time: float
    genes: Labels
    clones: Labels
    states: Labels  # each clone's commonest state at the predicted time, or ""
    fold: Ints  # -1 where the model trained on all clones was used
    predicted: Floats  # clones × genes
    observed: Floats  # NaN for clones without cells at the predicted time
    metrics: pd.DataFrame
    reader: Reader
    generator: Generator


@dataclass(frozen=True)
class Drivers:
    genes: Labels
    times: Floats
    fates: Labels
    importance: Floats  # times × genes × fates
    effect: Floats


@dataclass(frozen=True)
class Perturbation:
    clones: Labels
    fates: Labels
    observed: Ints
    before: Floats  # clones × fates
    after: Floats
    control: Floats  # clones × fates: the mean shift under random genes
    tests: pd.DataFrame
    genes: Labels
    later_times: Floats
    expression_change: Floats  # later times × genes


@dataclass(frozen=True)
class Table:
    table: pd.DataFrame
