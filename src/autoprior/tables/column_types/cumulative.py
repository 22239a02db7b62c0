"""Running totals, which are modelled by their increments."""

import math
from dataclasses import dataclass
from typing import ClassVar

import numpy as np
from numpy import ndarray

from ..column_statistics import (
    MIN_SAMPLE_COUNT,
    find_neighbors,
    find_runs,
    has_name_hint,
    winsorize_outliers,
)
from .bridge import IncrementErrors
from .continuous import Codec, Estimate
from .profile import ColumnType
from .zero_inflated import ZeroInflatedCodec, find_floor_threshold

NAME_HINTS = frozenset(
    {"accumulated", "counter", "cum", "cumulative", "index", "meter", "odometer", "register"}
    | {"reading", "total"}
)
MIN_INCREASE_COUNT = 10
MAX_RESETS_PER_INCREASE = 0.25
MIN_RESET_DROP = 0.5
"""A reset removes at least this fraction of the height above the column's minimum."""
MIN_RESET_FRACTION = 0.9
"""At least this fraction of the decreases between adjacent readings are resets."""
MIN_UNAMBIGUOUS_COUNT = 100
"""Fewer increasing values are a trend, unless their increments are irregular or the name says."""
MIN_INCREMENT_VARIATION = 0.7
"""The coefficient of variation of irregular increments."""
MIN_ADJACENT_FRACTION = 0.2
"""If fewer readings directly follow another, the level is modelled in place of the increments."""
MIN_PERIODIC_RESET_COUNT = 3
MAX_TOTAL_RATIO = 3
"""The increments of a gap are scaled by at most this factor to match its total."""
EXCESS_SPREAD = 0.1
"""A larger total is spread in proportion to the increments plus this fraction of their mean."""
CLOCK_TOLERANCE = 0.05
"""The increments of a clock, such as a decimal year, differ by this fraction through rounding."""
NON_NEGATIVE = (0.0, math.inf)


@dataclass(frozen=True)
class CumulativeCodec(Codec):
    """A running total. The imputed increments of a gap are scaled to the total that its ends give.

    Attributes
    ----------
    models_increments : bool
        False if too few increments are observed, so that the channel is the level.
    """

    column_type: ClassVar[ColumnType] = ColumnType.CUMULATIVE
    averages_duplicates: ClassVar[bool] = False

    models_increments: bool

    @property
    def channel_bounds(self) -> list[tuple[float, float]]:
        """The bounds of the increments, or of the level."""
        return [NON_NEGATIVE if self.models_increments else self.bounds]

    @property
    def channel_suffixes(self) -> list[str]:
        """The name of the channel."""
        return [" (increment)" if self.models_increments else ""]

    def encode(self, values: ndarray) -> ndarray:
        """Return each step's increase over the previous one."""
        if not self.models_increments:
            return super().encode(values)
        increments = _compute_increments(values)
        is_known = np.isfinite(increments)
        increments[is_known] = winsorize_outliers(increments[is_known])
        return increments[:, None]

    def decode(self, values: ndarray, channels: Estimate) -> Estimate:
        """Return a level that does not decrease within a gap, except at a reset."""
        estimate = channels.select_channels(0)
        observed_increments = _compute_increments(values)
        if self.models_increments:
            threshold = find_floor_threshold(observed_increments[np.isfinite(observed_increments)])
            if threshold is not None:
                codec = ZeroInflatedCodec(NON_NEGATIVE, threshold)
                estimate = codec.decode(observed_increments, channels)
            increments = estimate.x.clip(min=0)
        else:
            increments = np.diff(estimate.x, prepend=estimate.x[0]).clip(min=0)

        integrator = _Integrator(values, increments, IncrementErrors(observed_increments, estimate))
        for start, stop in zip(*find_runs(np.isnan(values)), strict=True):
            integrator.integrate_gap(start, stop)
        output = integrator.output
        errors = output if self.models_increments else estimate
        return Estimate(output.x.clip(*self.bounds), errors.error_map, errors.half_width)

    def compute_interval(
        self, values: ndarray, indices: ndarray, x: ndarray, half_width: ndarray
    ) -> tuple[ndarray, ndarray]:
        """Return intervals within the readings at the ends of each gap that has no reset."""
        lower, upper = super().compute_interval(values, indices, x, half_width)
        previous, following = (each[indices] for each in find_neighbors(values))
        gap_indices = np.cumsum(np.isfinite(values))
        reset_gaps = gap_indices[np.flatnonzero(_predict_resets(values)[1:])]
        has_reset = (following < previous) | np.isin(gap_indices[indices], reset_gaps)
        lower = np.where(has_reset, lower, np.fmax(lower, np.minimum(previous, x)))
        return lower, np.where(has_reset, upper, np.fmin(upper, np.maximum(following, x)))


