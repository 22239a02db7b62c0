"""The Box-Cox transform of a normalized table's columns (Box and Cox, 1964)."""

from collections.abc import Callable

import numpy as np
from numpy import ndarray
from scipy.special import boxcox, inv_boxcox

POWERS = np.linspace(0, 1, 6)
MINIMUM_AFTER_SHIFT = 0.3
"""Each column is shifted to this minimum, in units of its std, to make it positive."""
MIN_INVERTED_VALUE = 1e-3
MAX_INVERTED_RATIO = 2
"""The inverse is limited to this multiple of the shifted column's maximum."""


class BoxCoxTransform:
    """Standardizes each column under the power in `POWERS` that has the highest likelihood.

    Parameters
    ----------
    y : ndarray of shape (rows, columns)
        The table, with zeros for missing values.
    known : ndarray of bool, shape (rows, columns)
        The entries from which the powers and moments are estimated.
    """

    def __init__(self, y: ndarray, known: ndarray) -> None:
        self._known = known
        self._counts = np.maximum(known.sum(0), 1)
        self._shift = y.min(0) - MINIMUM_AFTER_SHIFT
        positive = y - self._shift
        self._maximum = positive.max(0)

        mean_logs = self._average_known(np.log(positive))
        log_likelihoods = []
        for power in POWERS:
            _, std = self._compute_moments(boxcox(positive, power))
            log_likelihoods.append((power - 1) * mean_logs - np.log(std))
        self._powers = POWERS[np.argmax(log_likelihoods, 0)]
        self._mean, self._std = self._compute_moments(boxcox(positive, self._powers))

    def forward(self, y: ndarray) -> ndarray:
        """Return the transformed table, with zeros for missing values."""
        return self._known * (boxcox(y - self._shift, self._powers) - self._mean) / self._std

    def apply_inverse(self, x: ndarray) -> ndarray:
        """Return `x` in the original units, limited to a range in which the inverse is stable."""
        low = boxcox(MIN_INVERTED_VALUE, self._powers)
        high = boxcox(MAX_INVERTED_RATIO * self._maximum, self._powers)
        return self._shift + inv_boxcox((x * self._std + self._mean).clip(low, high), self._powers)

    def _average_known(self, values: ndarray) -> ndarray:
        return np.sum(values, 0, where=self._known) / self._counts

    def _compute_moments(self, values: ndarray) -> tuple[ndarray, ndarray]:
        mean = self._average_known(values)
        return mean, np.sqrt(self._average_known((values - mean) ** 2) + 1e-12)


def impute_in_box_cox_domain(
    impute: Callable[[ndarray, ndarray], ndarray], y: ndarray, known: ndarray
) -> ndarray:
    """Apply ``impute(y, known)`` to the transformed table, and return it in the units of `y`."""
    transform = BoxCoxTransform(y, known)
    return transform.apply_inverse(impute(transform.forward(y), known))
