"""Stacking: the convex combination of the finalists with the least validation error."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy import ndarray
from scipy.optimize import nnls

from ..priors.smoothness import Smoothness
from .criterion import BLOCK_COUNT, Criterion, ValidationCase
from .evaluator import Finalist

BOOTSTRAP_COUNT = 24
FOLD_COUNT = 5
"""The folds that measure the error of the weights themselves."""
MIN_WEIGHT = 0.06
"""A member with less weight is not worth another fit."""
POOLING_WEIGHT = 0.25
"""The influence of the other columns on one column's weights."""
MIN_SHRINKAGE = 0.15
"""Less shrinkage is dropped, since even a little of the anchor would spoil an exact recovery."""
UNVALIDATED_BIAS = 0.35
"""The assumed bias, relative to the anchor's loss, of a holdout that is unlike the real gaps."""
DIRECT_VARIANCE_FACTOR = 0.2
SMALL_SAMPLE_SIZE = 250
"""With so few residuals, the best of many candidates often seems significant by chance."""
MAX_INDIRECT_SHRINKAGE = 0.3
"""Projections reveal little about a signal, so a mixture is safer there than any one member."""


@dataclass(frozen=True, eq=False)
class Ensemble:
    """The finalists that stacking kept.

    Attributes
    ----------
    members : sequence of Finalist
    weights : ndarray
        Of shape (members, channels), or (members, 1) if all channels share them.
    holdout_residuals : sequence of ndarray
        Each case's residuals, under weights that were fitted without them.
    """

    members: Sequence[Finalist]
    weights: ndarray
    holdout_residuals: Sequence[ndarray]

    def combine_case(self, case_index: int) -> tuple[ndarray, ndarray]:
        """Return `combine_estimates` of the members on one validation case."""
        estimates = [member.estimates[case_index] for member in self.members]
        return combine_estimates(estimates, self.weights)


@dataclass(frozen=True)
class _Shrinkage:
    """James-Stein shrinkage of the weights toward the best anchor member.

    It grows with the ratio of the gain's variance and squared bias to the squared gain.
    """

    variance_factor: float
    relative_bias: float
    max_fraction: float

    def apply_to(self, weights: ndarray, grams: ndarray, is_anchor: ndarray) -> ndarray:
        member_losses = np.einsum("bcii->bci", grams)
        anchors = np.where(is_anchor, member_losses.sum(0), np.inf).argmin(1)
        columns = np.arange(len(anchors))
        anchor_losses = member_losses[:, columns, anchors]
        gains = anchor_losses - np.einsum("ic,bcij,jc->bc", weights, grams, weights)
        variance = self.variance_factor * len(gains) * gains.var(0)
        squared_bias = (self.relative_bias * anchor_losses.sum(0)) ** 2
        fraction = (variance + squared_bias) / np.maximum(gains.sum(0), 1e-150) ** 2
        fraction = np.clip((fraction - MIN_SHRINKAGE) / (1 - MIN_SHRINKAGE), 0, self.max_fraction)
        weights = weights * (1 - fraction)
        weights[anchors, columns] += fraction
        return weights


def combine_estimates(estimates: Sequence[ndarray], weights: ndarray) -> tuple[ndarray, ndarray]:
    """Return the weighted mean of `estimates`, and their mean squared deviation from it."""
    mean = sum(weight * estimate for weight, estimate in zip(weights, estimates, strict=True))
    return np.asarray(mean), np.mean([(estimate - mean) ** 2 for estimate in estimates], 0)


def solve_simplex_weights(grams: ndarray) -> ndarray:
    """Return the w >= 0 with sum 1 that minimizes w' G w, for each G in `grams`, (..., n, n)."""
    count = grams.shape[-1]
    norms = np.sqrt(np.maximum(np.einsum("...ii->...i", grams), 1e-300))
    eigenvalues, eigenvectors = np.linalg.eigh(grams / norms[..., None, :] / norms[..., None])
    roots = np.sqrt(np.maximum(eigenvalues, 1e-13))[..., None] * eigenvectors.mT
    # The cost is homogeneous, so a soft constraint on the sum changes only the solution's scale.
    constraints = norms.min(-1, keepdims=True) / norms
    systems = np.concatenate([roots, constraints[..., None, :]], -2).reshape(-1, count + 1, count)
    target = np.eye(count + 1)[-1]
    solutions = [nnls(system, target, maxiter=50 * count)[0] for system in systems]
    weights = np.reshape(solutions, norms.shape) / norms
    return weights / weights.sum(-1, keepdims=True)


