"""The Adam update (Kingma and Ba, 2015), fused into one pass over the arrays."""

import numpy as np
from numpy import ndarray

from .compiler import compile_kernel

_MOMENT_FLOOR = np.float32(1e-30)
"""Keeps the moments of a dead unit from decaying into subnormal numbers, which are slow."""


@compile_kernel
def apply_adam_update(
    value: ndarray,
    gradient: ndarray,
    first_moment: ndarray,
    second_moment: ndarray,
    coefficients: ndarray,
) -> None:
    """Update `value` and both moments in place.

    Parameters
    ----------
    value, gradient, first_moment, second_moment : ndarray of float32, shape (size,)
    coefficients : ndarray of float32, shape (4,)
        ``1 - beta1``, ``1 - beta2``, and the bias-corrected learning rate and epsilon.
    """
    first_weight, second_weight, learning_rate, epsilon = coefficients
    for i in range(len(value)):
        first_moment[i] = (
            first_moment[i] + first_weight * (gradient[i] - first_moment[i]) + _MOMENT_FLOOR
        )
        second_moment[i] = (
            second_moment[i]
            + second_weight * (gradient[i] * gradient[i] - second_moment[i])
            + _MOMENT_FLOOR
        )
        value[i] -= learning_rate * first_moment[i] / (np.sqrt(second_moment[i]) + epsilon)
