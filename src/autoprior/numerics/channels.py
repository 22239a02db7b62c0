"""Per-channel arithmetic on large signals. NumPy is slow where its inner loop is that short."""

import numpy as np
from numpy import ndarray


def repeat_along_rows(values: ndarray, signal: ndarray) -> ndarray:
    """Return per-channel `values` as one row of `signal`, in its dtype; other shapes unchanged."""
    if values.ndim > 1 or signal.ndim < 3:
        return values
    return np.broadcast_to(values, signal.shape[-2:]).astype(signal.dtype, order="C")


def compute_channel_means(signal: ndarray) -> ndarray:
    """Return the float64 mean of each channel of `signal`, (*shape, channels)."""
    column_means = signal.reshape(len(signal), -1).mean(0, np.float64)
    return column_means.reshape(-1, signal.shape[-1]).mean(0)