def stack_finalists(
    finalists: Sequence[Finalist], criterion: Criterion, column_count: int
) -> Ensemble:
    """Return the ensemble with the least squared error on `criterion`.

    Each channel has its own weights if `column_count` is the number of channels, and all share
    them if it is 1.
    """
    cases = criterion.cases
    residuals = [
        np.stack([case.compute_residuals(each.estimates[index]) for each in finalists], 1)
        for index, case in enumerate(cases)
    ]
    grams = _compute_block_grams(cases, residuals, column_count)
    shrinkage, is_anchor = _choose_shrinkage(finalists, criterion)

    kept = np.arange(len(finalists))
    weights = _fit_weights(grams, is_anchor, shrinkage)
    while len(kept) > 1 and (peaks := weights.max(1)).min() < MIN_WEIGHT:
        # Drop the weakest member, and any others that are far below the threshold.
        kept = kept[peaks > max(peaks.min(), min(MIN_WEIGHT, peaks.max()) / 4)]
        weights = _fit_weights(grams[:, :, kept[:, None], kept], is_anchor[kept], shrinkage)
    if criterion.is_direct and criterion.is_representative and cases[0].problem.ndim == 1:
        all_weights = np.zeros((len(finalists), column_count))
        all_weights[kept] = weights
        all_weights = _match_best_members(all_weights, grams.sum(0))
        kept = np.flatnonzero(all_weights.any(1))
        weights = all_weights[kept]

    grams = grams[:, :, kept[:, None], kept]
    block_folds = np.arange(BLOCK_COUNT) % FOLD_COUNT
    fold_weights = np.stack(
        [
            _fit_weights(grams[block_folds != fold], is_anchor[kept], shrinkage).T
            for fold in range(FOLD_COUNT)
        ]
    )
    holdout_residuals = []
    for case, rows in zip(cases, residuals, strict=True):
        columns = case.channel_indices % column_count
        row_weights = fold_weights[block_folds[case.block_indices], columns]
        holdout_residuals.append(np.sum(rows[:, kept] * row_weights, 1))
    return Ensemble([finalists[index] for index in kept.tolist()], weights, holdout_residuals)


def _match_best_members(weights: ndarray, grams: ndarray) -> ndarray:
    """Move each column's weights toward its best member, just until their loss is as low.

    Pooling, shrinkage and the removal of members can each leave a column worse than that member.
    `weights` has shape (members, columns), and `grams` (columns, members, members).
    """
    weights = weights.copy()
    for column_weights, gram in zip(weights.T, grams, strict=True):
        best = np.diag(gram).argmin()
        if column_weights @ gram @ column_weights <= gram[best, best]:
            continue
        # At a fraction t of the way from that member, the excess loss is t (slope + t curvature).
        direction = column_weights.copy()
        direction[best] -= 1
        slope = 2 * direction @ gram[best]
        curvature = direction @ gram @ direction
        fraction = min(-slope / curvature, 1) if slope < 0 < curvature else 0
        column_weights *= fraction
        column_weights[best] += 1 - fraction
    return weights


def _compute_block_grams(
    cases: Sequence[ValidationCase], residuals: Sequence[ndarray], column_count: int
) -> ndarray:
    """Return the Gram matrices of the residuals, of shape (blocks, columns, members, members)."""
    member_count = residuals[0].shape[1]
    grams = np.zeros((BLOCK_COUNT * column_count, member_count, member_count))
    for case, rows in zip(cases, residuals, strict=True):
        keys = case.block_indices * column_count + case.channel_indices % column_count
        order = np.argsort(keys, kind="stable")
        unique_keys, starts = np.unique(keys[order], return_index=True)
        weighted_rows = (rows * np.sqrt(np.reshape(case.weights, (-1, 1))))[order]
        for key, block in zip(unique_keys, np.split(weighted_rows, starts[1:]), strict=True):
            grams[key] += block.T @ block
    return grams.reshape(BLOCK_COUNT, column_count, member_count, member_count)


def _choose_shrinkage(
    finalists: Sequence[Finalist], criterion: Criterion
) -> tuple[_Shrinkage, ndarray]:
    """Return the shrinkage, and which finalists it may use as the anchor."""
    problem = criterion.cases[0].problem
    priors = [finalist.trial.prior for finalist in finalists]
    if not criterion.is_representative:
        # If every other row is missing, say, any holdout makes gaps unlike the real ones. The
        # ensemble then departs from interpolation only for a large gain.
        relative_bias = UNVALIDATED_BIAS
        is_anchor = [prior == Smoothness.get_baseline(problem) for prior in priors]
    else:
        relative_bias = 0.0
        is_anchor = [prior.self_tuned for prior in priors]
    if criterion.is_direct:
        variance_factor = DIRECT_VARIANCE_FACTOR
    else:
        variance_factor = 1 + SMALL_SAMPLE_SIZE / sum(case.target.size for case in criterion.cases)
    max_fraction = 1 if problem.operator.pointwise else MAX_INDIRECT_SHRINKAGE
    return _Shrinkage(variance_factor, relative_bias, max_fraction), np.array(is_anchor)


def _fit_weights(grams: ndarray, is_anchor: ndarray, shrinkage: _Shrinkage) -> ndarray:
    """Return weights of shape (members, columns), averaged over a Bayesian block bootstrap.

    The average spreads the weight among members that the data cannot distinguish.
    """
    block_weights = np.random.default_rng(0).exponential(size=(BOOTSTRAP_COUNT, len(grams)))
    samples = np.tensordot(block_weights, grams, 1)
    best_losses = np.einsum("scii->sci", samples).min(-1)
    samples /= np.maximum(best_losses, 1e-300)[..., None, None]
    samples += POOLING_WEIGHT * samples.mean(1, keepdims=True)
    weights = solve_simplex_weights(samples).mean(0).T
    return shrinkage.apply_to(weights, grams, is_anchor) if is_anchor.any() else weights
