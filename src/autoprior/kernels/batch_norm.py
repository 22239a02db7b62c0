"""ReLU followed by batch norm, on (positions, padded channels) arrays."""

import numpy as np
from numpy import ndarray

from .compiler import compile_kernel
from .simd import VECTOR_LENGTH, add, fma, load, make_zero_vector, select_where_positive, store

NORM_EPSILON = 1e-5
"""Added to the variance. This is PyTorch's default."""
FLOAT32_SUM_LENGTH = 64
"""Rows that are summed in single precision before the sum is added to a float64 total."""


@compile_kernel
def rectify_and_sum(rows: ndarray, activations: ndarray, start: int, stop: int) -> ndarray:
    """Apply ReLU to ``activations[start:stop]`` in place, and sum over those positions.

    Returns
    -------
    ndarray of float64, shape (2, padded channels)
        The sums of `rows` and of ``rows * activations``. The two arrays may be the same.
    """
    zero = make_zero_vector()
    pitch = rows.shape[1]
    sums = np.zeros((2, pitch))
    block_sums = np.empty((2, VECTOR_LENGTH), np.float32)
    for block_start in range(start, stop, FLOAT32_SUM_LENGTH):
        block_stop = min(block_start + FLOAT32_SUM_LENGTH, stop)
        for c in range(0, pitch, VECTOR_LENGTH):
            total = zero
            product_total = zero
            for offset in range(block_start * pitch + c, block_stop * pitch, pitch):
                activation = load(zero, activations, offset)
                activation = select_where_positive(activation, activation)
                store(activations, offset, activation)
                x = load(zero, rows, offset)
                total = add(total, x)
                product_total = fma(x, activation, product_total)
            store(block_sums, 0, total)
            store(block_sums, VECTOR_LENGTH, product_total)
            for i in range(VECTOR_LENGTH):
                sums[0, c + i] += block_sums[0, i]
                sums[1, c + i] += block_sums[1, i]
    return sums


@compile_kernel
def backpropagate_relu_norm(
    gradient: ndarray, activations: ndarray, coefficients: ndarray, start: int, stop: int
) -> None:
    """Backpropagate ``gradient[start:stop]`` through the batch norm and ReLU, in place.

    With ``scale, offset, slope = coefficients``, the result is
    ``gradient * scale + offset + activations * slope`` where ``activations > 0``, else zero.
    """
    zero = make_zero_vector()
    pitch = gradient.shape[1]
    for row in range(start, stop):
        for c in range(0, pitch, VECTOR_LENGTH):
            x = load(zero, activations, row * pitch + c)
            dx = load(zero, gradient, row * pitch + c)
            dx = fma(dx, load(zero, coefficients, c), load(zero, coefficients, pitch + c))
            dx = fma(x, load(zero, coefficients, 2 * pitch + c), dx)
            store(gradient, row * pitch + c, select_where_positive(x, dx))
