"""Extrapolates the trend of a short series, such as 30 years of one country."""

from dataclasses import dataclass

import numpy as np
from numpy import ndarray

from ..column_statistics import compute_rms
from .continuous import Codec, Estimate

MAX_SHORT_LENGTH = 100
"""A longer series has enough samples for the priors to learn its trend."""
MIN_OBSERVED_COUNT = 8
SLOPE_WINDOW = 5
"""The slope is that between the last observation and the one this many before it."""
MIN_VALIDATION_HORIZON = 3
MAX_ERROR_RATIO = 0.8
"""A trend is used if its held-out error is below this fraction of a constant forecast's."""
MAX_INFORMED_ERROR_RATIO = 0.25
"""The same where a related channel is known, which only a very regular trend should override."""
MAX_ERROR_PER_STD = 0.7
"""A series that its trend predicts worse than this, such as a cycle, is left to the priors."""
DAMPING = 0.97
"""The factor by which the slope decays in each step (Gardner and McKenzie, 1985)."""
INTERVAL_FACTOR = 1.9
"""The 90% quantile of |t| with 7 degrees of freedom, since the held-out errors are few."""


@dataclass(frozen=True)
class ShortSeriesCodec(Codec):
    """A continuous column whose first and last gap follow its own damped trend, if it has one.

    A linear trend, an exponential one and a constant compete by rolling-origin validation.

    Attributes
    ----------
    informed_ends : (bool, bool)
        Whether a related channel is known at the first and at the last step.
    """

    informed_ends: tuple[bool, ...] = (False, False)

    def decode(self, values: ndarray, channels: Estimate) -> Estimate:
        """Return the estimate, with the steps outside the observed span extrapolated."""
        estimate = channels.select_channels(0)
        arrays = np.stack([estimate.x, estimate.error_map, estimate.half_width])
        _extrapolate_end(values[::-1], arrays[:, ::-1], self.informed_ends[0])
        _extrapolate_end(values, arrays, self.informed_ends[1])
        return Estimate(arrays[0].clip(*self.bounds), arrays[1], arrays[2])


def _extrapolate_end(values: ndarray, arrays: ndarray, is_informed: bool) -> None:
    """Overwrite the three `arrays` of an estimate after the last observation, given a trend."""
    x, error, half_width = arrays
    positions = np.flatnonzero(np.isfinite(values))
    if len(positions) < MIN_OBSERVED_COUNT or positions[-1] == len(values) - 1:
        return
    observed = values[positions]
    origins = np.arange(SLOPE_WINDOW, len(positions) - 1)
    horizon = max(MIN_VALIDATION_HORIZON, len(values) - 1 - positions[-1])
    targets = np.minimum(origins + horizon, len(positions) - 1)
    horizons = positions[targets] - positions[origins]
    residuals = {}
    for is_exponential in (False, True) if observed.min() > 0 else (False,):
        forecast = _forecast_trend(positions, observed, origins, horizons, is_exponential)
        residuals[is_exponential] = observed[targets] - forecast
    is_exponential = min(residuals, key=lambda key: compute_rms(residuals[key]))
    constant_error = compute_rms(observed[targets] - observed[origins])
    max_ratio = MAX_INFORMED_ERROR_RATIO if is_informed else MAX_ERROR_RATIO
    max_error = min(max_ratio * constant_error, MAX_ERROR_PER_STD * observed.std())
    if not compute_rms(residuals[is_exponential]) < max_error:
        return

    end = slice(positions[-1] + 1, None)
    steps_ahead = np.arange(1, len(values) - positions[-1])
    x[end] = _forecast_trend(positions, observed, len(positions) - 1, steps_ahead, is_exponential)
    # The variance is that of a random walk, plus that of its drift's estimate.
    variances = horizons * (1 + horizons / SLOPE_WINDOW)
    levels = observed[targets] if is_exponential else 1
    scale = compute_rms(residuals[is_exponential] / (levels * np.sqrt(variances)))
    error[end] = scale * np.sqrt(steps_ahead * (1 + steps_ahead / SLOPE_WINDOW))
    if is_exponential:
        error[end] *= x[end]
    half_width[end] = INTERVAL_FACTOR * error[end]


def _forecast_trend(
    positions: ndarray,
    observed: ndarray,
    origins: ndarray | int,
    horizons: ndarray,
    is_exponential: bool,
) -> ndarray:
    """Return the damped trend `horizons` steps after the observations with indices `origins`."""
    levels = np.log(observed) if is_exponential else observed
    earlier = origins - SLOPE_WINDOW
    slopes = (levels[origins] - levels[earlier]) / (positions[origins] - positions[earlier])
    changes = slopes * (1 - DAMPING**horizons) / (1 - DAMPING)
    if not is_exponential:
        return observed[origins] + changes
    max_change = np.ptp(levels)  # An exponential at most repeats the observed growth.
    return observed[origins] * np.exp(changes.clip(-max_change, max_change))
