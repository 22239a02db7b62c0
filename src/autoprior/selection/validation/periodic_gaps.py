"""Gaps at the same phase of every cycle, as when a logger is off at night.

A copy of such a gap at one position is easy to impute, because the other cycles show that phase.
An unbiased holdout removes the same phases from all cycles.
"""

from dataclasses import dataclass
from typing import Self

import numpy as np
from numpy import ndarray

from ...numerics.masks import compute_gap_distances
from ...priors.series.periods import HOURS_PER_DAY, find_periods
from .variance_model import UNINFORMED_VARIANCE

MAX_UNOBSERVED_COVERAGE = 0.1
"""A phase counts as unobserved if it is known in at most this fraction of the cycles."""
MAX_UNOBSERVED_FRACTION = 0.34
"""If more of each cycle is missing, holding out further phases says little about the other gaps."""
MIN_UNVALIDATED_PHASES = 3
"""Fewer unobserved phases per cycle are isolated samples, which interpolation recovers."""
MIN_NIGHT_FRACTION = 0.25
"""Gaps of this fraction of a day or week are unvalidated even if the observed part is flat."""
CYCLE_ERROR_RATIO = 0.8
"""A period is the signal's own if it lowers the error of its best divisor to this fraction."""
RELATIVE_VARIOGRAM_LAG = 0.25
"""The variogram is measured up to this fraction of the observed phases, and extrapolated."""
MAX_VARIANCE_FLOOR = 16.0
"""In units of the variance of the observed phases."""
GOLDEN_RATIO = 0.618
"""Its multiples spread the folds evenly over the cycle."""


@dataclass(frozen=True, eq=False)
class PeriodicGaps:
    """A `period`, in samples, of which `unobserved_count` phases are almost never known."""

    period: int
    unobserved_count: int

    @classmethod
    def from_mask(cls, known: ndarray) -> Self | None:
        """Return the pattern of one column's mask, if most of its missing samples follow one."""
        if known.all():
            return None
        for period in map(round, find_periods(known[:, None].astype(float))):
            is_unobserved = _find_unobserved_phases(known, period)
            explained_fraction = is_unobserved[np.flatnonzero(~known) % period].mean()
            if explained_fraction > 0.5 and not is_unobserved.all():
                return cls(period, int(is_unobserved.sum()))
        return None

    def is_unvalidated(self, y: ndarray, known: ndarray) -> bool:
        """Return whether the unobserved phases may have a shape that no observed sample shows.

        That is so if they may be nights or weekends, or if the column `y` has a cycle of this very
        period. Gaps at an unrelated period are like any others.
        """
        if self.unobserved_count < MIN_UNVALIDATED_PHASES:
            return False
        is_long = self.unobserved_count >= MIN_NIGHT_FRACTION * self.period
        if is_long and self.period % HOURS_PER_DAY == 0:
            return True
        lag = self._max_lag
        rows = np.flatnonzero(known[lag:] & known[:-lag])
        changes = y[rows + lag] - y[rows]
        divisors = [divisor for divisor in range(1, self.period) if self.period % divisor == 0]
        other_error = min(_compute_phase_error(changes, rows % divisor) for divisor in divisors)
        return _compute_phase_error(changes, rows % self.period) < CYCLE_ERROR_RATIO * other_error

    @property
    def _max_lag(self) -> int:
        return max(round(RELATIVE_VARIOGRAM_LAG * (self.period - self.unobserved_count)), 1)

    def applies_to_fold(self, fold: int) -> bool:
        """Return whether `draw_mask` replaces the usual holdout, as it does in at least half."""
        return self.unobserved_count <= MAX_UNOBSERVED_FRACTION * self.period or fold % 2 == 1

    def compute_variance_floors(self, x: ndarray, known: ndarray) -> ndarray:
        """Return the least squared error to report for each missing sample of the estimate `x`.

        At an unobserved phase it is the squared change over the distance to the nearest known
        sample, extrapolated at the observed rate, plus the squared departure of `x` from linear
        interpolation. Elsewhere it is zero. `x` has unit variance.
        """
        max_lag = self._max_lag
        lags = np.unique(np.geomspace(1, max_lag, 8).round().astype(int))
        variogram = []
        for lag in lags:
            is_pair = known[lag:] & known[:-lag]
            squares = (x[lag:] - x[:-lag])[is_pair] ** 2
            variogram.append(squares.mean() if len(squares) else UNINFORMED_VARIANCE)
        rows = np.flatnonzero(~known)
        distances = compute_gap_distances(known[:, None])[rows, 0]
        changes = np.interp(distances, lags, variogram) * np.maximum(distances / max_lag, 1) ** 2
        departures = (x[rows] - np.interp(rows, np.flatnonzero(known), x[known])) ** 2
        is_unobserved = _find_unobserved_phases(known, self.period)[rows % self.period]
        return is_unobserved * (np.minimum(changes, MAX_VARIANCE_FLOOR) + departures)

    def draw_mask(self, known: ndarray, fold: int) -> ndarray:
        """Return the samples to hold out: consecutive observed phases, in every cycle."""
        observed_phases = np.flatnonzero(~_find_unobserved_phases(known, self.period))
        shift = int(GOLDEN_RATIO * (fold + 1) * len(observed_phases))
        count = min(self.unobserved_count, len(observed_phases) // 3)
        holdout_phases = np.roll(observed_phases, shift)[:count]
        return known & np.isin(np.arange(len(known)) % self.period, holdout_phases)


def _compute_phase_error(values: ndarray, phases: ndarray) -> float:
    """Return the leave-one-out squared error of predicting `values` by their phase means."""
    other_sums = np.bincount(phases, values)[phases] - values
    other_counts = np.maximum(np.bincount(phases)[phases] - 1, 1)
    return float(np.sum((values - other_sums / other_counts) ** 2))


def _find_unobserved_phases(known: ndarray, period: int) -> ndarray:
    phases = np.arange(len(known)) % period
    totals = np.bincount(phases, minlength=period)
    return np.bincount(phases, known, period) <= MAX_UNOBSERVED_COVERAGE * totals
