"""Estimates an offset for each row of an image, as left by a sensor's readout or a line scanner."""

import numpy as np
from numpy import ndarray
from scipy import ndimage
from scipy.linalg import solveh_banded

MIN_SIZE = 32
MAX_COLUMN_COUNT = 256
"""Each row's offset is measured on at most about this many of its pixels."""
SEGMENT_COUNT = 4
NORMAL_MEDIAN_DEVIATION = 0.6744897501960817
TRIMMED_FRACTION = 0.3
"""Of the differences between two rows, this fraction at each end is taken to be edges."""
FLAT_ROW_FRACTION = 0.25
MAX_FLAT_RATIO = 2.0
"""The steps' variance is at most this multiple of that in the flattest fraction of the rows."""
MIN_VARIANCE_RATIO = 3.0
"""The offsets' variance, relative to that of their measurement, from which stripes are removed."""
MAX_STEP_CORRELATION = -0.2
"""Adjacent differences of independent offsets correlate by -0.5; those of a scene rarely do."""
CORRELATION_CLIP_STDS = 2.0
MAX_STEP_STDS = 3.0
"""A larger step or offset, in robust standard deviations, is an edge or a line in the scene."""
MIN_SCENE_VARIANCE = 0.02
"""The least variance of the scene's steps, relative to that of the offsets."""
SLOPE_SMOOTHING_STD = 2.0
REWEIGHTING_ITERATIONS = 4


def estimate_row_offsets(plane: ndarray) -> ndarray:
    """Return the offset of each row of `plane`, (height, width); zeros if it has no stripes.

    Stripes are independent between rows, and equal along the whole of each. Robust statistics keep
    a scene's lines and edges, which affect only some rows or some columns, from passing as such.
    """
    height, width = plane.shape
    if min(height, width) < MIN_SIZE:
        return np.zeros(height)
    differences = np.diff(plane[:, :: max(width // MAX_COLUMN_COUNT, 1)].astype(float), axis=0)
    segments = np.array_split(differences, SEGMENT_COUNT, 1)
    segment_steps = np.stack([_compute_trimmed_means(part) for part in segments])
    steps = segment_steps.mean(0)
    # Between lines of text the steps vanish, whereas stripes cross the emptiest rows too.
    spreads = differences.std(1)
    flat_steps = steps[spreads <= np.quantile(spreads, FLAT_ROW_FRACTION)]
    variance = min(_estimate_robust_variance(steps), MAX_FLAT_RATIO * float(flat_steps.var()))
    deviations = (segment_steps - steps).ravel()
    error_variance = _estimate_robust_variance(deviations) / (SEGMENT_COUNT - 1)
    if variance <= (1 + MIN_VARIANCE_RATIO) * error_variance:
        return np.zeros(height)
    limit = CORRELATION_CLIP_STDS * variance**0.5
    clipped = np.clip(steps - np.median(steps), -limit, limit)
    if clipped[1:] @ clipped[:-1] >= MAX_STEP_CORRELATION * (clipped @ clipped):
        return np.zeros(height)

    deviation_variances = segment_steps.var(0, ddof=1) / SEGMENT_COUNT
    step_variances = (deviation_variances + error_variance) / 2
    steps = _compute_trimmed_means(differences)
    return _integrate_steps(steps - np.median(steps), step_variances, variance / 2)


def _integrate_steps(steps: ndarray, step_variances: ndarray, offset_variance: float) -> ndarray:
    """Return the posterior mean of independent offsets, given their noisy differences `steps`.

    The scene's own steps are modelled as Student's t, by iteratively reweighted least squares.
    """
    is_edge = steps**2 > MAX_STEP_STDS**2 * 2 * offset_variance
    scene_variances = np.full(len(steps), MIN_SCENE_VARIANCE * offset_variance)
    for _ in range(REWEIGHTING_ITERATIONS):
        weights = np.where(is_edge, 0, offset_variance / (step_variances + scene_variances))
        padded = np.pad(weights, 1)
        bands = np.stack([-padded[:-1], 1 + padded[:-1] + padded[1:]])
        offsets = solveh_banded(bands, -np.diff(np.pad(weights * steps, 1)))
        scene_steps = steps - np.diff(offsets)
        # What the offsets cannot explain over several rows is the slope of the scene.
        slopes = ndimage.gaussian_filter1d(np.where(is_edge, 0, steps), SLOPE_SMOOTHING_STD)
        scene_variances = scene_steps**2 + slopes**2 + MIN_SCENE_VARIANCE * offset_variance
        is_edge |= np.diff(offsets**2 > MAX_STEP_STDS**2 * offset_variance)
    return offsets


def _estimate_robust_variance(values: ndarray) -> float:
    return float(np.median(np.abs(values - np.median(values))) / NORMAL_MEDIAN_DEVIATION) ** 2


def _compute_trimmed_means(rows: ndarray) -> ndarray:
    """As `scipy.stats.trim_mean` along axis 1, whose import would add 0.4 s to every command."""
    count = int(TRIMMED_FRACTION * rows.shape[1])
    return np.sort(rows, axis=1)[:, count : rows.shape[1] - count].mean(1)