class _Integrator:
    """Sums the estimated increments over each gap of `values`, into `output`."""

    def __init__(self, values: ndarray, increments: ndarray, errors: IncrementErrors) -> None:
        self.output = Estimate(values.copy(), np.zeros(len(values)), np.zeros(len(values)))
        self._values = values
        self._increments = increments
        self._errors = errors
        self._is_reset = _predict_resets(values)
        self._reset_level = min(float(np.nanmin(values)), 0.0)
        self._excess_weight = EXCESS_SPREAD * increments.mean() + 1e-300

    def integrate_gap(self, start: int, stop: int) -> None:
        """Impute the steps from `start` up to `stop`, which is the gap's next reading."""
        previous = self._values[start - 1] if start > 0 else math.nan
        following = self._values[stop] if stop < len(self._values) else math.nan
        resets = (start + np.flatnonzero(self._is_reset[start : stop + 1])).tolist()
        is_located = bool(resets) or not following < previous
        if not is_located:
            # The reset is the earliest step from which the increments do not exceed `following`.
            remaining = np.cumsum(self._increments[start : stop + 1][::-1])[::-1]
            resets = [min(start + int(np.sum(remaining > following - self._reset_level)), stop)]
        first = start
        level = previous
        for reset in resets:
            self._integrate_segment(first, reset, level, math.nan)
            first = reset
            level = self._reset_level
        self._integrate_segment(first, stop, level, following)
        if not is_located:
            self._add_reset_error(start, stop, resets[0], previous - self._reset_level)

    def _integrate_segment(self, start: int, stop: int, previous: float, following: float) -> None:
        """Impute steps without a reset. The level before or after them may be NaN."""
        if start == stop:
            return
        steps = slice(start, stop)
        increments = self._increments[start : stop + 1]
        if math.isnan(following):
            x = np.nan_to_num(previous) + np.cumsum(increments[: stop - start])
            error, half_width = self._errors.compute_sum_errors(steps)
        elif math.isnan(previous):
            x = following - np.cumsum(increments[:0:-1])[::-1]
            error, half_width = self._errors.compute_sum_errors(
                slice(start + 1, stop + 1), reverse=True
            )
        else:
            total = following - previous
            if total < MAX_TOTAL_RATIO * increments.sum():
                increments = increments * (total / increments.sum())
            else:
                weights = increments + self._excess_weight
                increments = increments + (total - increments.sum()) * (weights / weights.sum())
            x = np.minimum(previous + np.cumsum(increments[:-1]), following)
            error, half_width = self._errors.compute_bridge_errors(slice(start, stop + 1), total)
        self.output.x[steps] = x
        self.output.error_map[steps] = error
        self.output.half_width[steps] = half_width

    def _add_reset_error(self, start: int, stop: int, reset: int, drop: float) -> None:
        """Add the error of a step that is on the other side of a reset at an estimated time."""
        uncertainty = 1 + (stop - reset) / 2
        distances = np.abs(np.arange(start, stop) + 0.5 - reset)
        probability = 0.5 * np.exp(-2 * distances / uncertainty)
        self.output.error_map[start:stop] += drop * np.sqrt(probability)
        self.output.half_width[start:stop] += np.where(distances <= uncertainty, drop, 0)


def is_cumulative(observed: ndarray, positions: ndarray, name: str) -> bool:
    """Return whether `observed`, at the ascending grid `positions`, decreases only at resets."""
    steps = np.diff(observed)
    increases = steps[steps > 0]
    if len(observed) < MIN_SAMPLE_COUNT or len(increases) < MIN_INCREASE_COUNT:
        return False
    is_decrease = steps < 0
    if is_decrease.sum() > MAX_RESETS_PER_INCREASE * len(increases):
        return False
    distances = np.diff(positions)
    is_adjacent = distances <= np.median(distances)
    is_reset = -steps >= MIN_RESET_DROP * (observed[:-1] - min(observed.min(), 0))
    # Across a gap, a total may have been reset and have grown again.
    checked = is_decrease & is_adjacent if np.any(is_reset & is_decrease) else is_decrease
    if np.sum(is_reset & checked) < MIN_RESET_FRACTION * checked.sum():
        return False
    if len(observed) >= MIN_UNAMBIGUOUS_COUNT or has_name_hint(name, NAME_HINTS):
        return True
    increments = steps[is_adjacent & ~is_decrease]
    return bool(increments.size and increments.std() > MIN_INCREMENT_VARIATION * increments.mean())


def is_clock(observed: ndarray) -> bool:
    """Return whether a running total has equal increments, as the day of the month has."""
    steps = np.diff(observed)
    increases = steps[steps > 0]
    is_regular = np.isclose(increases, np.median(increases), rtol=CLOCK_TOLERANCE, atol=0)
    return bool(is_regular.mean() >= MIN_RESET_FRACTION)


def build_cumulative_codec(
    observed: ndarray, positions: ndarray, bounds: tuple[float, float]
) -> CumulativeCodec:
    """Return the codec of the readings `observed`, at the ascending grid `positions`."""
    increment_count = np.sum((np.diff(positions) == 1) & (np.diff(observed) >= 0))
    has_duplicates = len(observed) - 1 - np.count_nonzero(np.diff(positions))
    min_count = MIN_ADJACENT_FRACTION * len(observed) + has_duplicates
    return CumulativeCodec(bounds, models_increments=bool(increment_count >= min_count))


def _compute_increments(values: ndarray) -> ndarray:
    """Return each step's increase, or NaN at a gap or a reset. The first repeats the second."""
    increments = np.diff(values, prepend=np.nan)
    increments[0] = increments[min(1, len(values) - 1)]
    increments[increments < 0] = np.nan
    return increments


def _predict_resets(values: ndarray) -> ndarray:
    """Return a mask of the steps at which a periodic reset, such as a daily one, is due."""
    is_due = np.zeros(len(values), bool)
    resets = 1 + np.flatnonzero(np.diff(values) < 0)
    if len(resets) < MIN_PERIODIC_RESET_COUNT:
        return is_due
    # The most frequent interval is a multiple of the period if many resets are missing.
    intervals, frequencies = np.unique(np.diff(resets), return_counts=True)
    is_frequent = frequencies >= frequencies.max() / 4
    period = int(intervals[is_frequent][0])
    # Each reset sets the phase until the next one, which follows a change of the clock.
    if period < 2 or np.mean(np.diff(resets) % period == 0) < MIN_RESET_FRACTION:
        return is_due
    steps = np.arange(len(values))
    latest_resets = resets[np.maximum(np.searchsorted(resets, steps, side="right") - 1, 0)]
    return (steps - latest_resets) % period == 0
