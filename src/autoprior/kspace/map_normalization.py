"""Prepares coil maps that were not estimated from the slice that they reconstruct."""

import numpy as np
from numpy import ndarray

from ..numerics.conjugate_gradient import solve_conjugate_gradient
from ..operators import Sense
from ..operators.fourier import as_pairs, centred_fft
from .calibration import MIN_USABLE_SIZE, crop_center, extract_calibration_data
from .espirit import compute_low_resolution_images
from .sampling import measure_calibration_size

MIN_RELATIVE_MAP_NORM = 0.3
"""Maps are normalized to unit norm where their norm exceeds this fraction of its maximum."""
SENSE_ITERATIONS = 20
PHASE_REGION_SHAPE = (24, 24)
"""The part of a SENSE reconstruction's k-space that gives the smooth phase."""


def normalize_maps(maps: ndarray, kspace: ndarray, sampled: ndarray) -> ndarray:
    """Move the image's smooth phase into `maps`, and scale them to a norm of at most 1.

    Priors perform best on a nearly real image, and solvers on an operator of unit norm.

    Parameters
    ----------
    maps : ndarray, complex, shape ([sets,] coils, readout, phase)
    kspace : ndarray, complex, shape (coils, readout, phase)
        Zero where it was not sampled.
    sampled : ndarray, bool, shape (readout, phase)
    """
    norms = np.linalg.norm(maps.astype(np.complex128), axis=-3, keepdims=True)
    divisors = np.maximum(norms, MIN_RELATIVE_MAP_NORM * norms.max() or 1)
    peak = np.abs(kspace).max()
    if measure_calibration_size(sampled) >= MIN_USABLE_SIZE:
        center = extract_calibration_data(kspace, sampled) / peak
    else:  # The measured center alone would give the phase of an aliased image.
        unfolded = _complete_by_sense(Sense(sampled, maps / divisors), kspace / peak)
        center = crop_center(unfolded, PHASE_REGION_SHAPE)
    coil_images = compute_low_resolution_images(center, sampled.shape)
    combined = np.sum(maps.conj() * coil_images, -3, keepdims=True)
    return maps * np.exp(1j * np.angle(combined)) / divisors


def _complete_by_sense(operator: Sense, kspace: ndarray) -> ndarray:
    """Return the full k-space of the least-squares image, regularized by early stopping."""
    target = operator.adjoint(as_pairs(kspace.astype(np.complex64)))
    x = solve_conjugate_gradient(operator.apply_gram, target, SENSE_ITERATIONS)
    return centred_fft(operator.compute_coil_images(x))
