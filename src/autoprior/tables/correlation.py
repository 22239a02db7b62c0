"""Tests which channels of a grid can inform one another."""

import numpy as np
from numpy import ndarray

LAGS = (1, 8)
"""Differences at the longer lag reveal a slow relation under noise."""
MAX_SAMPLE_COUNT = 4096
MIN_CORRELATION = 0.2
MIN_Z_SCORE = 4
"""Significance of a correlation by Fisher's transform. It allows for the many pairs tested."""
MAX_STANDARD_SCORE = 3
"""Standardized differences are clipped to this, so that one coincidence decides nothing."""


def find_related_channels(grid: ndarray) -> ndarray:
    """Return a mask, of shape (channels, channels), of the pairs whose changes are correlated.

    `grid` has shape (steps, channels), with NaN for unknown samples. The diagonal is false.
    """
    is_related = np.zeros((grid.shape[1], grid.shape[1]), bool)
    for lag in LAGS:
        stride = max(lag, len(grid) // MAX_SAMPLE_COUNT)
        differences = grid[lag::stride] - grid[:-lag:stride]
        is_known = np.isfinite(differences)
        counts = np.maximum(is_known.sum(axis=0), 1)
        scores = np.where(is_known, differences - np.nansum(differences, axis=0) / counts, 0)
        scores /= np.sqrt(np.sum(scores**2, axis=0) / counts) + 1e-300
        scores = scores.clip(-MAX_STANDARD_SCORE, MAX_STANDARD_SCORE)
        weights = is_known.astype(float)
        squares = (scores**2).T @ weights
        correlations = np.abs(scores.T @ scores) / (np.sqrt(squares * squares.T) + 1e-300)
        degrees_of_freedom = np.maximum(weights.T @ weights - 3, 0)
        z_scores = np.arctanh(correlations.clip(max=1 - 1e-9)) * np.sqrt(degrees_of_freedom)
        is_related |= (correlations >= MIN_CORRELATION) & (z_scores >= MIN_Z_SCORE)
    np.fill_diagonal(is_related, False)
    return is_related
