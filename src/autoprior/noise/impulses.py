"""Detects hot, dead and impulse pixels, and replaces them by an interpolation of their neighbours.

Three hypotheses are tested on a sample of each channel: salt-and-pepper noise, impulses of random
value, and a few defective pixels. An impulse leaves its neighbours unchanged, whereas optics spread
a point source over them and a thin line continues through them.
"""

from dataclasses import dataclass

import numpy as np
from numpy import ndarray
from numpy.lib.stride_tricks import sliding_window_view
from scipy.special import bdtr

NEIGHBOR_OFFSETS = np.array([(-1, 0), (1, 0), (0, -1), (0, 1), (-1, -1), (1, 1), (-1, 1), (1, -1)])
"""The four edge neighbours, then the four corners. Opposite ones are adjacent in the list."""
MIN_LEVEL_COUNT = 16
"""With fewer quantization steps in its range, a channel may hold single photons."""

MIN_EXTREME_DISTANCE = 0.25
"""Salt and pepper is counted where the local median is this fraction of the range away."""
MIN_EXTREME_FRACTION = 0.002
MIN_EXTREME_COUNT = 8
MIN_EXTREME_TO_TAIL_RATIO = 2.0
"""Clipped noise also puts pixels at the extremes, but puts more of them just short of those."""
CHANCE_STDS = 3.0
"""How many Poisson standard deviations a count may exceed its expectation by."""

PEAK_QUANTILE = 0.985
PEAK_QUANTILE_FACTOR = 3.5
"""A defect exceeds all its neighbours by this multiple of the `PEAK_QUANTILE` of such excesses."""
MIN_PEAK_STEPS = 8
"""It also exceeds them by this many quantization steps."""
CERTAIN_SPREAD_RATIO = 4.0
PROBABLE_SPREAD_RATIO = 1.5
MIN_CERTAIN_COUNT = 3
"""It also exceeds them by `CERTAIN_SPREAD_RATIO` times their range or, once this many such defects
are found, by `PROBABLE_SPREAD_RATIO` times."""
MAX_HALO_FRACTION = 0.03
HALO_STDS = 1.8
"""A peak is a point source if its edge neighbours exceed the next ring of pixels by this fraction
of its height, and by this many of that ring's standard deviations."""
INK_TOLERANCE = 0.25
MIN_INK_FRACTION = 0.02
"""Ink covers this fraction of the pixels, to within `INK_TOLERANCE` of its contrast."""
MIN_STROKE_FRACTION = 0.1
MAX_STROKE_FRACTION = 0.5
"""In thin strokes, the fraction of a pixel's neighbours that share its value is in this range."""

RANDOM_IMPULSE_FACTOR = 4.0
"""A random impulse is this many inner ranges of its neighbours away from the nearest of them."""
MIN_RANDOM_FRACTION = 0.004
MIN_RANDOM_TAIL_RATIO = 0.45
"""Of the pixels beyond that limit, this fraction are beyond twice the limit. The tails of noise
and texture fall faster."""
MIN_RANDOM_AMPLITUDE = 0.18
MIN_RANDOM_QUARTILE_RATIO = 1.2
"""Their median amplitude is this fraction of the channel's range, and the upper quartile this
multiple of the median. Single photons and stars are smaller, or more alike."""
RANDOM_REPLACEMENT_FACTOR = 1.5
"""Once random impulses are known to be present, the limit in median inner ranges."""
PROBE_COUNT = 5000
"""The number of intact pixels on which the error of the interpolation is measured."""
CHUNK_SIZE = 2**18
"""The neighbours of this many pixels are gathered at a time."""


@dataclass(frozen=True, eq=False)
class ImpulseRepair:
    """The replaced pixels of one channel.

    Attributes
    ----------
    indices : ndarray of int
        Their flat indices in the channel.
    values : ndarray
        Their replacements.
    variance : float
        The mean squared error of such replacements, as measured on intact pixels.
    """

    indices: ndarray
    values: ndarray
    variance: float


