"""Predicts from a daily or weekly schedule when a column is at its floor."""

from dataclasses import dataclass

import numpy as np
from numpy import ndarray
from scipy import fft

MAX_PERIOD_SAMPLES = 2**18
"""The period is estimated from this many steps at most."""
MIN_CYCLE_COUNT = 3
MIN_PEAK_PROMINENCE = 0.3
"""The autocorrelation at the period exceeds its minimum at shorter lags by this much."""
MIN_RELATIVE_PEAK = 0.5
"""The period is the first peak with this fraction of the highest peak's prominence."""
DAYS_PER_WEEK = 7
DAILY_NEIGHBOR_COUNT = 7
WEEKLY_NEIGHBOR_COUNT = 3
"""The number of cycles on each side in which a step's phase must be at the floor."""
MIN_NEIGHBOR_COUNT = 2
MIN_PRECISION = 0.97
"""A schedule is used if this fraction of its leave-one-out predictions is right."""
MIN_CERTAIN_PRECISION = 0.995
"""From this precision on, a schedule overrides even a large estimate."""


@dataclass(frozen=True, eq=False)
class Schedule:
    """The steps at which a column is predicted to be at its floor.

    Attributes
    ----------
    is_idle : ndarray of bool, shape (steps,)
        True where the nearest observations of the same phase are all at the floor.
    is_certain : ndarray of bool, shape (steps,)
        The part of `is_idle` that comes from a period with almost no observed exception.
    """

    is_idle: ndarray
    is_certain: ndarray


def predict_schedule(is_observed: ndarray, is_active: ndarray) -> Schedule:
    """Return the schedule of a column that is above its floor where `is_active` is true."""
    schedule = Schedule(np.zeros_like(is_observed), np.zeros_like(is_observed))
    period = find_period(is_observed, is_active)
    if period is None:
        return schedule
    for cycle_length, neighbor_count in (
        (period, DAILY_NEIGHBOR_COUNT),
        (DAYS_PER_WEEK * period, WEEKLY_NEIGHBOR_COUNT),
    ):
        is_idle = _predict_idle_steps(is_observed, is_active, cycle_length, neighbor_count)
        is_idle &= ~schedule.is_idle  # The weekly rule is validated on what it adds.
        outcomes = ~is_active[is_idle & is_observed]
        precision = outcomes.mean() if outcomes.size else 0
        if precision >= MIN_PRECISION:
            schedule.is_idle[is_idle] = True
            schedule.is_certain[is_idle] = precision >= MIN_CERTAIN_PRECISION
    return schedule


def find_period(is_observed: ndarray, values: ndarray) -> int | None:
    """Return the lag of the first strong autocorrelation peak of `values`, if there is one."""
    is_observed = is_observed[:MAX_PERIOD_SAMPLES]
    values = values[:MAX_PERIOD_SAMPLES]
    lag_count = len(values) // MIN_CYCLE_COUNT + 2
    if not is_observed.any() or np.ptp(values[is_observed].astype(float)) == 0:
        return None
    centered = np.where(is_observed, values - values[is_observed].mean(), 0)
    size = fft.next_fast_len(len(values) + lag_count, real=True)
    products, pair_counts = (
        fft.irfft(np.abs(fft.rfft(each, size)) ** 2, size)[:lag_count]
        for each in (centered, is_observed.astype(float))
    )
    covariance = products / np.maximum(pair_counts, pair_counts[0] / DAYS_PER_WEEK)
    correlation = covariance / covariance[0]
    prominence = correlation - np.minimum.accumulate(correlation)
    threshold = max(MIN_PEAK_PROMINENCE, MIN_RELATIVE_PEAK * prominence.max())
    is_peak = (prominence >= threshold) & (correlation >= MIN_PEAK_PROMINENCE)
    if not is_peak.any():
        return None
    first_lag = int(is_peak.argmax())
    return first_lag + int(correlation[first_lag : first_lag + first_lag // 2 + 1].argmax())


def _predict_idle_steps(
    is_observed: ndarray, is_active: ndarray, period: int, neighbor_count: int
) -> ndarray:
    """Return where the nearest other observations of the same phase are all inactive."""
    step_count = len(is_observed)
    phases = np.arange(step_count, dtype=np.int32) % period
    order = np.argsort(phases, kind="stable")
    observed = is_observed[order]
    active = is_active[order]
    phases = phases[order]
    # The following are indices into the observations, sorted by phase and then by time.
    ranks = np.cumsum(observed, dtype=np.int32) - observed
    phase_offsets = np.r_[0, np.bincount(phases[observed], minlength=period).cumsum()]
    starts = np.maximum(ranks - neighbor_count, phase_offsets[phases])
    stops = np.minimum(ranks + observed + neighbor_count, phase_offsets[phases + 1])
    active_totals = np.r_[0, np.cumsum(active[observed])]
    active_counts = active_totals[stops] - active_totals[starts] - active
    is_idle = np.empty(step_count, bool)
    is_idle[order] = (active_counts == 0) & (stops - starts - observed >= MIN_NEIGHBOR_COUNT)
    return is_idle
