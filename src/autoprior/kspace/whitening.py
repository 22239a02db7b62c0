"""Prewhitening: a change of coil basis that makes the noise uncorrelated and equally strong."""

import numpy as np
from numpy import ndarray

MIN_SAMPLES_PER_COIL = 8
"""A shorter noise scan gives too poor a covariance."""
MIN_RELATIVE_VARIANCE = 1e-3
"""Bounds the eigenvalues relative to their mean, so that a dead coil is not amplified."""
WHITE_SPREAD_MARGIN = 1.2
"""Noise is white if its condition number is within this factor of that of sampled white noise."""


def estimate_whitening_matrix(noise: ndarray) -> ndarray | None:
    """Return W = C^(-1/2) for the covariance C of (coils, samples) noise, scaled to a mean of 1.

    The result is None if the samples are too few, not finite, all zero, or already white.
    """
    coil_count, sample_count = noise.shape
    if sample_count < MIN_SAMPLES_PER_COIL * coil_count:
        return None
    if not noise.any() or not np.isfinite(noise).all():
        return None
    noise = noise.astype(np.complex128)
    variances, vectors = np.linalg.eigh(noise @ noise.conj().T)
    variances = np.maximum(variances / variances.mean(), MIN_RELATIVE_VARIANCE)
    # The eigenvalues of sampled white noise span (1 +- spread)^2 (the Marchenko-Pastur law).
    spread = np.sqrt(coil_count / sample_count)
    if variances[-1] / variances[0] < WHITE_SPREAD_MARGIN * ((1 + spread) / (1 - spread)) ** 2:
        return None
    return (vectors / np.sqrt(variances) @ vectors.conj().T).astype(np.complex64)


def mix_coils(matrix: ndarray, values: ndarray) -> ndarray:
    """Multiply the coil axis of (..., coils, rows, columns) `values` by a square `matrix`."""
    return (matrix @ values.reshape(*values.shape[:-2], -1)).reshape(values.shape)
