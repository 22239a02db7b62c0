"""What candidates are scored on: validation cases, and the rule that combines their errors."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from enum import StrEnum
from functools import cached_property
from typing import Self

import numpy as np
from numpy import ndarray

from ..core import Problem, Window, compute_digest
from ..preprocessing.scaling import NormalizedProblem
from .fitting import SharedNormalization

Metric = Callable[[ndarray, ndarray], float]
"""Scores (estimate, truth). Higher is better."""

BLOCK_COUNT = 40
"""The number of blocks of adjacent residuals that the bootstrap resamples."""
MAX_UNVALIDATED_FRACTION = 0.5
METRIC_PROBE_LEVELS = (0.01, 0.1, 1.0)
"""The relative sizes of the perturbations by which a user's metric is identified."""


class CriterionId(StrEnum):
    """Identifies a criterion in study fingerprints. The values are fixed by format version 1."""

    GAP_HOLDOUT = "hidden copies of the gaps"
    MEASUREMENT_HOLDOUT = "held-out measurements"
    KSPACE_HOLDOUT = "held-out k-space"
    RECORRUPTION = "pairs of noisier copies"
    DOWNSCALING = "the same upscaling one scale down"
    CLEAN_EXAMPLES = "clean examples"


@dataclass(frozen=True, eq=False)
class ValidationCase:
    """A problem to fit, and values that the fit never sees but should predict.

    Attributes
    ----------
    problem : Problem
        The problem without the held-out values.
    target_mask : ndarray of bool
        Selects the entries of `predict(estimate)` that are scored.
    target : ndarray
        The held-out values, flat, in the C order of `target_mask`.
    scale : ndarray or float
        The unit of each residual.
    weights : ndarray or float
        The weight of each squared residual, with a mean of 1.
    predict : callable
        Maps an estimate of the signal to the domain of `target`.
    window : Window, optional
        The tile for which an estimate of this case can replace an unfinished final fit.
    """

    problem: Problem
    target_mask: ndarray
    target: ndarray
    scale: ndarray | float = 1.0
    weights: ndarray | float = 1.0
    predict: Callable[[ndarray], ndarray] = np.asarray
    window: Window | None = None
    _normalization: SharedNormalization = field(init=False, repr=False)

    def __post_init__(self) -> None:
        object.__setattr__(self, "_normalization", SharedNormalization(self.problem))

    @classmethod
    def from_signal(cls, problem: Problem, signal: ndarray, scale: ndarray) -> Self:
        """Return the case that scores every sample of `signal`. `scale` broadcasts to its shape."""
        target_mask = np.ones(signal.shape, bool)
        scales = np.broadcast_to(scale, signal.shape).ravel()
        return cls(problem, target_mask, signal.ravel(), scales)

    @property
    def normalized(self) -> NormalizedProblem:
        """The problem as priors receive it."""
        return self._normalization.get_normalized()

    @cached_property
    def channel_indices(self) -> ndarray:
        """The channel of each residual, or 0 if the measurements have no channel axis."""
        indices = np.nonzero(self.target_mask)[-1]
        return indices if self.target_mask.ndim > 1 else np.zeros_like(indices)

    @cached_property
    def block_indices(self) -> ndarray:
        """The bootstrap block of each residual. Adjacent residuals are correlated."""
        return np.flatnonzero(self.target_mask) * BLOCK_COUNT // self.target_mask.size

    def compute_residuals(self, estimate: ndarray) -> ndarray:
        """Return the flat errors of `estimate` on the targets, in multiples of `scale`."""
        return (self.predict(estimate)[self.target_mask] - self.target) / self.scale


@dataclass(frozen=True)
class Criterion:
    """Validation cases, and how their losses combine into a score.

    Attributes
    ----------
    id : CriterionId
        The stored identifier.
    cases : sequence of ValidationCase
        It is empty if nothing could be held out.
    metric : callable, optional
        If given, the score is its mean over the cases (equation 8 of Sun, Zhao and Scarlett).
        Otherwise the score is the mean squared error, in dB below the signal's variance.
    is_custom_metric : bool
        Whether `metric` is a user's function, which its name does not identify.
    noise_floor : float
        The part of the mean squared residual that is noise in the targets.
    resolution : float
        The smallest mean squared error that can be distinguished from zero.
    is_direct : bool
        Whether the targets are true samples like those to be recovered, and not a proxy.
    unvalidated_fraction : float
        The fraction of the missing samples that resemble no held-out sample.
    """

    id: CriterionId
    cases: Sequence[ValidationCase]
    metric: Metric | None = None
    is_custom_metric: bool = False
    noise_floor: float = 0.0
    resolution: float = 1e-30
    is_direct: bool = False
    unvalidated_fraction: float = 0.0

    @property
    def is_representative(self) -> bool:
        """Whether most of the missing samples resemble a held-out one."""
        return self.unvalidated_fraction <= MAX_UNVALIDATED_FRACTION

    @cached_property
    def fingerprint(self) -> str:
        """A digest of the cases."""
        parts = ((case.problem.fingerprint, compute_digest(case.target)) for case in self.cases)
        return compute_digest(self.id.value, *parts)

    @cached_property
    def score_fingerprint(self) -> str:
        """A digest under which scores are stored. A custom metric enters it by its values."""
        if not (self.metric and self.is_custom_metric):
            return self.fingerprint
        rng = np.random.default_rng(0)
        values = []
        for case in self.cases:
            truth = case.target.reshape(case.target_mask.shape)
            for level in METRIC_PROBE_LEVELS:
                perturbation = level * (truth.std() or 1) * rng.normal(0.3, 1, truth.shape)
                values.append(f"{float(self.metric(truth + perturbation, truth)):.12g}")
        return compute_digest(self.fingerprint, values)

    def evaluate_case(self, case: ValidationCase, estimate: ndarray) -> float:
        """Return the metric of `estimate`, or else its weighted sum of squared residuals."""
        if self.metric:
            truth = case.target.reshape(case.target_mask.shape)
            return float(self.metric(case.predict(estimate), truth))
        return float(np.sum(case.weights * case.compute_residuals(estimate) ** 2))

    def compute_mse(self, case_values: Sequence[float]) -> float:
        """Return the mean squared error, given each case's sum of squared residuals.

        `noise_floor` is itself noisy, so a smooth maximum keeps the difference above zero.
        """
        target_count = sum(case.target.size for case in self.cases)
        excess = sum(case_values) / target_count - self.noise_floor
        return (excess + math.hypot(excess, self.resolution)) / 2

    def compute_score(self, case_values: Sequence[float]) -> float:
        """Return the score, given `evaluate_case` of each case. Higher is better."""
        if not np.isfinite(case_values).all():
            return -math.inf
        if self.metric:
            return float(np.mean(case_values))
        return -10 * math.log10(max(self.compute_mse(case_values), 1e-300))
