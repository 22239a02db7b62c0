"""The regressors of the vector autoregression: means over lags, and seasonal sinusoids."""

from collections.abc import Sequence

import numpy as np
from numpy import ndarray
from scipy import fft

from .periods import CYCLES_PER_WEEK, HARMONIC_COUNT, MAX_PERIOD_COUNT, build_sinusoids

SHORT_LAG_COUNT = 3
LONG_LAG_RANGES = (range(4, 8), range(8, 20), range(20, 60), range(60, 200))
SEASONAL_LAG_SHIFTS = (-1, 0, 1)
GROUPS_PER_PERIOD = 3
"""The low, middle and high harmonics of a period are shrunk as separate groups."""
WEEKLY_HARMONICS_PER_GROUP = 14
MIN_WEEK_COUNT = 3
NYQUIST_FREQUENCY = 0.5


def select_lag_filters(length: int, period: float | None, long_lags: bool) -> list[Sequence[int]]:
    """Return the lags that each filter averages, beginning with the single lags 1, 2 and 3."""
    filters: list[Sequence[int]] = []
    if long_lags:
        filters += LONG_LAG_RANGES
    if period and period > SHORT_LAG_COUNT + 1:
        filters += [[round(period) + shift] for shift in SEASONAL_LAG_SHIFTS]
        if long_lags:
            multiples = [round(count * period) for count in range(2, CYCLES_PER_WEEK + 1)]
            filters += [[lag + shift for lag in multiples] for shift in SEASONAL_LAG_SHIFTS]
    short_filters = [[lag] for lag in range(1, SHORT_LAG_COUNT + 1)]
    return [*short_filters, *(lags for lags in filters if max(lags) < length / 2)]


def compute_frequency_responses(filters: Sequence[Sequence[int]], length: int) -> ndarray:
    """Return (frequencies, filters), at an even FFT size for which `length` rows do not wrap."""
    max_lag = max(map(max, filters))
    fft_size = 2 * fft.next_fast_len((length + max_lag) // 2 + 1, real=True)
    taps = np.zeros((fft_size, len(filters)))
    for index, lags in enumerate(filters):
        taps[list(lags), index] = 1 / len(lags)
    return fft.rfft(taps, axis=0)


def compute_lagged_columns(filters: Sequence[Sequence[int]], x: ndarray) -> ndarray:
    """Return each filter's mean of the earlier rows of `x`, as (rows, filters * columns)."""
    lagged = np.zeros((len(filters), *x.shape))
    cumulative = x.cumsum(0)
    for output, lags in zip(lagged, filters, strict=True):
        if isinstance(lags, range):
            output[lags.start :] = cumulative[: -lags.start]
            output[lags.stop :] -= cumulative[: -lags.stop]
        else:
            for lag in lags:
                output[lag:] += x[:-lag]
        output /= len(lags)
    return np.hstack(list(lagged))


def build_seasonal_terms(
    length: int, periods: Sequence[float], weekly: bool
) -> tuple[ndarray, ndarray]:
    """Return sinusoids, (length, terms), and the index of each term's shrinkage group."""
    frequencies = []
    groups = []
    for index, period in enumerate(periods):
        for harmonic in range(1, HARMONIC_COUNT + 1):
            frequencies.append(harmonic / period)
            groups.append(GROUPS_PER_PERIOD * index + min(harmonic - 1, GROUPS_PER_PERIOD - 1))
    if weekly and periods and length > MIN_WEEK_COUNT * CYCLES_PER_WEEK * periods[0]:
        first_group = GROUPS_PER_PERIOD * MAX_PERIOD_COUNT
        for harmonic in range(CYCLES_PER_WEEK * HARMONIC_COUNT):
            if harmonic % CYCLES_PER_WEEK:  # The others are harmonics of the period itself.
                frequencies.append(harmonic / (CYCLES_PER_WEEK * periods[0]))
                group = min(harmonic // WEEKLY_HARMONICS_PER_GROUP, GROUPS_PER_PERIOD - 1)
                groups.append(first_group + group)
    is_resolved = np.array(frequencies) <= NYQUIST_FREQUENCY
    sinusoids = build_sinusoids(length, np.array(frequencies)[is_resolved])
    return sinusoids, np.tile(np.array(groups, int)[is_resolved], 2)
