"""Converts the errors of imputed increments to errors of their running sum."""

import math

import numpy as np
from numpy import ndarray

from .continuous import Estimate
from .schedule import find_period

MAX_WINDOW_COUNT = 200
MIN_WINDOW_COUNT = 10
"""The number of observed windows from which a correlation factor is estimated."""
MAX_WINDOW_SAMPLES = 2**19
BURST_FRACTION = 0.7
"""Scales the error that an unexplained total causes. It would be 1 for a burst of one step."""
BURST_INTERVAL_FACTOR = 1.645


class IncrementErrors:
    """The errors of sums of imputed increments.

    With independent errors whose variances have the partial sums S, the sum has variance S[t].
    If its total at step T is known, it is a Brownian bridge of variance S[t] (1 - S[t] / S[T]).
    Both are multiplied by a factor for the autocorrelation, measured on observed increments.

    Parameters
    ----------
    observed : ndarray of shape (steps,)
        The increments, with NaN where they are unknown.
    estimate : Estimate
        Their estimate, with arrays of that shape.
    """

    def __init__(self, observed: ndarray, estimate: Estimate) -> None:
        self._estimate = estimate
        self._residuals = _subtract_profile(observed)
        self._missing_totals = np.r_[0, np.cumsum(np.isnan(observed))]
        self._factors: dict[tuple[int, bool], float] = {}

    def compute_sum_errors(self, steps: slice, reverse: bool = False) -> tuple[ndarray, ndarray]:
        """Return the error and half width of the sums from the first of `steps`, or the last."""
        direction = -1 if reverse else 1
        factor = self._get_factor(steps.stop - steps.start, is_bridge=False)
        error, half_width = (
            np.sqrt(factor * np.cumsum(each[steps][::direction] ** 2))[::direction]
            for each in (self._estimate.error_map, self._estimate.half_width)
        )
        return error, half_width

    def compute_bridge_errors(self, steps: slice, total: float) -> tuple[ndarray, ndarray]:
        """Return the same for all but the last of `steps`, whose increments sum to `total`."""
        factor = self._get_factor(steps.stop - steps.start, is_bridge=True)
        # A total far above its estimate contains a burst at an unknown time.
        burst_size = BURST_FRACTION * max(total - self._estimate.x[steps].sum(), 0)
        outputs = []
        for each, min_scale in (
            (self._estimate.error_map, burst_size),
            (self._estimate.half_width, BURST_INTERVAL_FACTOR * burst_size),
        ):
            sums = np.cumsum(each[steps] ** 2)
            fractions = sums[:-1] / max(sums[-1], 1e-300)
            variance = max(factor * sums[-1], min_scale**2)
            outputs.append(np.sqrt(variance * fractions * (1 - fractions)))
        return np.minimum(outputs[0], total / 2), np.minimum(outputs[1], total)

    def _get_factor(self, length: int, is_bridge: bool) -> float:
        """Return the variance of a sum of `length` errors, relative to independent errors."""
        if length < 2:
            return 1.0
        key = (round(2 ** (round(2 * math.log2(length)) / 2)), is_bridge)
        if key not in self._factors:
            self._factors[key] = self._measure_factor(*key)
        return self._factors[key]

    def _measure_factor(self, length: int, is_bridge: bool) -> float:
        size = length + 2
        starts = np.flatnonzero(self._missing_totals[size:] == self._missing_totals[:-size])
        if len(starts) < max(MIN_WINDOW_COUNT, length):
            return 2 * self._get_factor(length // 2, is_bridge)  # As for fully correlated errors.
        window_count = max(min(MAX_WINDOW_COUNT, MAX_WINDOW_SAMPLES // size), MIN_WINDOW_COUNT)
        starts = starts[:: math.ceil(len(starts) / window_count)]
        windows = self._residuals[starts[:, None] + np.arange(size)]

        # The proxy of the imputation error is the better of two cheap predictors' errors.
        last = windows[:, -1] if is_bridge else windows[:, 0]
        interpolated = np.linspace(windows[:, 0], last, size, axis=1)
        candidates = (windows[:, 1:-1], (windows - interpolated)[:, 1:-1])
        errors = min(candidates, key=lambda each: np.sum(each**2))
        sums = np.cumsum(errors, axis=1)
        variances = np.cumsum(np.mean(errors**2, axis=0))
        if not variances[-1] > 0:
            return 1.0
        if is_bridge:
            fractions = variances / variances[-1]
            sums -= sums[:, -1:] * fractions
            variances *= 1 - fractions
        return float(np.mean(sums**2) / variances.mean()) if variances.any() else 1.0


def _subtract_profile(increments: ndarray) -> ndarray:
    """Return `increments` minus their mean at each phase of their period, or their overall mean."""
    is_known = np.isfinite(increments)
    period = find_period(is_known, increments) or 1
    phases = np.arange(len(increments)) % period
    sums = np.bincount(phases[is_known], increments[is_known], period)
    means = sums / np.bincount(phases[is_known], minlength=period).clip(min=1)
    return increments - means[phases]
