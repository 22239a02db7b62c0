"""A regression of the log variance of imputation errors on features of the missing samples.

Feature 0 is the depth of `GapFeatures`. The leading features enter linearly, and the others are
variances, which enter by their logs. Errors are in units of the channel's standard deviation.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Self

import numpy as np
from numpy import ndarray

COVERAGE = 0.9
GAUSSIAN_INTERVAL_FACTOR = 1.645
"""The half width, in standard deviations, of a normal interval with that coverage."""
MIN_SAMPLES_PER_CHANNEL = 3
UNINFORMED_VARIANCE = 2.0
"""The error variance far from any data: that of the difference of two standardized values."""
SHALLOW_DEPTH = 2
"""The knot of the piecewise linear term in the depth."""
LOG_FLOOR_FRACTION = 0.02
"""The fraction of a variance feature's mean that is added before its log is taken."""
MIN_RELATIVE_SQUARE = 1e-3
"""Added to each squared error, relative to their mean, so that exact ones have a finite log."""
FISHER_ITERATIONS = 60
FISHER_TOLERANCE = 0.01
"""The iteration ends when no log variance changes by more than this."""


@dataclass(frozen=True, eq=False)
class VarianceModel:
    """The regression of one channel.

    Attributes
    ----------
    log_floors : ndarray
        Added to each variance feature before its log is taken.
    means : ndarray
        The mean of each transformed feature on the held-out samples.
    limits : ndarray of shape (2, features)
        Their range, to which predictions are clipped.
    mean_variance : float
        The mean squared error of the held-out samples.
    deep_variance : float
        That of the deepest tenth of them.
    coefficients : ndarray
        The intercept, then one for each feature.
    """

    log_floors: ndarray
    means: ndarray
    limits: ndarray
    mean_variance: float
    deep_variance: float
    coefficients: ndarray

    @classmethod
    def from_samples(cls, features: ndarray, squared_errors: ndarray, linear_count: int) -> Self:
        """Return the model of a constant variance, with the ranges of `features`."""
        log_floors = LOG_FLOOR_FRACTION * features[:, linear_count:].mean(0) + 1e-30
        transformed = _transform_features(features, log_floors)
        depths = transformed[:, 0]
        limits = np.quantile(transformed, [0.001, 0.999], 0)
        limits[1, 0] = depths.max()
        return cls(
            log_floors,
            transformed.mean(0),
            limits,
            mean_variance=squared_errors.mean() + 1e-30,
            deep_variance=squared_errors[depths >= np.quantile(depths, 0.9)].mean(),
            coefficients=np.zeros(1 + features.shape[1]),
        )

    @classmethod
    def fit(
        cls,
        features: ndarray,
        squared_errors: ndarray,
        linear_count: int,
        ridge: float,
        prior_coefficients: ndarray | None = None,
    ) -> Self:
        """Fit `features`, (samples, features), with a `ridge` toward `prior_coefficients` or 0."""
        model = cls.from_samples(features, squared_errors, linear_count)
        design = model.build_design(features)
        initial = model.coefficients if prior_coefficients is None else prior_coefficients
        targets = squared_errors / model.mean_variance
        coefficients = _regress_log_variance(design, targets, ridge, initial)
        # The likelihood fits ratios, but the reported quantity is the mean square.
        coefficients[0] -= np.log(np.exp(design @ coefficients).mean())
        return replace(model, coefficients=coefficients)

    def build_design(self, features: ndarray) -> ndarray:
        """Return a column of ones, followed by the transformed, clipped and centered features."""
        transformed = np.clip(_transform_features(features, self.log_floors), *self.limits)
        return np.hstack([np.ones((len(features), 1)), transformed - self.means])

    def predict_variance(self, features: ndarray) -> ndarray:
        """Return the expected squared error of each row of `features`."""
        variance = self.mean_variance * np.exp(self.build_design(features) @ self.coefficients)
        excess_depth = np.maximum(features[:, 0] - self.limits[1, 0], 0)
        # Beyond the validated depth an estimate is smooth for lack of data, so its low roughness
        # must not lower the variance.
        variance = np.maximum(variance, self.deep_variance * np.minimum(2 * excess_depth, 1))
        # There the variance grows at least as a random walk's, and reaches the uninformed one.
        random_walk = variance * np.exp(excess_depth)
        approach = variance * (UNINFORMED_VARIANCE / variance) ** np.minimum(excess_depth / 3, 1)
        extrapolated = np.minimum(np.maximum(random_walk, approach), UNINFORMED_VARIANCE)
        return np.maximum(variance, extrapolated)


def fit_pooled_coefficients(
    channels: Sequence[tuple[ndarray, ndarray]], linear_count: int, ridge: float
) -> ndarray:
    """Return the coefficients that best fit all `channels`, each (features, squared errors)."""
    designs = []
    targets = []
    for features, squared_errors in channels:
        model = VarianceModel.from_samples(features, squared_errors, linear_count)
        designs.append(model.build_design(features))
        targets.append(squared_errors / model.mean_variance)
    return _regress_log_variance(np.vstack(designs), np.hstack(targets), ridge, model.coefficients)


def _transform_features(features: ndarray, log_floors: ndarray) -> ndarray:
    linear, variances = np.split(features, [-len(log_floors)], axis=1)
    return np.hstack([linear, np.log(variances + log_floors)])


def _regress_log_variance(
    design: ndarray, squares: ndarray, ridge: float, prior_coefficients: ndarray
) -> ndarray:
    """Fit log variance = design @ coefficients by penalized Gaussian Fisher scoring."""
    penalties = np.full(design.shape[1], ridge)
    penalties[0] = 1e-9
    inverse_information = np.linalg.inv(design.T @ design + np.diag(penalties))
    squares = squares + MIN_RELATIVE_SQUARE
    coefficients = prior_coefficients.copy()
    for _ in range(FISHER_ITERATIONS):
        ratios = squares * np.exp(-(design @ coefficients))
        gradient = design.T @ (ratios - 1) - penalties * (coefficients - prior_coefficients)
        step = inverse_information @ gradient
        max_change = np.abs(design @ step).max()
        coefficients += step / max(1, max_change)
        if max_change < FISHER_TOLERANCE:
            break
    return coefficients