def find_impulses(plane: ndarray, sample: ndarray) -> ImpulseRepair:
    """Return the impulses of `plane`, (height, width), given `sample`, a mosaic of its tiles."""
    levels = np.unique(sample)
    step = float(np.diff(levels).min()) if len(levels) > 1 else np.inf
    indices = np.empty(0, int)
    if np.ptp(levels) >= MIN_LEVEL_COUNT * step:
        padded = np.pad(sample, 1, "reflect")
        neighbors = sliding_window_view(padded, sample.shape)[*(1 + NEIGHBOR_OFFSETS.T)]
        neighbors = neighbors.reshape(len(neighbors), -1)
        extremes = levels[[0, -1]]
        densities = [
            _estimate_extreme_density(each, sample.ravel(), neighbors) for each in extremes
        ]
        if any(densities):
            # Where one extreme is noise, the other may be too close to the signal to be tested.
            indices = np.hstack(
                [
                    _find_extreme_impulses(plane, extreme, density or max(densities))
                    for extreme, density in zip(extremes, densities, strict=True)
                ]
            )
        elif limit := _estimate_random_limit(sample.ravel(), neighbors, step):
            indices = _find_random_impulses(plane, limit)
        else:
            excesses = _compute_excess(sample.ravel(), neighbors.min(0), neighbors.max(0))
            limit = PEAK_QUANTILE_FACTOR * float(np.quantile(excesses, PEAK_QUANTILE))
            indices = _find_defects(plane, max(limit, MIN_PEAK_STEPS * step))
            if indices.size and _is_ink(plane.flat[indices], sample.ravel(), neighbors):
                indices = indices[:0]
    if not indices.size:
        return ImpulseRepair(indices, np.empty(0), 0.0)
    masked = plane.copy()
    masked.flat[indices] = np.nan
    probes = np.setdiff1d(np.arange(0, plane.size, 1 + plane.size // PROBE_COUNT), indices)
    errors = _interpolate_pixels(masked, plane, probes) - plane.flat[probes]
    variance = float(np.mean(np.square(errors, dtype=float)))
    return ImpulseRepair(indices, _interpolate_pixels(masked, plane, indices), variance)


def gather_neighbors(plane: ndarray, indices: ndarray, distance: int = 1) -> ndarray:
    """Return the neighbours of the flat `indices`, as (8, pixels). Borders are mirrored."""
    coordinates = []
    for axis, positions in enumerate(np.unravel_index(indices, plane.shape)):
        last = plane.shape[axis] - 1
        shifted = positions + distance * NEIGHBOR_OFFSETS[:, [axis]]
        coordinates.append(last - np.abs(last - np.abs(shifted)))
    return plane[*coordinates]


def _interpolate_pixels(masked: ndarray, plane: ndarray, indices: ndarray) -> ndarray:
    """Return the median of the neighbours that are not NaN in `masked`, edge ones counted twice."""
    values = []
    for chunk in _split_indices(indices):
        neighbors = gather_neighbors(masked, chunk)
        is_surrounded = np.isnan(neighbors).all(0)
        neighbors[:, is_surrounded] = gather_neighbors(plane, chunk[is_surrounded])
        ranked = np.sort(np.vstack([neighbors, neighbors[:4]]), 0)
        counts = np.isfinite(ranked).sum(0)
        values.append(np.take_along_axis(ranked, np.stack([counts - 1, counts]) // 2, 0).mean(0))
    return np.concatenate(values)


def _split_indices(indices: ndarray) -> list[ndarray]:
    return np.split(indices, range(CHUNK_SIZE, len(indices), CHUNK_SIZE))


def _compute_excess(values: ndarray, low: ndarray, high: ndarray) -> ndarray:
    """Return how far each of `values` lies outside its range [low, high]."""
    return np.maximum(np.maximum(values - high, low - values), 0)


def _find_candidates(plane: ndarray, limit: float, combine: np.ufunc) -> ndarray:
    """Return the flat indices whose left and right steps exceed `limit`, as `combine` joins."""
    is_step = np.pad(np.abs(np.diff(plane, axis=1)) > limit, ((0, 0), (1, 1)), "edge")
    return np.flatnonzero(combine(is_step[:, :-1], is_step[:, 1:]))


def _estimate_extreme_density(extreme: float, values: ndarray, neighbors: ndarray) -> float:
    """Return the probability that a pixel takes the value `extreme` whatever surrounds it."""
    distances = np.abs(np.median(neighbors, 0) - extreme)
    is_distant = distances > MIN_EXTREME_DISTANCE * np.ptp(values)
    # Conditioning on the neighbours excludes lines and text, and does not bias the probability.
    is_tested = is_distant & (np.abs(neighbors - extreme) >= distances / 2).all(0)
    count = np.sum(values[is_tested] == extreme)
    tail_count = np.sum(is_tested & (np.abs(values - extreme) < distances / 2)) - count
    min_count = max(MIN_EXTREME_COUNT, MIN_EXTREME_FRACTION * is_tested.sum())
    if count < max(min_count, MIN_EXTREME_TO_TAIL_RATIO * tail_count):
        return 0.0
    return float(count / is_tested.sum())


def _find_extreme_impulses(plane: ndarray, extreme: float, density: float) -> ndarray:
    """Return the pixels equal to `extreme` that are more likely impulses than scene.

    They are grouped by their number of equal neighbours, which is binomial for impulses.
    """
    indices = np.flatnonzero(plane == extreme)
    chunks = _split_indices(indices)
    equal_counts = np.hstack([(gather_neighbors(plane, c) == extreme).sum(0) for c in chunks])
    possible_counts = np.arange(len(NEIGHBOR_OFFSETS) + 1)
    observed = np.bincount(equal_counts, minlength=len(possible_counts))
    probabilities = np.diff(bdtr(possible_counts, len(NEIGHBOR_OFFSETS), density), prepend=0)
    expected = density * plane.size * probabilities
    # A group of a few pixels exceeds its expected size by chance.
    is_impulse = observed <= 2 * expected + CHANCE_STDS * np.sqrt(expected)
    return indices[is_impulse[equal_counts]]


def _estimate_random_limit(values: ndarray, neighbors: ndarray, step: float) -> float:
    """Return the deviation above which a pixel is a random impulse, or 0 if there are none."""
    ranked = np.sort(neighbors, 0)
    inner_ranges = ranked[-2] - ranked[1]
    typical_range = max(float(np.median(inner_ranges)), 2 * step)
    is_flat = inner_ranges <= typical_range
    excesses = _compute_excess(values, ranked[1], ranked[-2])[is_flat] / typical_range
    fraction = np.mean(excesses > RANDOM_IMPULSE_FACTOR)
    tail_fraction = np.mean(excesses > 2 * RANDOM_IMPULSE_FACTOR)
    is_frequent = fraction > max(MIN_RANDOM_FRACTION, MIN_EXTREME_COUNT / len(excesses))
    if not is_frequent or tail_fraction < MIN_RANDOM_TAIL_RATIO * fraction:
        return 0.0
    outliers = typical_range * excesses[excesses > RANDOM_IMPULSE_FACTOR]
    median, upper_quartile = np.quantile(outliers, [0.5, 0.75])
    is_wide = median > MIN_RANDOM_AMPLITUDE * np.ptp(values)
    if is_wide and upper_quartile > MIN_RANDOM_QUARTILE_RATIO * median:
        return RANDOM_REPLACEMENT_FACTOR * typical_range
    return 0.0


def _find_random_impulses(plane: ndarray, limit: float) -> ndarray:
    """Return the pixels that resemble at most one neighbour, and continue no line."""
    index_chunks = []
    for chunk in _split_indices(_find_candidates(plane, limit, np.logical_or)):
        neighbors = gather_neighbors(plane, chunk)
        values = plane.flat[chunk]
        ranked = np.sort(neighbors, 0)
        excesses = _compute_excess(values, ranked[1], ranked[-2])
        line_errors = np.abs(neighbors.reshape(4, 2, -1).mean(1) - values).min(0)
        local_limits = limit + (ranked[-3] - ranked[2])
        index_chunks.append(chunk[(excesses > local_limits) & (line_errors > local_limits)])
    return np.concatenate(index_chunks)


def _is_ink(peak_values: ndarray, values: ndarray, neighbors: ndarray) -> bool:
    """Test whether isolated peaks have the value of thin strokes, as a text's full stops do."""
    ink = np.median(peak_values)
    tolerance = INK_TOLERANCE * abs(ink - np.median(values))
    is_ink = np.abs(values - ink) <= tolerance
    if is_ink.mean() < MIN_INK_FRACTION:
        return False
    inked_fraction = np.mean(np.abs(neighbors[:, is_ink] - ink) <= tolerance)
    return bool(MIN_STROKE_FRACTION < inked_fraction < MAX_STROKE_FRACTION)


def _find_defects(plane: ndarray, limit: float) -> ndarray:
    """Return the isolated pixels that exceed all their neighbours by over `limit`."""
    probable = []
    certain = []
    for chunk in _split_indices(_find_candidates(plane, limit, np.logical_and)):
        neighbors = gather_neighbors(plane, chunk)
        excesses = _compute_excess(plane.flat[chunk], neighbors.min(0), neighbors.max(0))
        is_peak = excesses > np.maximum(limit, PROBABLE_SPREAD_RATIO * np.ptp(neighbors, axis=0))
        peaks = chunk[is_peak]
        inner = neighbors[:, is_peak]
        outer = gather_neighbors(plane, peaks, distance=2)
        background = np.median(outer, 0)
        heights = plane.flat[peaks] - background
        halos = (inner[:4].mean(0) - background) * np.sign(heights)
        has_halo = halos > np.maximum(MAX_HALO_FRACTION * np.abs(heights), HALO_STDS * outer.std(0))
        spreads = np.ptp(np.vstack([inner, outer]), axis=0)
        probable.append(peaks[~has_halo])
        certain.append(peaks[~has_halo & (excesses[is_peak] > CERTAIN_SPREAD_RATIO * spreads)])
    is_common = sum(map(len, certain)) >= MIN_CERTAIN_COUNT
    return np.concatenate(probable if is_common else certain)
