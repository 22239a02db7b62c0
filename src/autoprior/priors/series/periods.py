"""Detection of a table's periods by harmonic summation of its periodogram.

Frequencies are in bins of a spectrum that is zero-padded by a factor of about `OVERSAMPLING`.
"""

import math

import numpy as np
from numpy import ndarray
from scipy import fft, ndimage

MAX_PERIOD_COUNT = 2
MIN_CYCLE_COUNT = 3
OVERSAMPLING = 8
HARMONIC_COUNT = 8
HARMONIC_DECAY = 0.85
"""The weight of each harmonic's evidence relative to that of the previous harmonic."""
CYCLES_PER_WEEK = 7
HOURS_PER_DAY = 24

BACKGROUND_WIDTH = 25
"""The width, in unpadded bins, of the median filter that estimates the background spectrum."""
POOLING_EXPONENT = 0.75
"""The columns' summed excess power is divided by their number to this power."""
DETECTION_THRESHOLD = 6
"""A period's score must exceed the log of the row count by this much."""
MIN_SCORE_RATIO_BY_MULTIPLE = {12: 0.5, 1: 0.85}
"""A period is rounded to a multiple of a key if it retains that fraction of its score."""

# A subharmonic is the fundamental if its evidence exceeds the peak's score divided by
# SUBHARMONIC_SCORE_DIVISOR, clipped to these limits.
SUBHARMONIC_SCORE_DIVISOR = 50
MIN_SUBHARMONIC_THRESHOLD = 7
MAX_SUBHARMONIC_THRESHOLD = 30


def find_periods(x: ndarray) -> list[float]:
    """Return the strongest period and one unrelated to it, as far as they are significant.

    Parameters
    ----------
    x : ndarray of shape (rows, columns)
        A table without missing values.

    Returns
    -------
    list of float
        Up to two periods, in rows.
    """
    fft_size = OVERSAMPLING * fft.next_fast_len(len(x))
    excess = np.maximum(_compute_excess_power(x, fft_size), 0)
    # A log likelihood ratio. Harmonics beyond the Nyquist frequency read the appended zero.
    evidence = np.r_[excess - np.log1p(excess), 0]
    frequencies = np.arange(MIN_CYCLE_COUNT * OVERSAMPLING, len(excess) - 0.9, 0.5)
    periods: list[float] = []
    while len(periods) < MAX_PERIOD_COUNT and len(frequencies):
        scores = _score_fundamentals(evidence, frequencies)
        if scores.max() < DETECTION_THRESHOLD + math.log(len(x)):
            break
        frequency = frequencies[scores.argmax()]
        period = _round_period(evidence, frequency, fft_size)
        # Skip the subharmonic test when `period` is a multiple of 24: it would find the week.
        if period % HOURS_PER_DAY:
            subharmonics = _find_subharmonics(evidence, frequency, scores.max())
            if len(subharmonics):
                period = _round_period(evidence, subharmonics[-1], fft_size)
        periods.append(float(period))
        _erase_weekly_harmonics(evidence, period, fft_size)
    return periods


def build_sinusoids(length: int, frequencies: ndarray) -> ndarray:
    """Return (length, 2 * frequencies) cosines, then sines, each with a mean square of 1.

    `frequencies` are in cycles per row.
    """
    rotations = np.tile(np.exp(2j * np.pi * frequencies), (length, 1))
    rotations[0] = 2**0.5
    phasors = rotations.cumprod(0)  # Several times faster than a cosine and a sine of each entry.
    return np.hstack([phasors.real, phasors.imag])


def _compute_excess_power(x: ndarray, fft_size: int) -> ndarray:
    """Return the power above the local background, relative to it and pooled over the columns."""
    differences = np.diff(x, axis=0, prepend=x[:1])
    spectrum = fft.rfft(differences - differences.mean(0), fft_size, axis=0)
    power = np.abs(spectrum) ** 2
    # SciPy's median filter is several times faster on one-dimensional arrays.
    medians = [
        ndimage.median_filter(column, BACKGROUND_WIDTH, mode="mirror")
        for column in power[::OVERSAMPLING].T
    ]
    background = np.transpose(medians) / math.log(2)  # The mean of an exponential distribution.
    background = background.repeat(OVERSAMPLING, 0)[: len(power)] + 1e-9 * power.max(0) + 1e-300
    return np.sum(power / background - 1, 1) / x.shape[1] ** POOLING_EXPONENT


def _score_fundamentals(evidence: ndarray, frequencies: ndarray) -> ndarray:
    """Return the best partial sum of the evidence at the harmonics of each frequency.

    Each harmonic has a penalty of 1 and a decaying weight, so a multiple of the period scores less.
    """
    total = np.zeros(len(frequencies))
    best = np.zeros(len(frequencies))
    for harmonic in range(1, HARMONIC_COUNT + 1):
        bins = np.rint(harmonic * frequencies).astype(int)
        total += HARMONIC_DECAY ** (harmonic - 1) * evidence.take(bins, mode="clip") - 1
        best = np.maximum(best, total)
    return best


def _round_period(evidence: ndarray, frequency: float, fft_size: int) -> float:
    """Return the period of `frequency`, preferring a nearby multiple of 12, then an integer."""
    period = fft_size / frequency
    for multiple, min_score_ratio in MIN_SCORE_RATIO_BY_MULTIPLE.items():
        rounded = multiple * max(round(period / multiple), 1)
        rounded_frequency = fft_size / rounded
        score, rounded_score = _score_fundamentals(
            evidence, np.array([frequency, rounded_frequency])
        )
        is_near = abs(rounded_frequency - frequency) < OVERSAMPLING
        if is_near and rounded_score > min_score_ratio * score:
            return rounded
    return period


def _find_subharmonics(evidence: ndarray, frequency: float, score: float) -> ndarray:
    """Return the significant ones of `frequency` / 1, 2, 3..., since a harmonic can score best."""
    subharmonics = frequency / np.arange(1, HARMONIC_COUNT + 1)
    threshold = np.clip(
        score / SUBHARMONIC_SCORE_DIVISOR, MIN_SUBHARMONIC_THRESHOLD, MAX_SUBHARMONIC_THRESHOLD
    )
    is_significant = evidence[np.rint(subharmonics).astype(int)] > threshold
    return subharmonics[is_significant & (subharmonics >= MIN_CYCLE_COUNT * OVERSAMPLING)]


def _erase_weekly_harmonics(evidence: ndarray, period: float, fft_size: int) -> None:
    """Zero the evidence near all harmonics of 7 periods, which include those of `period`."""
    harmonic_numbers = np.arange(len(evidence)) * CYCLES_PER_WEEK * period / fft_size
    offsets = np.abs(harmonic_numbers - harmonic_numbers.round())
    evidence[offsets * fft_size / (CYCLES_PER_WEEK * period) < 2 * OVERSAMPLING] = 0
