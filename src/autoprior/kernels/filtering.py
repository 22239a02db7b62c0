"""Wiener filtering of groups of similar patches, each with its own covariance."""

from typing import Any

import numpy as np
from numpy import ndarray

from .compiler import compile_kernel, compile_routine
from .matmul import multiply_matrices, transpose_matrix
from .simd import (
    VECTOR_LENGTH,
    add,
    broadcast,
    divide,
    fma,
    load,
    make_zero_vector,
    multiply,
    store,
    subtract,
)

ACROSS_PIXELS = 0
"""The filter form that estimates each pixel as a combination of the pixels of its patch."""
ACROSS_PATCHES = 1
"""The filter form that estimates each patch as a combination of the patches of its group."""
LEAVE_ONE_OUT = 2
"""Like `ACROSS_PATCHES`, but the combination excludes the patch itself."""

RELATIVE_RIDGE = 1e-6
"""This fraction of its trace is added to a Gram matrix's diagonal, so float32 can invert it."""


@compile_routine
def _invert_matrix(
    matrix: ndarray, size: int, panel: ndarray, pivot_rows: ndarray, lane_masks: ndarray
) -> None:
    """Invert a positive definite matrix in place, by blocked Gauss-Jordan elimination.

    Pivots are eliminated within `panel`, which is one vector wide, and a matrix product applies the
    result to the other columns. `panel` and `pivot_rows` are workspace. `lane_masks` is two vectors
    of ones, with a zero at index `VECTOR_LENGTH`.
    """
    zero = make_zero_vector()
    ones = load(zero, lane_masks, 0)
    pitch = matrix.shape[1]
    for first in range(0, size, VECTOR_LENGTH):
        count = min(VECTOR_LENGTH, size - first)
        for i in range(size):
            store(panel, i * VECTOR_LENGTH, load(zero, matrix, i * pitch + first))
        for k in range(count):
            pivot_offset = (first + k) * VECTOR_LENGTH
            other_lanes = load(zero, lane_masks, VECTOR_LENGTH - k)
            pivot = fma(load(zero, panel, pivot_offset), other_lanes, subtract(ones, other_lanes))
            pivot = divide(subtract(zero, pivot), broadcast(zero, panel, pivot_offset + k))
            for i in range(size):
                offset = i * VECTOR_LENGTH
                masked = multiply(load(zero, panel, offset), other_lanes)
                store(panel, offset, fma(broadcast(zero, panel, offset + k), pivot, masked))
            store(panel, pivot_offset, subtract(zero, pivot))
        for offset in range(0, count * pitch, VECTOR_LENGTH):
            store(pivot_rows, offset, load(zero, matrix, first * pitch + offset))
            store(matrix, first * pitch + offset, zero)
        multiply_matrices(matrix, panel[:size, :count], pivot_rows, matrix, size)
        for i in range(size):
            store(matrix, i * pitch + first, load(zero, panel, i * VECTOR_LENGTH))


@compile_routine
def _gather_centered_patches(
    out: ndarray, image: ndarray, corners: ndarray, patch_size: int, mean: ndarray
) -> None:
    """Store each patch, minus the group's `mean`, as a row of `out`.

    `out` and `image` must be followed in memory by one vector of padding.
    """
    zero = make_zero_vector()
    _, width, channels = image.shape
    row_length = patch_size * channels
    pitch = out.shape[1]
    for i in range(len(corners)):
        for y in range(patch_size):
            for x in range(0, row_length, VECTOR_LENGTH):
                source = (corners[i] + y * width) * channels + x
                store(out, i * pitch + y * row_length + x, load(zero, image, source))
        store(out, i * pitch + patch_size * row_length, zero)
    mean[0] = 1 / len(corners)
    reciprocal_count = broadcast(zero, mean, 0)
    for column in range(0, patch_size * row_length, VECTOR_LENGTH):
        total = zero
        for i in range(len(corners)):
            total = add(total, load(zero, out, i * pitch + column))
        average = multiply(total, reciprocal_count)
        store(mean, column, average)
        for i in range(len(corners)):
            store(out, i * pitch + column, subtract(load(zero, out, i * pitch + column), average))


@compile_routine
def _add_patch(
    out: ndarray, patch: ndarray, corner: int, patch_size: int, weight: Any, tail_mask: Any
) -> None:
    """Add ``weight * patch`` to the image `out`.

    `tail_mask` is 1 in those lanes of a patch row's last vector that lie inside the patch.
    """
    zero = make_zero_vector()
    _, width, channels = out.shape
    row_length = patch_size * channels
    for x in range(0, row_length, VECTOR_LENGTH):
        factor = weight if x + VECTOR_LENGTH < row_length else multiply(weight, tail_mask)
        for y in range(patch_size):
            offset = (corner + y * width) * channels + x
            values = load(zero, patch, y * row_length + x)
            store(out, offset, fma(values, factor, load(zero, out, offset)))


@compile_routine
def _sum_column_squares(out: ndarray, matrix: ndarray, size: int) -> None:
    zero = make_zero_vector()
    pitch = matrix.shape[1]
    for column in range(0, size, VECTOR_LENGTH):
        total = zero
        for i in range(size):
            entries = load(zero, matrix, i * pitch + column)
            total = fma(entries, entries, total)
        store(out, column, total)


