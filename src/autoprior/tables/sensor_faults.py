"""Detects spikes and stuck runs in the time-ordered observed values of a column."""

from dataclasses import dataclass
from enum import StrEnum

import numpy as np
from numpy import ndarray
from scipy import ndimage

from .column_statistics import MIN_SAMPLE_COUNT, OUTLIER_DISTANCE, find_central_range, find_runs

MEDIAN_WINDOW = 7
"""Spikes are deviations from the median of this many samples, so they last up to 3."""
CONTEXT_WINDOW = 13
TYPICAL_STEP_QUANTILE = 0.9
LARGE_STEP_QUANTILE = 0.999
# A spike's height exceeds all three of these multiples of the column's other steps.
MIN_HEIGHT_PER_TYPICAL_STEP = 5
MIN_HEIGHT_PER_LARGE_STEP = 2.5
MIN_HEIGHT_PER_NEARBY_STEP = 4
MIN_RANGE_EXCESS = 1.0
"""Only the last applies to a value that exceeds the range of the medians by this many ranges."""
MIN_FLANK_FRACTION = 0.8
"""A spike begins and ends with a step of this fraction of its height. A real peak is gradual."""
MAX_SPIKE_FRACTION = 0.03
"""Spikes in more of the samples are a property of the signal."""
MIN_PERIODIC_SPIKE_COUNT = 4
MIN_PERIODIC_FRACTION = 0.7
"""Spikes are scheduled events if this fraction of their intervals are multiples of one period."""

MIN_STUCK_LENGTH = 8
RUN_LENGTH_QUANTILE = 0.95
"""A stuck run is `MIN_STUCK_LENGTH` times as long as this quantile of the column's runs."""
MAX_NEARBY_REPEAT_FRACTION = 0.3
"""Around a stuck run, at most this fraction of the samples repeat their predecessor."""
MAX_STUCK_FRACTION = 0.4
"""A column with more of its samples in long runs is piecewise constant."""
MIN_SMOOTH_EXIT_FACTOR = 1.5
"""A run that ends without a jump must be longer by this factor: a slow signal pauses too."""
MIN_JUMP_PER_TYPICAL_STEP = 2
MIN_ROUND_RESOLUTIONS = 10
"""A set-point is a round number: a multiple of this many times the column's resolution."""


class FaultKind(StrEnum):
    """The kinds of sensor fault."""

    SPIKE = "spike"
    """A brief, abrupt excursion that is far larger than the column's other changes."""
    STUCK = "stuck"
    """A long run of one value in a column that otherwise changes."""


@dataclass(frozen=True, eq=False)
class SensorFault:
    """The cells of one column that have one kind of fault.

    Attributes
    ----------
    column : str
        The column's name.
    kind : FaultKind
        "spike" or "stuck".
    rows : ndarray of int
        The position of each cell's row in the input, from 0, in time order within each series.
    """

    column: str
    kind: FaultKind
    rows: ndarray


def find_extreme_runs(observed: ndarray) -> ndarray:
    """Return a mask of the runs that jump far outside the central range of `observed` and back."""
    is_extreme = np.zeros(len(observed), bool)
    if len(observed) < MIN_SAMPLE_COUNT:
        return is_extreme
    lower, upper = find_central_range(observed)
    if lower == upper:
        return is_extreme
    distances = np.maximum(lower - observed, observed - upper) / (upper - lower)
    for start, stop in zip(*find_runs(distances > 1), strict=True):
        is_extreme[start:stop] = distances[start:stop].min() > OUTLIER_DISTANCE
    return is_extreme


