"""Columns that are often at a floor: solar power at night, rainfall, a shop's sales."""

from dataclasses import dataclass
from typing import ClassVar

import numpy as np
from numpy import ndarray

from ..column_statistics import (
    MIN_SAMPLE_COUNT,
    compute_rms,
    find_neighbors,
    find_runs,
    winsorize_outliers,
)
from ..sensor_faults import find_extreme_runs
from .continuous import Codec, Estimate
from .profile import ColumnType
from .schedule import predict_schedule

MIN_FLOOR_FRACTION = 0.15
"""At least this fraction of the values is at the floor."""
MIN_FLOOR_CONTRAST = 5
"""The floor is this many times as frequent as the next level, unlike the zero of a small count."""
FLOOR_WIDTH = 0.005
"""A floor with noise lies within this fraction of the column's range of zero."""
RANGE_QUANTILE = 0.99
NEGLIGIBLE_STEP_FRACTION = 0.25
"""Next to the floor, an excess below this fraction of the RMS step is rounded to the floor."""
MIN_DRY_FRACTION = 0.6
"""That rounding applies to columns with this fraction of unscheduled values at the floor."""
MAX_STEADY_VARIATION = 0.8
MIN_STEADY_RUN_LENGTH = 6
"""Activity is steady if it has a lower coefficient of variation, and longer runs, than these."""
MIN_UNDERSHOOT = 0.2
"""A value this fraction of the column's range below its floor is a spike."""
COVERAGE = 0.9


@dataclass(frozen=True)
class ZeroInflatedCodec(Codec):
    """A column whose estimate is set to its floor wherever the floor is almost certain.

    Attributes
    ----------
    threshold : float
        Values up to this are at the floor.
    """

    column_type: ClassVar[ColumnType] = ColumnType.ZERO_INFLATED

    threshold: float

    def encode(self, values: ndarray) -> ndarray:
        """Return the values, with extreme bursts clipped so that they do not dominate the fit."""
        channels = super().encode(values)
        is_observed = np.isfinite(values)
        channels[is_observed, 0] = winsorize_outliers(channels[is_observed, 0])
        return channels

    def decode(self, values: ndarray, channels: Estimate) -> Estimate:
        """Return the estimate, at the floor in scheduled idle steps and in dry spells."""
        estimate = channels.select_channels(0)
        missing = np.isnan(values)
        is_active = values > self.threshold
        is_floor = ~missing & ~is_active
        if not (is_active.any() and is_floor.any()):
            return estimate
        schedule = predict_schedule(~missing, is_active)
        is_small = estimate.x < (self.threshold + np.median(values[is_active])) / 2
        is_idle = missing & (schedule.is_certain | (schedule.is_idle & is_small))
        floor = np.clip(np.median(values[is_floor]), *self.bounds)
        x = np.where(is_idle, floor, estimate.x)
        if is_floor[~missing & ~schedule.is_idle].mean() >= MIN_DRY_FRACTION:
            x[missing & self._find_dry_steps(values, x)] = floor
        if not is_idle.any():
            return Estimate(x, estimate.error_map, estimate.half_width)

        # The validated variance is an average over idle and active steps. The active ones get the
        # part that the idle ones do not have, as far as their frequency allows.
        idle_deviations = np.abs(values[schedule.is_idle & ~missing] - floor)
        variance_ratio = 1 + np.sum(estimate.error_map[is_idle] ** 2) / max(
            np.sum(estimate.error_map[~is_idle] ** 2), 1e-300
        )
        scale = np.sqrt(min(variance_ratio, 1 / max(np.mean(~schedule.is_idle), 1e-9)))
        error = np.where(is_idle, compute_rms(idle_deviations), scale * estimate.error_map)
        idle_half_width = np.quantile(idle_deviations, COVERAGE)
        return Estimate(x, error, np.where(is_idle, idle_half_width, scale * estimate.half_width))

    def _find_dry_steps(self, values: ndarray, x: ndarray) -> ndarray:
        """Return where `x` is negligible, and an end of its gap is at the floor."""
        previous, following = find_neighbors(values)
        is_next_to_floor = np.fmin(previous, following) <= self.threshold
        step_size = compute_rms(np.diff(values[np.isfinite(values)]))
        return is_next_to_floor & (x <= self.threshold + NEGLIGIBLE_STEP_FRACTION * step_size)


def find_floor_threshold(observed: ndarray) -> float | None:
    """Return the upper limit of the floor of `observed`, or None if it is not zero-inflated.

    A floor is either the exact minimum, or a narrow band around zero.
    """
    if len(observed) < MIN_SAMPLE_COUNT:
        return None
    lowest, highest = np.quantile(observed, [1 - RANGE_QUANTILE, RANGE_QUANTILE], method="nearest")
    above = observed[observed > lowest]
    if not above.size:
        return None
    min_count = MIN_FLOOR_FRACTION * len(observed)
    width = FLOOR_WIDTH * (highest - lowest)
    next_level_count = np.sum(above <= above.min() + width)
    if np.sum(observed == lowest) >= max(min_count, MIN_FLOOR_CONTRAST * next_level_count):
        return float(lowest)
    above = observed[observed > width]
    if lowest < -MIN_FLOOR_CONTRAST * width or not above.size:
        return None
    next_level_count = np.sum(above <= above.min() + width)
    if len(observed) - len(above) >= max(min_count, MIN_FLOOR_CONTRAST * next_level_count):
        return float(width)
    return None


def choose_floor_threshold(observed: ndarray) -> float:
    """Return the upper limit of the floor, which a declared type has even if it is rare."""
    threshold = find_floor_threshold(observed)
    return max(float(observed.min()), 0.0) if threshold is None else threshold


def revise_spikes(observed: ndarray, is_spike: ndarray) -> ndarray:
    """Return the spikes of a zero-inflated column, given those that a continuous one would have.

    Where activity is erratic, as rain is, a spike must be extreme among the active values too.
    """
    threshold = choose_floor_threshold(observed)
    is_active = observed > threshold
    active = observed[is_active & ~is_spike]
    if not active.size:
        return np.zeros_like(is_spike)
    is_undershoot = observed < threshold - MIN_UNDERSHOOT * (active.max() - threshold)
    has_long_runs = len(active) >= MIN_STEADY_RUN_LENGTH * len(find_runs(is_active)[0])
    if has_long_runs and active.std() < MAX_STEADY_VARIATION * active.mean():
        return is_spike | is_undershoot
    is_extreme = np.zeros_like(is_spike)
    is_extreme[is_active] = find_extreme_runs(observed[is_active])
    return (is_spike & is_extreme) | is_undershoot