@compile_kernel
def _allocate_matrix(rows: int, columns: int) -> ndarray:
    """Return float32 zeros that start on a cache line."""
    buffer = np.zeros(rows * columns + VECTOR_LENGTH, np.float32)
    start = -np.int64(buffer.ctypes.data) % (4 * VECTOR_LENGTH) // 4
    return buffer[start : start + rows * columns].reshape(rows, columns)


@compile_kernel
def filter_groups(
    noise_sum: ndarray,
    corner_weights: ndarray,
    pilot: ndarray,
    image: ndarray,
    groups: ndarray,
    patch_size: int,
    variance: float,
    form: int,
) -> None:
    """Accumulate the noise that each group's Wiener filter removes from `image`.

    With the centered patches of `pilot` and `image` as the rows of P and Y, the noise is
    ``r (P P' + r I)^-1 Y`` across patches and ``r Y (P' P + r I)^-1`` across pixels, where the
    ridge r is `variance` times the inner dimension of the product. The three images are float32
    of shape (height, width, channels), each followed in memory by one vector of padding.

    Parameters
    ----------
    noise_sum : ndarray
        Receives the weighted sum of the patches' noise estimates.
    corner_weights : ndarray of shape (height * width,)
        Receives each patch's weight, at its top left corner.
    pilot : ndarray
        The image from which covariances are taken. It may be `image` itself.
    image : ndarray
        The noisy image.
    groups : ndarray of int64, shape (groups, group_size)
        The top left corner of each patch, as ``row * width + column``.
    patch_size : int
        The width and height of a patch in pixels.
    variance : float
        The noise variance.
    form : int
        `ACROSS_PIXELS`, `ACROSS_PATCHES` or `LEAVE_ONE_OUT`.
    """
    count = groups.shape[1]
    length = patch_size * patch_size * image.shape[2]
    order = length if form == ACROSS_PIXELS else count
    patch_pitch = -(-length // VECTOR_LENGTH) * VECTOR_LENGTH
    gram_pitch = -(-order // VECTOR_LENGTH) * VECTOR_LENGTH
    row_count = max(count, gram_pitch) + 1

    pilot_patches = _allocate_matrix(row_count, patch_pitch)
    has_pilot = pilot.ctypes.data != image.ctypes.data
    patches = _allocate_matrix(row_count, patch_pitch) if has_pilot else pilot_patches
    residuals = _allocate_matrix(row_count, patch_pitch)
    transposed = _allocate_matrix(patch_pitch, gram_pitch)
    gram = _allocate_matrix(order, gram_pitch)
    zeros = _allocate_matrix(1, patch_pitch + gram_pitch)
    panel = _allocate_matrix(order, VECTOR_LENGTH)
    pivot_rows = _allocate_matrix(VECTOR_LENGTH, gram_pitch)
    scratch = _allocate_matrix(1, patch_pitch)[0]
    column_squares = _allocate_matrix(1, gram_pitch)[0]

    zero = make_zero_vector()
    lanes = np.arange(2 * VECTOR_LENGTH)
    lane_masks = (lanes != VECTOR_LENGTH).astype(np.float32)
    last_lane = (patch_size * image.shape[2] - 1) % VECTOR_LENGTH
    tail_mask = load(zero, (lanes <= last_lane).astype(np.float32), 0)

    for corners in groups:
        _gather_centered_patches(pilot_patches, pilot, corners, patch_size, scratch)
        if has_pilot:
            _gather_centered_patches(patches, image, corners, patch_size, scratch)
        if form == ACROSS_PIXELS:
            multiply_matrices(gram, pilot_patches[:count, :length].T, pilot_patches, zeros, order)
        else:
            transpose_matrix(transposed, pilot_patches, count, length)
            multiply_matrices(gram, pilot_patches[:count, :length], transposed, zeros, order)
        ridge = variance * (count + length - order)
        for i in range(order):
            ridge += RELATIVE_RIDGE * gram[i, i]
        for i in range(order):
            gram[i, i] += ridge

        _invert_matrix(gram, order, panel, pivot_rows, lane_masks)
        inverse = gram
        if form == ACROSS_PIXELS:
            multiply_matrices(residuals, patches[:count, :length], inverse, zeros, length)
        else:
            multiply_matrices(residuals, inverse[:, :order], patches, zeros, length)
        if form == ACROSS_PATCHES:
            _sum_column_squares(column_squares, inverse, order)
        degrees_of_freedom = 1.0
        for i in range(order):
            degrees_of_freedom += 1 - ridge * inverse[i, i]

        # Each patch is weighted by the inverse of the noise variance that remains in its estimate.
        for i in range(count):
            factor = ridge
            if form == ACROSS_PIXELS:
                weight = 1 / degrees_of_freedom
            elif form == ACROSS_PATCHES:
                gain = 1 - 2 * ridge * inverse[i, i] + 1 / count + ridge**2 * column_squares[i]
                weight = 1 / gain
            else:
                weight = ridge * inverse[i, i]
                factor = 1 / inverse[i, i]
            corner_weights[corners[i]] += weight
            scratch[0] = weight * factor
            weight_vector = broadcast(zero, scratch, 0)
            _add_patch(noise_sum, residuals[i], corners[i], patch_size, weight_vector, tail_mask)
