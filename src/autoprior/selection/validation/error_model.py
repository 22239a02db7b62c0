"""Predicts the error of each inpainted sample from the errors of the held-out ones.

The log variance of the error is linear in a sample's `GapFeatures`, and in the logs of the
estimate's local roughness and of the members' disagreement. Each channel has its own regression.
"""

import numpy as np
from numpy import ndarray
from scipy import ndimage

from ..ensemble_fit import EnsembleEstimate
from ..selector import Selection
from .gap_features import GapFeatures
from .variance_model import (
    COVERAGE,
    GAUSSIAN_INTERVAL_FACTOR,
    MIN_SAMPLES_PER_CHANNEL,
    SHALLOW_DEPTH,
    UNINFORMED_VARIANCE,
    VarianceModel,
)

MAX_SAMPLES_PER_CHANNEL = 30_000
RIDGE = 10.0
ROUGHNESS_WIDTHS = (3, 11)
DISAGREEMENT_WIDTH = 5
LINEAR_FEATURE_COUNT = 3


def predict_error_map(
    selection: Selection, estimate: EnsembleEstimate, known: ndarray, scale: ndarray
) -> tuple[ndarray, float]:
    """Return each sample's expected error, and the factor that makes it a 90% half width.

    The map has the shape of `known` and the signal's units, and is zero where `known` is true.
    `scale` is the signal's standard deviation in each channel.
    """
    features, squared_errors, channels = _collect_holdout_samples(selection, scale)
    gap_channels = (~known).nonzero()[-1]

    gap_features = _compute_features(estimate.x, estimate.disagreement, known, ~known, scale)
    variances = np.full(len(gap_features), UNINFORMED_VARIANCE)
    error_ratios = []
    for channel in np.unique(gap_channels):
        samples = channels == channel
        if samples.sum() >= MIN_SAMPLES_PER_CHANNEL:
            model = VarianceModel.fit(
                features[samples], squared_errors[samples], LINEAR_FEATURE_COUNT, RIDGE
            )
            gaps = gap_channels == channel
            variances[gaps] = model.predict_variance(gap_features[gaps])
            error_ratios.append(squared_errors[samples] / model.predict_variance(features[samples]))

    error_map = np.zeros(known.shape, np.float32)
    error_map[~known] = np.sqrt(variances) * scale[gap_channels]
    if not error_ratios:
        return error_map, GAUSSIAN_INTERVAL_FACTOR
    return error_map, float(np.quantile(np.concatenate(error_ratios), COVERAGE) ** 0.5)


def _collect_holdout_samples(
    selection: Selection, scale: ndarray
) -> tuple[ndarray, ndarray, ndarray]:
    """Return the features, squared errors and channels of a subsample of the held-out samples."""
    cases = selection.criterion.cases
    case_features = []
    for index, case in enumerate(cases):
        x, disagreement = selection.ensemble.combine_case(index)
        known = case.problem.operator.measured
        case_features.append(_compute_features(x, disagreement, known, case.target_mask, scale))
    features = np.concatenate(case_features)
    residuals = np.concatenate(selection.ensemble.holdout_residuals)
    channels = np.concatenate([case.channel_indices for case in cases])
    step = 1 + len(features) // (MAX_SAMPLES_PER_CHANNEL * len(scale))
    return features[::step], residuals[::step] ** 2, channels[::step]


def _compute_features(
    x: ndarray, disagreement: ndarray, known: ndarray, selected: ndarray, scale: ndarray
) -> ndarray:
    """Return a row of features for each `selected` sample."""
    ndim = x.ndim - 1
    gap_features = GapFeatures.from_mask(known, selected)
    standardized = x / scale
    standardized -= standardized[(0,) * ndim].copy()  # An offset would cost float32 its precision.
    standardized = standardized.astype(np.float32)
    roughness = np.zeros_like(standardized)
    for axis in range(ndim):
        roughness += np.diff(standardized, axis=axis, append=standardized.take([-1], axis)) ** 2
    relative_disagreement = np.divide(disagreement, scale**2, out=standardized)
    columns = [
        gap_features.depth,
        np.minimum(gap_features.depth, SHALLOW_DEPTH),
        gap_features.missing_channel_fraction,
        *(_compute_local_mean(roughness, width, selected) for width in ROUGHNESS_WIDTHS),
        _compute_local_mean(relative_disagreement, DISAGREEMENT_WIDTH, selected),
    ]
    return np.stack(columns, 1)


def _compute_local_mean(values: ndarray, width: int, selected: ndarray) -> ndarray:
    ndim = values.ndim - 1
    values = values.mean(-1, keepdims=True)  # The errors of an image's channels are correlated.
    means = ndimage.uniform_filter(values, [width] * ndim + [1])
    return np.maximum(np.broadcast_to(means, selected.shape)[selected], 0)