def find_spikes(observed: ndarray, positions: ndarray) -> ndarray:
    """Return a mask of the spikes in `observed`, whose ascending grid indices are `positions`.

    Candidates come from a Hampel filter. Steps across a gap are scaled as those of a random walk.
    """
    is_spike = np.zeros(len(observed), bool)
    if len(observed) < MIN_SAMPLE_COUNT or np.ptp(observed) == 0:
        return is_spike
    gap_scales = np.sqrt(np.maximum(np.diff(positions), 1), dtype=np.float32)
    steps = np.abs(np.diff(observed))
    medians = ndimage.median_filter(observed, MEDIAN_WINDOW, mode="mirror")
    heights = np.abs(observed - medians)
    typical_step = _compute_typical_step(steps / gap_scales)
    margin = max(MIN_RANGE_EXCESS * np.ptp(medians), MIN_JUMP_PER_TYPICAL_STEP * typical_step)
    is_out_of_range = (observed < medians.min() - margin) | (observed > medians.max() + margin)
    is_candidate = is_out_of_range | (heights > MIN_HEIGHT_PER_TYPICAL_STEP * typical_step)
    if not is_candidate.any():
        return is_spike

    # Gradual peaks are real, so their steps count among the column's other steps.
    runs = []
    for start, stop in zip(*find_runs(is_candidate), strict=True):
        flanks = [steps[index] for index in (start - 1, stop - 1) if 0 <= index < len(steps)]
        is_abrupt = min(flanks, default=0) >= MIN_FLANK_FRACTION * heights[start:stop].max()
        # At an end of the series, several deviating samples are a step.
        if is_abrupt and (len(flanks) == 2 or stop - start == 1):
            is_spike[start:stop] = True
            runs.append((start, stop))
    other_steps = np.abs(np.diff(np.where(is_spike, medians, observed))) / gap_scales
    large_step = np.quantile(other_steps, LARGE_STEP_QUANTILE, method="lower")
    nearby_steps = ndimage.maximum_filter1d(other_steps, CONTEXT_WINDOW)
    for start, stop in runs:
        nearby_step = nearby_steps[min(start, len(nearby_steps) - 1)]
        threshold = MIN_HEIGHT_PER_NEARBY_STEP * nearby_step
        if not is_out_of_range[start:stop].all():
            threshold = max(threshold, MIN_HEIGHT_PER_LARGE_STEP * large_step)
        # Between two gaps, the signal had time to move.
        threshold *= gap_scales[max(start - 1, 0) : stop].min()
        is_spike[start:stop] = heights[start:stop].max() > threshold

    starts, _ = find_runs(is_spike)
    is_frequent = len(starts) > 1 + MAX_SPIKE_FRACTION * len(observed)
    if is_frequent or _is_periodic(positions[starts]):
        is_spike[:] = False
    return is_spike


def find_stuck_runs(observed: ndarray) -> ndarray:
    """Return a mask of the stuck runs in `observed`, without the first sample of each.

    A run is no fault at zero, at the column's minimum or maximum (saturation), or at a set-point:
    a value that several runs have, or a round one that the signal leaves without a jump.
    """
    is_stuck = np.zeros(len(observed), bool)
    steps = np.abs(np.diff(observed))
    is_repeat = steps == 0
    if len(observed) < MIN_SAMPLE_COUNT or is_repeat.all():
        return is_stuck
    starts = np.r_[0, 1 + np.flatnonzero(~is_repeat)]
    lengths = np.diff(starts, append=len(observed))
    usual_length = np.quantile(lengths, RUN_LENGTH_QUANTILE, method="lower")
    is_long = lengths >= MIN_STUCK_LENGTH * usual_length
    is_long &= ~np.isin(observed[starts], (0, observed.min(), observed.max()))
    if not is_long.any() or lengths[is_long].sum() > MAX_STUCK_FRACTION * len(observed):
        return is_stuck

    plateau_values = observed[starts[is_long]]
    levels, run_counts = np.unique(plateau_values, return_counts=True)
    is_long &= ~np.isin(observed[starts], levels[run_counts > 1])
    jump_size = MIN_JUMP_PER_TYPICAL_STEP * _compute_typical_step(steps)
    resolution = np.diff(np.unique(observed)).min()
    round_unit = max(0.5, 10 ** np.round(np.log10(MIN_ROUND_RESOLUTIONS * resolution)))
    for start, length in zip(starts[is_long], lengths[is_long], strict=True):
        stop = start + length
        before = is_repeat[max(start - length, 0) : start]
        after = is_repeat[stop - 1 : stop + length]
        if min(each.mean() for each in (before, after) if each.size) > MAX_NEARBY_REPEAT_FRACTION:
            continue
        # A sensor freezes at its last reading, and jumps to the true value when it recovers.
        enters_smoothly = start == 0 or steps[start - 1] <= jump_size
        exits_abruptly = stop < len(observed) and steps[stop - 1] > jump_size
        is_round = observed[start] % round_unit == 0
        if exits_abruptly:
            is_stuck[start + 1 : stop] = enters_smoothly or not is_round
        elif length >= MIN_SMOOTH_EXIT_FACTOR * MIN_STUCK_LENGTH * usual_length:
            is_stuck[start + 1 : stop] = not is_round
    return is_stuck


def _compute_typical_step(steps: ndarray) -> float:
    """Return a high quantile of the absolute `steps`, and at least the smallest non-zero one."""
    return float(max(np.quantile(steps, TYPICAL_STEP_QUANTILE), steps[steps > 0].min()))


def _is_periodic(positions: ndarray) -> bool:
    """Return whether the grid `positions` recur on a schedule that has more than 2 steps."""
    if len(positions) < MIN_PERIODIC_SPIKE_COUNT:
        return False
    intervals = np.diff(positions)
    period = np.quantile(intervals, 0.25, method="lower")
    return bool(period > 2 and np.mean(intervals % period == 0) >= MIN_PERIODIC_FRACTION)
