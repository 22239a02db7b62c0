"""Detects non-Cartesian data in an array that states no trajectory."""

import numpy as np
from numpy import ndarray

from ..errors import InputError

MIN_SHOT_COUNT = 4
MAX_CENTRAL_LINE_COUNT = 16
"""This many central Cartesian lines can have similar peaks, but not one complex value."""
MIN_COHERENCE = 0.95
"""The norm of the mean of the readouts' origin samples, relative to the mean of their norms."""
PEAK_WIDTH_FRACTION = 1 / 12
MIN_PEAK_ENERGY_FRACTION = 0.5
"""A readout through the origin has this much of its energy in `PEAK_WIDTH_FRACTION` of it."""
MIN_RELATIVE_SHOT_PEAK = 0.5
"""The lower quartile of the readouts' peak magnitudes exceeds this fraction of the largest."""
SPIRAL_PEAK_POSITION = 0.1
"""A readout that peaks within this fraction of either end is center-out, or the reverse."""


def check_cartesian(planes: ndarray) -> None:
    """Raise `InputError` if (coils, rows, columns) data consists of spokes or interleaves.

    Each of those crosses the origin of k-space, so all have a sharp peak of about the same height.
    On a Cartesian grid only the few central lines have one.
    """
    values = np.nan_to_num(planes.astype(np.complex128), posinf=0, neginf=0)
    for readouts in (values, values.swapaxes(1, 2)):
        shots = readouts[:, readouts.any((0, 2))]
        origin = _find_common_origin(shots)
        if origin is None:
            continue
        position = origin / shots.shape[2]
        is_center_out = min(position, 1 - position) < SPIRAL_PEAK_POSITION
        name = "spiral or center-out radial" if is_center_out else "radial"
        raise InputError(
            f"the trajectory must be cartesian, but the data looks {name}: each of its"
            f" {shots.shape[1]} readouts has the peak of the k-space origin"
        )


def _find_common_origin(shots: ndarray) -> int | None:
    """Return the sample at which all (coils, shots, samples) readouts peak, if there is one."""
    shot_count = shots.shape[1]
    if shot_count < MIN_SHOT_COUNT:
        return None
    magnitudes = np.linalg.norm(shots, axis=0)
    profile = np.median(magnitudes, 0) ** 2
    peak_width = int(PEAK_WIDTH_FRACTION * np.count_nonzero(profile))
    if np.sort(profile)[::-1][:peak_width].sum() <= MIN_PEAK_ENERGY_FRACTION * profile.sum():
        return None
    peaks = magnitudes.max(1)
    if np.quantile(peaks, 0.25) < MIN_RELATIVE_SHOT_PEAK * peaks.max():
        return None
    origin = int(profile.argmax())
    coherence = np.linalg.norm(shots[..., origin].mean(1)) / magnitudes[:, origin].mean()
    return origin if shot_count > MAX_CENTRAL_LINE_COUNT or coherence > MIN_COHERENCE else None
