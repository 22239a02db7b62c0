"""Sampling patterns in centered k-space, as boolean masks of shape (readout, phase)."""

import numpy as np
from numpy import ndarray

from ..errors import InputError

MAX_CALIBRATION_SIZE = 48
"""A larger calibration region does not improve the coil maps."""
MAX_CHANCE_ZERO_FRACTION = 0.01
"""Zeros in sampled lines are measurements if they are fewer than this fraction of the samples."""
QUANTIZATION_TOLERANCE = 1.001
"""Magnitudes within this factor of the smallest count as one quantization step."""
MAX_RESIDUE_MAGNITUDE = 1e-3
"""A sample below this fraction of the median magnitude is a zero with a rounding error."""
MIN_RESIDUE_FRACTION = 0.01
"""Fewer such samples are small by chance."""


def find_measured_samples(kspace: ndarray) -> ndarray:
    """Return where (coils, readout, phase) k-space is finite, and nonzero or zero by chance."""
    is_finite = np.isfinite(kspace).all(0)
    sampled = kspace.any(0) & is_finite
    whole_lines = np.outer(sampled.any(1), sampled.any(0))
    zero_count = np.sum(whole_lines & ~sampled)
    if zero_count and is_finite.all():
        magnitudes = np.abs(kspace).max(0)[sampled]
        # Quantized data has more zeros, but fewer than it has samples of one step.
        one_step_count = np.sum(magnitudes < QUANTIZATION_TOLERANCE * magnitudes.min())
        if zero_count < max(MAX_CHANCE_ZERO_FRACTION * len(magnitudes), one_step_count):
            return whole_lines
    return sampled


def exclude_rounding_residue(magnitudes: ndarray, sampled: ndarray) -> ndarray:
    """Return `sampled` without regions that were zero before a Fourier transform and its inverse.

    The corners of an elliptical scan are such regions. They hold no noise.
    """
    is_residue = magnitudes < MAX_RESIDUE_MAGNITUDE * np.median(magnitudes[sampled])
    return sampled & ~is_residue if is_residue[sampled].mean() > MIN_RESIDUE_FRACTION else sampled


def build_line_mask(
    shape: tuple[int, ...], acceleration: float, center_fraction: float, equispaced: bool, seed: int
) -> ndarray:
    """Return a mask of whole phase-encoding lines.

    Parameters
    ----------
    shape : (int, int)
        The (readout, phase) size.
    acceleration : float
        One line in `acceleration` is sampled, the center included.
    center_fraction : float
        The fraction of all lines that form the fully sampled center.
    equispaced : bool
        Whether the other lines are evenly spaced rather than random.
    seed : int

    Raises
    ------
    InputError
        If `acceleration` is below 1, or the center alone exceeds the sampled fraction.
    """
    if acceleration < 1 or not 0 <= center_fraction * acceleration <= 1:
        raise InputError(
            "acceleration must be >= 1 and the center fraction in [0, 1 / acceleration], got"
            f" acceleration {acceleration:g} and center fraction {center_fraction:g}"
        )
    rng = np.random.default_rng(seed)
    line_count = shape[1]
    center_count = max(round(center_fraction * line_count), 1)
    center_start = line_count // 2 - center_count // 2
    is_sampled = np.zeros(line_count, bool)
    is_sampled[center_start : center_start + center_count] = True
    outer_lines = np.flatnonzero(~is_sampled)
    outer_count = max(round(line_count / acceleration) - center_count, 0)
    if equispaced:
        indices = (np.arange(outer_count) + rng.random()) * len(outer_lines) / max(outer_count, 1)
        is_sampled[outer_lines[indices.astype(int)]] = True
    else:
        is_sampled[rng.permutation(outer_lines)[:outer_count]] = True
    return np.broadcast_to(is_sampled, shape)


def find_calibration_region(sampled: ndarray) -> tuple[slice, ...]:
    """Return the fully sampled rectangle around the origin, grown by one edge at a time."""
    region = [slice(size // 2, size // 2 + 1) for size in sampled.shape]
    previous = None
    while region != previous:
        previous = region
        for axis in (1, 0):
            region = _extend_region(region, sampled, axis, before=1, after=0)
            region = _extend_region(region, sampled, axis, before=0, after=1)
    return tuple(region)


def measure_calibration_size(sampled: ndarray) -> int:
    """Return the shorter side of the calibration region, or 0 if the origin is not sampled."""
    region = sampled[find_calibration_region(sampled)]
    return min(region.shape) if region.all() else 0


def has_adjacent_samples(sampled: ndarray) -> bool:
    """Return whether some samples are neighbors along each axis. On a lattice, none are."""
    return all(len(mask) == 1 or (mask[1:] & mask[:-1]).any() for mask in (sampled, sampled.T))


def measure_gap_widths(is_sampled: ndarray) -> ndarray:
    """Return the length of each run of false entries between two true ones of a 1D mask."""
    widths = np.diff(np.flatnonzero(is_sampled)) - 1
    return widths[widths > 0]


def _extend_region(
    region: list[slice], sampled: ndarray, axis: int, before: int, after: int
) -> list[slice]:
    """Return `region` extended along `axis`, or unchanged if that is not fully sampled."""
    start = region[axis].start - before
    stop = region[axis].stop + after
    if start < 0 or stop > min(sampled.shape[axis], start + MAX_CALIBRATION_SIZE):
        return region
    extended = region.copy()
    extended[axis] = slice(start, stop)
    return extended if sampled[tuple(extended)].all() else region


def find_unpadded_region(sampled: ndarray) -> ndarray:
    """Return a mask that excludes zero padding: empty borders much wider than any inner gap."""
    return np.outer(_find_unpadded_lines(sampled.any(1)), _find_unpadded_lines(sampled.any(0)))


def _find_unpadded_lines(is_sampled: ndarray) -> ndarray:
    size = len(is_sampled)
    indices = np.flatnonzero(is_sampled)
    gap_widths = np.diff(indices) - 1
    # Random gaps vary in width, so a border must exceed the largest by a margin to be padding.
    threshold = gap_widths.max() + 2 * gap_widths.std() if gap_widths.any() else 0
    borders = (indices[0], size - 1 - indices[-1])
    narrower = min(borders)
    if narrower > threshold:
        # Padding is usually symmetric, and the narrower border then gives its width.
        leading, trailing = (
            narrower if border - narrower <= threshold else border for border in borders
        )
    else:
        leading, trailing = (border if border > threshold else 0 for border in borders)
    return (np.arange(size) >= leading) & (np.arange(size) < size - trailing)


def compute_radii(shape: tuple[int, ...]) -> ndarray:
    """Return each sample's distance from the origin, in cycles per pixel."""
    frequencies = [(np.arange(size) - size // 2) / size for size in shape]
    return np.hypot(*np.ix_(*frequencies))


def select_outermost_samples(sampled: ndarray, fraction: float) -> ndarray:
    """Return a mask of the `fraction` of the samples that lie farthest from the origin."""
    radii = compute_radii(sampled.shape)
    return sampled & (radii >= np.quantile(radii[sampled], 1 - fraction))
